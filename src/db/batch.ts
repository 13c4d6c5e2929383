import { hasCode } from '../model/errors.js';
import type { Transaction, WorkFailure } from './database.js';

/** Runs one item's SQL in the batch's transaction. */
export type Isolate = (tx: Transaction, work: () => Promise<unknown>) => Promise<WorkFailure | undefined>;

/** `isLast` says that the part or item ends the batch. */
export interface BatchWrite<Item, Result> {
  readonly items: readonly Item[];
  /** Writes some of the items in one transaction. */
  write(part: readonly Item[], isolate: Isolate, isLast: boolean): Promise<Result>;
  /** For an item that lost a transaction which held no other. */
  failedAlone(item: Item, error: unknown, isLast: boolean): Promise<Result>;
}

const inSavepoint: Isolate = (tx, work) => tx.isolated(work);

/**
 * Writes a batch so that an item at fault fails alone, and yields each committed part in order. Savepoints cost
 * two round trips an item and are rarely needed, so the first try has none. They don't contain INSERT OR ROLLBACK
 * or a deferred constraint, so a batch that loses its transaction in spite of them is halved. An outage is thrown.
 */
export function writeBatch<Item, Result>(batch: BatchWrite<Item, Result>): AsyncGenerator<Result> {
  let unprotected = false;
  const withoutSavepoint: Isolate = async (_tx, work) => {
    unprotected = true;
    await work();
    return undefined;
  };
  async function* write(part: readonly Item[], isolate: Isolate, isLast: boolean): AsyncGenerator<Result> {
    let result: Result;
    try {
      unprotected = false;
      result = await batch.write(part, isolate, isLast);
    } catch (error) {
      if (part.length === 0 || hasCode(error, 'DATABASE_UNREACHABLE')) throw error;
      if (part.length === 1) return yield await batch.failedAlone(part[0] as Item, error, isLast);
      if (unprotected) return yield* write(part, inSavepoint, isLast);
      yield* write(part.slice(0, part.length >> 1), inSavepoint, false);
      return yield* write(part.slice(part.length >> 1), inSavepoint, isLast);
    }
    yield result;
  }
  return write(batch.items, withoutSavepoint, true);
}

export const WORK_SAVEPOINT = 'SAVEPOINT rmqtx_work';

/** `Transaction.isolated`, given a way to run a statement. */
export async function withSavepoint(
  run: (sql: string) => Promise<unknown>,
  work: () => Promise<unknown>,
): Promise<WorkFailure | undefined> {
  await run(WORK_SAVEPOINT);
  let failure: WorkFailure | undefined;
  try {
    await work();
  } catch (error) {
    // If this fails too, the whole transaction is lost, and the work's error says why.
    await run(`ROLLBACK TO ${WORK_SAVEPOINT}`).catch(() => Promise.reject(error));
    failure = { error };
  }
  await run(`RELEASE ${WORK_SAVEPOINT}`);
  return failure;
}
