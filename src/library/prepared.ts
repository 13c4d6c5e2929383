import {
  type ServerConnection,
  type SqliteConnection,
  updateInMysql,
  updateInPostgres,
  updateInSqlite,
} from '../db/borrowed.js';
import type { Context } from '../jobs/context.js';
import type { Local } from '../jobs/send/flight.js';
import { quote, RmqtxError } from '../model/errors.js';
import type { AttemptRef } from '../model/state.js';
import { unclaimedCommitSql } from '../store/ledger/transitions.js';
import type { Receipt } from './types.js';

/** A stored half, waiting for a transaction that the caller owns. */
export interface Prepared {
  /**
   * Writes the commit decision inside your open transaction on the ledger's database. Throws FENCED if the
   * attempt is no longer alive: roll back then. On SQLite it is synchronous, like the driver.
   */
  record(connection: SqliteConnection): void;
  record(connection: ServerConnection): Promise<void>;
  /** Call it after COMMIT or ROLLBACK. It reads back what really happened, and tells the broker. */
  finish(): Promise<Receipt>;
}

export interface Preparation {
  readonly context: Context;
  readonly key: string;
  readonly decideWithinMs: number;
  readonly closing: AbortSignal;
  readonly submit: (local: Local) => Promise<Receipt>;
}

export function prepare({ context, key, decideWithinMs, closing, submit }: Preparation): Promise<Prepared> {
  const { clock, ledger } = context;
  const requireOne = (changed: number): void => {
    if (changed === 1) return;
    throw new RmqtxError('FENCED', `the attempt for key ${quote(key)} is no longer alive`, {
      hint: 'roll your transaction back and prepare again; for slow work, raise decideWithinMs',
    });
  };

  return new Promise((resolve, reject) => {
    const run = async (attempt: AttemptRef): Promise<void> => {
      const startMs = clock.elapsedMs();
      const finishing = new AbortController();
      const record = (connection: SqliteConnection | ServerConnection): Promise<void> | undefined => {
        const sql = ledger.db.qualified(unclaimedCommitSql(attempt, clock.elapsedMs() - startMs));
        const { name } = ledger.db.dialect;
        if (name === 'sqlite') return void requireOne(updateInSqlite(connection as SqliteConnection, sql));
        return (name === 'postgres' ? updateInPostgres : updateInMysql)(
          connection as ServerConnection,
          sql,
        ).then(requireOne);
      };
      const finish = (): Promise<Receipt> => {
        finishing.abort(null);
        return receipt;
      };
      resolve({ record: record as Prepared['record'], finish });
      if (closing.aborted) return;
      closing.addEventListener('abort', finish, { signal: finishing.signal });
      // A caller that never finishes must not keep its place in the window.
      await clock.sleep(decideWithinMs, finishing.signal);
      finishing.abort(null);
    };
    const receipt = submit({ kind: 'caller', run });
    // Once the half is stored, neither of these changes anything.
    receipt.then(({ decision }) => {
      const message = `key ${quote(key)} is already ${decision === undefined ? 'held' : `decided: ${decision}`}`;
      reject(new RmqtxError('ALREADY_DECIDED', message, { hint: 'its work must not run again' }));
    }, reject);
  });
}
