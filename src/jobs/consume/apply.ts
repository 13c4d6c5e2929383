import { writeBatch } from '../../db/batch.js';
import type { Sql, Transaction, WorkFailure } from '../../db/database.js';
import { type KeyHistory, noveltyOf, variantFor } from '../../model/consume-rule.js';
import { hasCode, RmqtxError } from '../../model/errors.js';
import { MAX_KEY_BYTES } from '../../model/validate.js';
import type { FailedMessage } from '../../store/inbox/failures.js';
import type { Inbox, KeyedEvent } from '../../store/inbox/inbox.js';
import { formatDuration } from '../../util/text.js';
import type { Incoming } from './event.js';
import type { Batch, ConsumeOptions, Handler, Run } from './types.js';

const DEFAULT_APPLY_WITHIN_MS = 30_000;

const NO_KEY = `the message has no business key of at most ${MAX_KEY_BYTES} bytes; say where it is with --key-from`;
const SETTLE = 'settle it with --retry-parked and --on-other-content apply or skip';
const DOUBTS = {
  conflict: `conflict: this key and tag were applied with another body and message id; ${SETTLE}`,
  uncertain: `an older rmqtx applied this key without recording its tag, so this may be the same event; ${SETTLE}`,
};

export interface Applying extends Run {
  readonly inbox: Inbox;
  readonly options: ConsumeOptions;
  /** Aborts when a stop has waited long enough for users' code. */
  readonly overdue: AbortSignal;
}

/** What became of the events of one transaction. */
export class Tally {
  readonly applied: KeyedEvent[] = [];
  readonly failures = new Map<string, FailedMessage>();
  duplicates = 0;
  readonly tried: Incoming[] = [];

  private constructor(
    private readonly applying: Applying,
    private readonly histories: Map<string, KeyHistory>,
  ) {}

  static async start(applying: Applying, sql: Sql, events: readonly Incoming[]): Promise<Tally> {
    const keys = events.map(({ storedKey }) => storedKey);
    return new Tally(applying, await applying.inbox.histories(sql, keys));
  }

  /** Counts the event as tried, and says whether it needs the work. */
  admit(event: Incoming): boolean {
    const { handler, onOtherContent = 'park' } = this.applying.options;
    this.tried.push(event);
    const novelty = noveltyOf(event, this.histories.get(event.storedKey));
    if (novelty === 'new') {
      if (event.storedKey === event.key || handler.kind === 'external') return true;
      this.failures.set(event.name, event.failure(NO_KEY, { maxTries: 1 }));
      return false;
    }
    // A standing policy for other content says nothing about an event that may be the same.
    const undecided = novelty === 'uncertain' && event.formerName === undefined;
    const action = novelty === 'duplicate' ? 'skip' : undecided ? 'park' : onOtherContent;
    if (action === 'skip') this.duplicates++;
    else if (action === 'park' && novelty !== 'duplicate')
      this.failures.set(event.name, event.failure(DOUBTS[novelty], { maxTries: 1 }));
    return action === 'apply';
  }

  end(event: Incoming, failure: WorkFailure | undefined): void {
    if (failure !== undefined) {
      this.failures.set(event.name, event.failure(failure.error, this.applying.options));
      return;
    }
    const { storedKey, storedTag, bodyDigest, idDigest } = event;
    const history = this.histories.get(storedKey);
    const applied = { storedKey, storedTag, bodyDigest, idDigest, variant: variantFor(event, history) };
    this.applied.push(applied);
    if (history === undefined) this.histories.set(storedKey, { untagged: false, events: [applied] });
    else history.events.push(applied);
    if (this.failures.size > 0) this.failures.delete(event.name);
  }

  async record(tx: Transaction, batch?: Batch): Promise<Tally> {
    const { inbox, options } = this.applying;
    // Where the work can be undone, the second of two consumers with one event must lose its transaction.
    await inbox.recordApplied(tx, this.applied, options.handler.kind === 'external');
    await inbox.failures.record(tx, this.tried, [...this.failures.values()]);
    await batch?.record?.(tx);
    return this;
  }
}

function lend(applying: Applying, tx: Transaction, work: Parameters<Transaction['lend']>[0]) {
  const { applyWithinMs: withinMs = DEFAULT_APPLY_WITHIN_MS } = applying.options;
  const late = (): Error =>
    new RmqtxError('FAILED', `apply did not finish within ${formatDuration(withinMs)}`);
  return tx.lend(work, { withinMs, late, signal: applying.overdue });
}

/**
 * Events, effects and position commit together. Returns whether all of it did, which only a stop prevents.
 * Without a batch, the transaction waits for no other of the group's.
 */
export async function applyInTransaction(
  applying: Applying,
  handler: Extract<Handler, { kind: 'transactional' | 'apply' }>,
  events: readonly Incoming[],
  batch: Batch | undefined,
  onCommit: (tally: Tally) => void,
): Promise<boolean> {
  const { inbox, overdue } = applying;
  const transact = (part: readonly Incoming[], isLast: boolean, work: Work): Promise<Tally | undefined> => {
    const steps = async (tx: Transaction): Promise<Tally> => {
      const tally = await Tally.start(applying, tx, part);
      for (const event of part) if (tally.admit(event)) tally.end(event, await work(event, tx));
      return tally.record(tx, isLast ? batch : undefined);
    };
    return applying.patiently(() => (batch ? inbox.transaction(steps) : inbox.db.transaction(steps, 'lent')));
  };
  const parts = writeBatch<Incoming, Tally | undefined>({
    items: events,
    write: async (part, isolate, isLast) => {
      if (overdue.aborted) return undefined;
      return transact(part, isLast, async (event, tx) => {
        const failure = await (handler.kind === 'apply'
          ? lend(applying, tx, (loan) => handler.handle(event, loan))
          : isolate(tx, async () => handler.handle(event, tx)));
        if (failure === undefined) return undefined;
        const interrupted =
          handler.kind === 'apply' ? overdue.aborted : hasCode(failure.error, 'DATABASE_UNREACHABLE');
        if (interrupted) throw failure.error;
        return failure;
      });
    },
    failedAlone: async (event, error, isLast) =>
      overdue.aborted ? undefined : transact([event], isLast, async () => ({ error })),
  });
  for await (const tally of parts) {
    if (tally === undefined) return false;
    onCommit(tally);
  }
  return true;
}

type Work = (event: Incoming, tx: Transaction) => Promise<WorkFailure | undefined>;

/** The work comes first and its record after, so a kill between them repeats the work. */
export async function applyOutside(
  applying: Applying,
  { handle }: Extract<Handler, { kind: 'external' }>,
  event: Incoming,
  onCommit: (tally: Tally) => void,
): Promise<boolean> {
  const { inbox, patiently } = applying;
  const tally = await patiently(() => Tally.start(applying, inbox.db, [event]));
  if (tally === undefined) return false;
  if (tally.admit(event)) {
    try {
      await handle(event);
      tally.end(event, undefined);
    } catch (error) {
      tally.end(event, { error });
    }
  }
  if (!(await patiently(() => inbox.db.transaction((tx) => tally.record(tx))))) return false;
  onCommit(tally);
  return true;
}
