import { asRmqtxError, hasCode, type RmqtxError } from '../../model/errors.js';
import type { EventSource, SourceEvent } from '../../model/source.js';
import type { Context } from '../context.js';
import { settle } from '../settle/settle.js';
import type { Done, Local, SendOutcome } from './flight.js';
import { DEFAULT_MAX_IN_FLIGHT, Sender, type SenderOptions } from './sender.js';

export interface SendSummary extends Record<SendOutcome, number> {
  /** Events that have finished, with any outcome. */
  total: number;
  halvesStored: number;
  /** Commits that should have been reported and weren't. */
  unsettled: number;
  /** Commits that were left for a check on purpose. */
  awaitingCheck: number;
  held: number;
  /** The first few. */
  problems: { key: string; error: RmqtxError }[];
  /** Why the rest of the source wasn't sent. */
  stoppedBy?: RmqtxError;
}

export interface SendAllOptions extends SenderOptions {
  readonly localFor: (row: SourceEvent, position: number) => Local;
  readonly onResult?: Done;
  readonly signal?: AbortSignal;
  /** Afterwards, answer checks for up to this long, until the source's commits are settled. */
  readonly waitMs?: number;
  readonly onWait?: (commits: number) => void;
}

const MAX_PROBLEMS = 20;
/** Enough to keep the window full while the next batch is read. */
const AHEAD = { events: 3 * DEFAULT_MAX_IN_FLIGHT, bytes: 24 * 1024 * 1024 };

export function emptySummary(): SendSummary {
  const outcomes = { total: 0, committed: 0, rolledBack: 0, unknown: 0, skipped: 0, failed: 0 };
  return { ...outcomes, halvesStored: 0, unsettled: 0, awaitingCheck: 0, held: 0, problems: [] };
}

/** Whether the next event would fail the same way. */
function stopsEverything(error: RmqtxError | undefined): boolean {
  return hasCode(
    error,
    'BROKER_UNREACHABLE',
    'DATABASE_UNREACHABLE',
    'PERMISSION_DENIED',
    'TOPIC_NOT_FOUND',
    'TOPIC_MISMATCH',
    'LEDGER_CORRUPT',
    'KEY_CONFLICT',
  );
}

/** Returns how many of these events are still unsettled. */
async function settleAgain(
  context: Context,
  ids: ReadonlySet<number>,
  signal: AbortSignal | undefined,
): Promise<number> {
  let left = 0;
  for await (const page of context.ledger.events.unsettled(['committed'])) {
    const requests = page.filter(({ id }) => ids.has(id)).map((event) => ({ event }));
    const results = await settle(context, requests, signal);
    left += results.filter(({ kind }) => kind !== 'seen' && kind !== 'committed').length;
  }
  return left;
}

/** Sends a whole source in flat memory. `summary` is kept current, so that a caller can show progress. */
export async function sendAll(
  context: Context,
  source: Pick<EventSource, 'batches'>,
  options: SendAllOptions,
  summary: SendSummary = emptySummary(),
): Promise<SendSummary> {
  const { signal, waitMs } = options;
  // Event ids: every commit that is still to be delivered, and those that this run tried to deliver.
  const owed = new Set<number>();
  const overdue = new Set<number>();
  const sender = new Sender(context, options);
  let position = 0;
  let bytes = 0;
  let stopped = signal?.aborted ?? false;
  let wake: (() => void) | undefined;
  let onStop: (() => void) | undefined;
  const hasRoom = (): boolean => position - summary.total < AHEAD.events && bytes < AHEAD.bytes;
  const stop = (): void => {
    stopped = true;
    sender.stop();
    wake?.();
    onStop?.();
  };

  const done: Done = (result, flight) => {
    const { outcome, pending, error } = result;
    bytes -= flight.event.body.length;
    if (outcome === 'failed' && (hasCode(error, 'ABORTED') || (stopped && flight.attempts === 0))) {
      if (!stopped) {
        summary.stoppedBy = error;
        stop();
      }
      // A stop kept it from being sent, like the rest of the source.
      position--;
      return;
    }
    summary.total++;
    summary[outcome]++;
    if (flight.handle !== undefined) summary.halvesStored++;
    if (pending === 'held') summary.held++;
    if (pending === 'commit') summary[outcome === 'unknown' ? 'awaitingCheck' : 'unsettled']++;
    if (pending === 'commit' && waitMs !== undefined) owed.add(flight.id);
    if (pending === 'commit' && outcome !== 'unknown') overdue.add(flight.id);
    if (error !== undefined && summary.problems.length < MAX_PROBLEMS) {
      summary.problems.push({ key: flight.event.key, error });
    }
    // An event that couldn't even begin was stopped by the ledger or the route, not by its own work.
    if (
      hasCode(error, 'USAGE') ||
      (outcome === 'failed' && (flight.attempts === 0 || stopsEverything(error)))
    ) {
      summary.stoppedBy ??= error;
      stop();
    }
    options.onResult?.(result, flight);
    if (wake !== undefined && hasRoom()) wake();
  };
  const woken = (): Promise<undefined> =>
    new Promise((resolve) => {
      wake = () => {
        wake = undefined;
        resolve(undefined);
      };
    });

  signal?.addEventListener('abort', stop);
  const batches = (async function* () {
    yield* source.batches();
  })();
  try {
    while (!stopped) {
      // A quiet pipe must not keep a stopped run alive.
      const next = await new Promise<IteratorResult<readonly SourceEvent[]> | undefined>(
        (resolve, reject) => {
          onStop = () => resolve(undefined);
          batches.next().then(resolve, reject);
        },
      );
      if (next === undefined || next.done) break;
      for (const row of next.value) {
        if (!hasRoom() && !stopped) await woken();
        if (stopped) break;
        sender.submit(row.event, options.localFor(row, position), done);
        bytes += row.event.body.length;
        position++;
      }
    }
  } catch (error) {
    if (!stopped) summary.stoppedBy = asRmqtxError(error);
  }
  batches.return().catch(() => {});
  const unrecorded = await sender.drain();
  if (unrecorded) summary.stoppedBy ??= unrecorded;
  signal?.removeEventListener('abort', stop);
  if (overdue.size > 0 && !stopped) {
    // Their outage may have ended while the rest was sent. If the ledger is away, they stay counted.
    summary.unsettled = await settleAgain(context, overdue, signal).catch(() => summary.unsettled);
    if (summary.unsettled + summary.failed + summary.held === 0) summary.problems = [];
  }
  if (waitMs === undefined || owed.size === 0) return summary;
  options.onWait?.(owed.size);
  const { waitForCommits } = await import('../check/until-settled.js');
  summary.unsettled = await waitForCommits(context, owed, waitMs, signal ?? new AbortController().signal);
  summary.awaitingCheck = 0;
  return summary;
}
