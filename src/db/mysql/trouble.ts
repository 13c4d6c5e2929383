import { type Trouble, transportTrouble } from '../server/failure.js';

const CODES: readonly [RegExp, Trouble][] = [
  [/^ER_(USER_)?LOCK_DEADLOCK$/, 'deadlock'],
  [/^ER_LOCK_WAIT_TIMEOUT$/, 'locked'],
  [/^ER_(CON_COUNT_ERROR|TOO_MANY_USER_CONNECTIONS|USER_LIMIT_REACHED)$/, 'crowded'],
  [/^ER_(OPTION_PREVENTS_STATEMENT|READ_ONLY_MODE)$/, 'replica'],
  [
    /^ER_(ACCESS_DENIED|ACCOUNT_HAS_BEEN_LOCKED|MUST_CHANGE_PASSWORD|HOST_NOT_PRIVILEGED|NOT_SUPPORTED_AUTH)/,
    'login',
  ],
  [/ACCESS_DENIED_ERROR$/, 'privilege'],
  [/^ER_BAD_DB_ERROR$/, 'no-database'],
  [/^(HANDSHAKE_NO_SSL_SUPPORT|ER_SECURE_TRANSPORT_REQUIRED|PUBLIC_KEY_RETRIEVAL_NOT_ALLOWED)$/, 'tls'],
  [/^ER_(SERVER_SHUTDOWN|SESSION_WAS_KILLED|CLIENT_INTERACTION_TIMEOUT|NET_(READ|WRITE|ERROR))/, 'lost'],
  [/^ER_(DISK_FULL|RECORD_FILE_FULL|OUTOFMEMORY|OUT_OF_RESOURCES)/, 'storage'],
];

export function mysqlTrouble(error: unknown): Trouble {
  const { code = '', message, sqlState } = error as { code?: string; message: string; sqlState?: string };
  const known = CODES.find(([pattern]) => pattern.test(code))?.[1];
  if (known !== undefined) return known;
  // The library gives this code to whatever ends a handshake, a reset connection included.
  if (code === 'HANDSHAKE_SSL_ERROR') return /cert|ssl/i.test(message) ? 'tls' : 'lost';
  return sqlState === undefined ? transportTrouble(error) : 'statement';
}

/** A server that can't find its file of messages sends only numbers. */
export function mysqlMessage({ code, message }: { code: string; message: string }): string {
  return /^(Unknown error \d+)?$/.test(message) ? code : message;
}
