import type { Loan, Transaction, WorkFailure } from '../db/database.js';
import type { Context } from '../jobs/context.js';
import type { Local } from '../jobs/send/flight.js';
import { hasCode, quote, RmqtxError } from '../model/errors.js';
import type { EventKey } from '../model/event.js';
import type { AttemptRef } from '../model/state.js';
import { unclaimedCommitSql } from '../store/ledger/transitions.js';
import { retry } from '../util/retry.js';
import type { Receipt } from './types.js';

/** Halves that may wait for each connection. Any more would run into their deadline behind slow work. */
const HALVES_PER_CONNECTION = 8;

const UNDO = new RmqtxError('FAILED', 'the transaction was rolled back');

/** Lets so many tasks run at once, and starts the rest in order. */
class Limit {
  private readonly waiting = new Set<() => void>();

  constructor(private free: number) {}

  async run<Result>(task: () => Promise<Result>): Promise<Result> {
    if (this.free > 0) this.free--;
    else await new Promise<void>((start) => this.waiting.add(start));
    try {
      return await task();
    } finally {
      const [next] = this.waiting;
      if (next === undefined) this.free++;
      else this.waiting.delete(next);
      next?.();
    }
  }
}

/**
 * Commits users' work with a decision. On a server each work has a transaction of its own, since a setting, a lock or
 * a stall would reach any other in the same one. SQLite has one writer, so there the works of a batch take turns.
 */
export class Transactor {
  private readonly calls: Limit;
  private readonly connections: Limit;

  constructor(
    private readonly context: Context,
    private readonly withinMs: number,
  ) {
    const { loansAtOnce } = context.ledger.db.dialect;
    this.calls = new Limit(HALVES_PER_CONNECTION * loansAtOnce);
    this.connections = new Limit(loansAtOnce);
  }

  async transact(
    event: EventKey,
    work: (loan: Loan) => unknown,
    submit: (local: Local) => Promise<Receipt>,
  ): Promise<Receipt> {
    const { db, events } = this.context.ledger;
    const terms = { withinMs: this.withinMs, late: () => this.late(event) };
    let ran = false;
    let failure: WorkFailure | undefined;
    const lend = async (tx: Transaction): Promise<WorkFailure | undefined> => {
      ran = true;
      failure = undefined;
      failure = await tx.lend(work, terms);
      return failure;
    };
    const send = (): Promise<Receipt> =>
      db.dialect.loansAtOnce === 1
        ? submit({ kind: 'ledger', word: 'commit', lend })
        : this.calls.run(() => submit({ kind: 'caller', run: (attempt) => this.commitAlone(attempt, lend) }));
    try {
      return await send().catch(async (error: unknown) => {
        // It ran out of time while it waited for someone else's work.
        const crowdedOut =
          !ran && hasCode(error, 'FENCED') && (await events.find([event]))[0]?.state === 'abandoned';
        return crowdedOut ? send() : Promise.reject(error);
      });
    } catch (error) {
      throw failure ? failure.error : error;
    }
  }

  /** Like a prepared transaction: the sender reads back whether the decision was written. */
  private async commitAlone(
    attempt: AttemptRef,
    lend: (tx: Transaction) => Promise<WorkFailure | undefined>,
  ): Promise<void> {
    const { ledger, clock } = this.context;
    const startMs = clock.elapsedMs();
    let fenced = false;
    const commit = async (tx: Transaction): Promise<void> => {
      if (await lend(tx)) throw UNDO;
      // Last, so that slow work holds no lock on the ledger's rows.
      fenced = (await tx.run(unclaimedCommitSql(attempt, clock.elapsedMs() - startMs))) === 0;
      if (fenced) throw UNDO;
    };
    await this.connections
      .run(() => retry({ clock }, () => ledger.db.transaction(commit, 'lent')))
      .catch((error: unknown) => fenced || Promise.reject(error));
  }

  private late({ key }: EventKey): RmqtxError {
    return new RmqtxError(
      'FENCED',
      `the work for key ${quote(key)} did not finish within ${this.withinMs} ms, and was undone`,
      {
        hint: 'look for a promise that never settles; for slow work, raise decideWithinMs',
      },
    );
  }
}
