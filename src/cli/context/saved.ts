import { resolve } from 'node:path';

export const TEXT_FIELDS = [
  'namesrv',
  'cluster',
  'endpoints',
  'namespace',
  'addressMap',
  'accessKey',
  'secretKey',
  'secretKeyFile',
  'tlsCa',
  'tlsCert',
  'tlsKey',
  'ledger',
  'ledgerSchema',
  'db',
] as const;

/** Settings as the user writes them, whether in flags, the environment or a context. */
export type Saved = { readonly [Field in (typeof TEXT_FIELDS)[number]]?: string } & {
  readonly tls?: boolean;
};

const PATH_FIELDS = ['secretKeyFile', 'tlsCa', 'tlsCert', 'tlsKey', 'ledger', 'db'] as const;

export function isSaved(value: unknown): value is Saved {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return false;
  // A misspelt field would otherwise turn off TLS or pick another cluster without a word.
  return Object.entries(value).every(([field, each]) =>
    field === 'tls'
      ? typeof each === 'boolean'
      : typeof each === 'string' && TEXT_FIELDS.includes(field as never),
  );
}

/** An empty flag or variable counts as not given. */
export function withoutBlanks(saved: Saved): Saved {
  return Object.fromEntries(Object.entries(saved).filter(([, value]) => value));
}

export function withFullPaths(saved: Saved): Saved {
  const paths = PATH_FIELDS.flatMap((field) => {
    const location = saved[field];
    return location === undefined || location.includes('://') ? [] : [[field, resolve(location)]];
  });
  return { ...saved, ...Object.fromEntries(paths) };
}

export function listOf(text: string): string[] {
  return text.split(/[;,\s]+/).filter((item) => item !== '');
}

/** Whether `given` names any address that the context doesn't have. */
export function namesOtherCluster({ namesrv = '', endpoints }: Saved, context: Saved): boolean {
  const known = listOf(context.namesrv ?? '');
  const strange = listOf(namesrv).some((address) => !known.includes(address));
  return strange || (endpoints !== undefined && endpoints !== context.endpoints);
}

/** What is given, completed from a context. */
export function overlay(given: Saved, context: Saved): Saved {
  const { secretKey, secretKeyFile, tlsCert, tlsKey, ledger, ledgerSchema, ...rest } = context;
  const itsLedger = (given.ledger ?? ledger) === ledger && { ledger, ledgerSchema };
  // A ledger refuses a strange cluster by itself. Nothing else in a context can.
  if (namesOtherCluster(given, context)) return { ...itsLedger, ...given };
  const sameAccount = (given.accessKey ?? context.accessKey) === context.accessKey;
  return {
    ...rest,
    ...itsLedger,
    ...(sameAccount && !given.secretKey && !given.secretKeyFile && { secretKey, secretKeyFile }),
    ...(!given.tlsCert && !given.tlsKey && { tlsCert, tlsKey }),
    ...given,
  };
}
