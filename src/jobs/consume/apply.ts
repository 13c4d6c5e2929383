import type { Sql, Transaction } from '../../db/database.js';
import { hasCode } from '../../model/errors.js';
import { MAX_KEY_BYTES } from '../../model/validate.js';
import type { Failure, Inbox } from '../../store/inbox/inbox.js';
import { isolated } from '../../store/ledger/transitions.js';
import type { RetryOptions } from '../../util/backoff.js';
import { forEachConcurrently, groupBy } from '../../util/collections.js';
import { DEFAULT_EXEC_CONCURRENCY } from '../exec.js';
import type { Incoming } from './event.js';
import type { Batch, Handler } from './types.js';

type Transactional = Extract<Handler, { kind: 'transactional' }>;
type External = Extract<Handler, { kind: 'external' }>;

export interface Applying {
  readonly inbox: Inbox;
  readonly retry: RetryOptions;
  readonly signal: AbortSignal;
  /** Repeats a step while the database is away; undefined if the run was stopped meanwhile. */
  retryUntilStopped<Result>(work: () => Promise<Result>): Promise<Result | undefined>;
}

/** What became of a batch's events. */
export class Outcome {
  readonly applied: string[] = [];
  readonly failures = new Map<string, Failure>();
  duplicates = 0;
  /** False when a stop left some events untried. */
  whole = true;
  /** Whether the group moved past the batch along with this outcome. */
  endsBatch = false;
  private readonly tried: Incoming[] = [];

  constructor(private readonly done: Set<string>) {}

  /** Counts the event as tried, and says whether its key still needs the work. */
  admit(event: Incoming): boolean {
    this.tried.push(event);
    if (!this.done.has(event.name)) return true;
    this.duplicates++;
    return false;
  }

  succeed({ name }: Incoming): void {
    this.done.add(name);
    this.applied.push(name);
    this.failures.delete(name);
  }

  fail(failure: Failure): void {
    if (!this.done.has(failure.key)) this.failures.set(failure.key, failure);
  }

  async record(inbox: Inbox, tx: Transaction, batch?: Batch): Promise<Outcome> {
    await inbox.recordApplied(tx, this.applied);
    const names = (): string[] => this.tried.flatMap(({ name, formerName }) => [name, formerName ?? name]);
    await inbox.recordFailures(tx, names, [...this.failures.values()]);
    this.endsBatch = this.whole && batch !== undefined;
    if (this.endsBatch) await batch?.record?.(tx);
    return this;
  }
}

async function startOutcome(inbox: Inbox, sql: Sql, events: readonly Incoming[]): Promise<Outcome> {
  const names = events.map(({ name }) => name);
  return new Outcome(await inbox.appliedAmong(sql, names));
}

const NO_KEY = `the message has no business key of at most ${MAX_KEY_BYTES} bytes; say where it is with --key-from`;

function together(
  { inbox, retry }: Applying,
  { handle, savepoints }: Transactional,
  events: readonly Incoming[],
  batch?: Batch,
): Promise<Outcome> {
  return inbox.transaction(async (tx) => {
    const outcome = await startOutcome(inbox, tx, events);
    for (const event of events) {
      if (!outcome.admit(event)) continue;
      if (event.name !== event.key) {
        outcome.fail(event.failure(NO_KEY, { maxTries: 1 }));
        continue;
      }
      if (savepoints === 'after-failure') {
        await handle(event, tx);
        outcome.succeed(event);
        continue;
      }
      const result = await isolated(tx, async () => handle(event, tx));
      if (result.kind !== 'failed') outcome.succeed(event);
      else if (hasCode(result.error, 'DATABASE_UNREACHABLE')) throw result.error;
      else outcome.fail(event.failure(result.error, retry));
    }
    return outcome.record(inbox, tx, batch);
  });
}

/**
 * Keys, effects and position commit together. A savepoint doesn't contain INSERT OR ROLLBACK or a deferred
 * constraint, so a batch that loses its transaction is halved until the event at fault stands alone.
 */
export async function* applyInTransaction(
  applying: Applying,
  handler: Transactional,
  events: readonly Incoming[],
  batch?: Batch,
): AsyncGenerator<Outcome> {
  const { inbox, retry, retryUntilStopped, signal } = applying;
  let outcome: Outcome | undefined;
  try {
    outcome = await retryUntilStopped(() => together(applying, handler, events, batch));
  } catch (error) {
    const [event] = events;
    if (event === undefined || hasCode(error, 'DATABASE_UNREACHABLE')) throw error;
    if (handler.savepoints === 'after-failure') {
      return yield* applyInTransaction(applying, { ...handler, savepoints: 'always' }, events, batch);
    }
    if (events.length > 1) {
      yield* applyInTransaction(applying, handler, events.slice(0, events.length >> 1));
      if (!signal.aborted)
        yield* applyInTransaction(applying, handler, events.slice(events.length >> 1), batch);
      return;
    }
    outcome = await retryUntilStopped(() =>
      inbox.transaction(async (tx) => {
        const alone = await startOutcome(inbox, tx, events);
        if (alone.admit(event)) alone.fail(event.failure(error, retry));
        return alone.record(inbox, tx, batch);
      }),
    );
  }
  if (outcome !== undefined) yield outcome;
}

/** The work comes first and its record after, so a kill between them repeats the work. */
export async function* applyOutside(
  { inbox, retry, retryUntilStopped, signal }: Applying,
  { handle, concurrency = DEFAULT_EXEC_CONCURRENCY }: External,
  events: readonly Incoming[],
  batch: Batch,
): AsyncGenerator<Outcome> {
  const outcome = await retryUntilStopped(() => startOutcome(inbox, inbox.db, events));
  if (outcome === undefined) return;
  // Copies of a key share the first one's lane, so that they never run side by side.
  const laneOf = new Map(events.toReversed().map(({ name, lane }) => [name, lane]));
  const lanes = [...groupBy(events, ({ name }) => laneOf.get(name)).values()];
  await forEachConcurrently(lanes, concurrency, async (lane) => {
    for (const event of lane) {
      if (signal.aborted) outcome.whole = false;
      if (!outcome.whole || !outcome.admit(event)) continue;
      try {
        await handle(event);
        outcome.succeed(event);
      } catch (error) {
        outcome.fail(event.failure(error, retry));
      }
    }
  });
  if (await retryUntilStopped(() => inbox.transaction((tx) => outcome.record(inbox, tx, batch))))
    yield outcome;
}
