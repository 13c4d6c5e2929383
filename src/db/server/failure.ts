import { type ErrorCode, messageOf, RmqtxError } from '../../model/errors.js';
import type { ServerAddress } from './url.js';

/** What a driver's error means, whichever server it came from. */
export type Trouble =
  | 'lost'
  | 'crowded'
  | 'deadlock'
  | 'locked'
  | 'replica'
  | 'login'
  | 'privilege'
  | 'no-database'
  | 'tls'
  | 'storage'
  | 'statement';

const TLS_FAILURE = /^ERR_(TLS|SSL|OSSL)|CERT|UNABLE_TO_|^INVALID_(CA|PURPOSE)/;

export class ServerError extends RmqtxError {
  constructor(
    readonly trouble: Trouble,
    address: ServerAddress,
    cause: unknown,
  ) {
    const [code, hint] = adviceFor(trouble, address);
    // A host with several addresses fails with an AggregateError, which has no message.
    const reason = messageOf(cause instanceof AggregateError ? cause.errors[0] : cause).trim();
    super(code, trouble === 'statement' ? reason : `${address.location}: ${reason}`, { hint, cause });
  }
}

function adviceFor(trouble: Trouble, { user, passwordVariable }: ServerAddress): [ErrorCode, string?] {
  switch (trouble) {
    case 'lost':
      return ['DATABASE_UNREACHABLE', 'check that the server is running, and the host and port in the URL'];
    case 'crowded':
      return ['DATABASE_UNREACHABLE', "close idle connections, or raise the server's or the user's limit"];
    case 'deadlock':
      return ['DATABASE_UNREACHABLE', 'other transactions keep locking the same rows; run the command again'];
    case 'locked':
      return ['DATABASE_UNREACHABLE', 'another session holds a long transaction; let it finish'];
    case 'replica':
      return ['DATABASE_UNREACHABLE', 'point the URL at the primary'];
    case 'login':
      return ['PERMISSION_DENIED', `check the user, and the password in the URL or in ${passwordVariable}`];
    case 'privilege':
      return [
        'PERMISSION_DENIED',
        `grant it to ${user}; an administrator can create the ledger's tables from: rmqtx ledger schema`,
      ];
    case 'no-database':
      return ['USAGE', 'check its name in the URL, or run CREATE DATABASE: rmqtx creates only tables'];
    case 'tls':
      return [
        'PERMISSION_DENIED',
        "TLS takes ?sslmode=verify-full, a certificate that names the URL's host and, for a private CA such as most hosted databases have, &sslrootcert=FILE",
      ];
    case 'storage':
      return ['DATABASE_ERROR', "check the server's free space and memory, then run the command again"];
    case 'statement':
      return ['DATABASE_ERROR'];
  }
}

/** For an error that the server didn't send. */
export function transportTrouble(error: unknown): Trouble {
  return TLS_FAILURE.test(String((error as NodeJS.ErrnoException).code)) ? 'tls' : 'lost';
}

export function isTrouble(error: unknown, ...troubles: Trouble[]): error is ServerError {
  return error instanceof ServerError && troubles.includes(error.trouble);
}
