import type { Command } from 'commander';
import type { ClusterOptions, Credentials, TlsOptions } from '../../broker/options.js';
import { quote, RmqtxError } from '../../model/errors.js';
import {
  listOf,
  namesOtherCluster,
  overlay,
  type Saved,
  TEXT_FIELDS,
  withoutBlanks,
} from '../context/saved.js';
import { currentName, NONE, readContext } from '../context/store.js';
import { refuseUsage } from './failure.js';
import { readFlagFile } from './flags.js';
import type { GlobalFlags } from './global-options.js';
import { note } from './output.js';

export interface Settings extends ClusterOptions {
  readonly ledger: string;
  readonly ledgerSchema: string | undefined;
  readonly db: string | undefined;
  readonly adoptCluster: boolean;
}

export const DEFAULT_LEDGER = './rmqtx.db';

const settled = new WeakMap<Command, Saved>();

/** Flag, then environment, then context, then default. */
export function settingsOf(command: Command): Settings {
  // Read once, so that `context use` in another terminal can't move a running command to another cluster.
  const saved = settled.get(command) ?? withItsContext(command);
  settled.set(command, saved);
  return {
    ...connectionOf(saved),
    ledger: saved.ledger ?? DEFAULT_LEDGER,
    ledgerSchema: saved.ledgerSchema,
    db: saved.db,
    adoptCluster: command.optsWithGlobals<GlobalFlags>().adoptCluster ?? false,
  };
}

/** What flags and the environment say. */
export function givenTo(command: Command): Saved {
  const flags = command.optsWithGlobals<GlobalFlags>();
  const { NAMESRV_ADDR, RMQTX_SECRET_KEY: secretKey, RMQTX_SECRET_KEY_FILE: secretKeyFile } = process.env;
  const texts = Object.fromEntries(TEXT_FIELDS.map((field) => [field, flags[field]]));
  return withoutBlanks({
    ...texts,
    namesrv: flags.namesrv || NAMESRV_ADDR,
    secretKey,
    secretKeyFile,
    tls: flags.tls,
  });
}

export function contextNameOf(command: Command): string {
  return command.optsWithGlobals<GlobalFlags>().context || currentName();
}

function withItsContext(command: Command): Saved {
  const given = givenTo(command);
  const name = contextNameOf(command);
  if (name === NONE) return given;
  const context = readContext(name);
  if (command.optsWithGlobals<GlobalFlags>().context) warnIfOverruled(name, given, context);
  return overlay(given, context);
}

export function warnIfOverruled(name: string, given: Saved, context: Saved): void {
  if (!namesOtherCluster(given, context)) return;
  const addresses = [given.namesrv, given.endpoints].filter(Boolean).join(' and ');
  note(`warning: a flag or variable names ${addresses}, which overrules the cluster of context ${name}`);
}

export function connectionOf(saved: Saved): ClusterOptions {
  const { namesrv, cluster, endpoints, namespace, addressMap } = saved;
  return {
    namesrv: namesrv ? listOf(namesrv) : undefined,
    cluster,
    endpoints,
    namespace,
    addressMap: addressMap ? addressMapOf(addressMap) : undefined,
    credentials: credentialsOf(saved),
    tls: tlsOf(saved),
  };
}

function addressMapOf(text: string): Record<string, string> {
  return Object.fromEntries(
    listOf(text).map((pair) => {
      if (/^[^=]+=[^=]+$/.test(pair)) return pair.split('=');
      return refuseUsage(
        `--address-map: ${quote(pair)} is not from=to`,
        'for example: --address-map broker-a:10911=127.0.0.1:20911',
      );
    }),
  );
}

function credentialsOf({ accessKey, secretKey: text, secretKeyFile }: Saved): Credentials | undefined {
  if (!accessKey) return undefined;
  const secretKey = text || secretIn('RMQTX_SECRET_KEY_FILE', secretKeyFile)?.trim();
  if (secretKey) return { accessKey, secretKey, sessionToken: process.env.RMQTX_SESSION_TOKEN || undefined };
  refuseUsage(
    'the access key has no secret',
    'set RMQTX_SECRET_KEY, or RMQTX_SECRET_KEY_FILE to a file that holds it',
  );
}

function tlsOf({ tls, tlsCa, tlsCert, tlsKey }: Saved): TlsOptions | undefined {
  if (!(tls || tlsCa || tlsCert || tlsKey)) return undefined;
  if (!tlsCert !== !tlsKey) {
    refuseUsage('a client certificate needs both --tls-cert and --tls-key', 'give both, or neither');
  }
  return {
    ca: textOf('--tls-ca', tlsCa),
    cert: textOf('--tls-cert', tlsCert),
    key: secretIn('--tls-key', tlsKey),
  };
}

function textOf(flag: string, path: string | undefined): string | undefined {
  return path ? readFlagFile(flag, path).toString() : undefined;
}

/** The error leaves out the path, because the usual slip is to give the secret itself in its place. */
function secretIn(flag: string, path: string | undefined): string | undefined {
  try {
    return textOf(flag, path);
  } catch (error) {
    const { code = 'too large' } = (error as Error).cause as NodeJS.ErrnoException;
    throw new RmqtxError('BAD_INPUT', `${flag} does not name a file that can be read (${code})`, {
      hint: 'give the path of a file that holds the secret, not the secret itself',
    });
  }
}
