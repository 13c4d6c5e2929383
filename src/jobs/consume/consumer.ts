import { type KeyFrom, parseKeyFrom } from '../../inspect/key-from.js';
import type { Inbox } from '../../store/inbox/inbox.js';
import { retryUntilStopped, type ServiceRetrying } from '../../util/retry.js';
import { type Applying, applyInTransaction, applyOutside, type Outcome } from './apply.js';
import { Incoming, retryOf } from './event.js';
import type { Batch, ConsumeOptions, ConsumeSummary, Feed } from './types.js';

const POLL_MS = 100;
const FIRST_BATCH = 8;
const MAX_BATCH = 8192;
/** Long enough to share a commit, and short enough to keep other writers and a stop waiting little. */
const BATCH_MS = 200;

interface Parts {
  readonly inbox: Inbox;
  readonly feed: Feed;
  readonly retrying: ServiceRetrying;
  readonly summary: ConsumeSummary;
  /** Whether this member does the group's retries now. */
  retries(): boolean;
}

/** The loop that both transports share: take a batch, apply it, record it. */
export class Consumer {
  private readonly keyFrom: KeyFrom;
  private readonly applying: Applying;
  private size = FIRST_BATCH;

  constructor(
    private readonly options: ConsumeOptions,
    private readonly parts: Parts,
  ) {
    const { inbox, retrying } = parts;
    this.keyFrom = options.keyFrom ?? parseKeyFrom('keys');
    this.applying = {
      inbox,
      retry: options,
      signal: retrying.signal,
      retryUntilStopped: (work) => retryUntilStopped(retrying, work),
    };
  }

  async run(): Promise<void> {
    const { inbox, feed, retrying, summary, retries } = this.parts;
    const { clock, signal } = retrying;
    const { max = Number.POSITIVE_INFINITY, untilIdleMs = Number.POSITIVE_INFINITY } = this.options;
    const isIdle = async (): Promise<boolean> =>
      // In this order, since another member turns an unread message into a retry.
      (await feed.drained()) && (await inbox.countFailures(false)) === 0;
    let busyMs = clock.elapsedMs();
    while (!signal.aborted && summary.received < max) {
      const due = (retries() && (await retryUntilStopped(retrying, () => inbox.due(this.size)))) || [];
      if (due.length > 0) await this.work({ arrivals: due.map(retryOf) });
      if (signal.aborted) break;
      const count = Math.min(this.size, max - summary.received);
      const batch = await retryUntilStopped(retrying, () => feed.take(count, due.length > 0 ? 0 : POLL_MS));
      if (batch !== undefined && (await this.work(batch))) summary.received += batch.arrivals.length;
      if (batch?.arrivals.length) busyMs = clock.elapsedMs();
      if (batch !== undefined || clock.elapsedMs() - busyMs < untilIdleMs) continue;
      if (await retryUntilStopped(retrying, isIdle)) break;
    }
    summary.retrying = (await retryUntilStopped(retrying, () => inbox.countFailures(false))) ?? 0;
  }

  /** Returns whether the whole batch is recorded, which only a stop prevents. */
  private async work(batch: Batch): Promise<boolean> {
    const { topic, handler } = this.options;
    const { inbox, retrying } = this.parts;
    const events = batch.arrivals.map((arrival) => new Incoming(topic, arrival, this.keyFrom));
    const startMs = retrying.clock.elapsedMs();
    let recorded = false;
    if (handler.kind === 'print') {
      await handler.handle(events);
      const record = async (): Promise<boolean> => {
        if (batch.record !== undefined) await inbox.db.transaction(batch.record);
        return true;
      };
      recorded = (await retryUntilStopped(retrying, record)) ?? false;
    } else {
      const outcomes =
        handler.kind === 'transactional'
          ? applyInTransaction(this.applying, handler, events, batch)
          : applyOutside(this.applying, handler, events, batch);
      for await (const outcome of outcomes) {
        recorded = outcome.endsBatch;
        this.count(outcome);
      }
    }
    if (recorded) await batch.recorded?.();
    const tookMs = retrying.clock.elapsedMs() - startMs;
    if (tookMs > 2 * BATCH_MS)
      this.size = Math.max(FIRST_BATCH, Math.floor((events.length * BATCH_MS) / tookMs));
    else if (tookMs < BATCH_MS && events.length * 2 > this.size)
      this.size = Math.min(MAX_BATCH, this.size * 2);
    return recorded;
  }

  private count({ applied, duplicates, failures }: Outcome): void {
    const { summary } = this.parts;
    summary.applied += applied.length;
    summary.duplicates += duplicates;
    for (const { key, tries, reason, waitMs } of failures.values()) {
      if (waitMs === undefined) summary.parked++;
      this.options.observe?.({ kind: 'failed', key, tries, reason, waitMs });
    }
  }
}
