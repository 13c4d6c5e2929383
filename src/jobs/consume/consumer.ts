import type { KeyFrom } from '../../inspect/key-from.js';
import { DEFAULT_EXEC_CONCURRENCY } from '../exec.js';
import { type Applying, applyInTransaction, applyOutside, type Tally } from './apply.js';
import { Incoming, tagsOf } from './event.js';
import { Scheduler } from './scheduler.js';
import type { Batch, ConsumeSummary, Feed } from './types.js';

const POLL_MS = 100;
const FIRST_BATCH = 8;
const MAX_BATCH = 8192;
const SCHEDULED_BATCH = 32;
/** Long enough to share a commit, and short enough to keep other writers and a stop waiting little. */
const BATCH_MS = 200;
const OVERTAKE_AFTER_MS = 2000;

interface Parts {
  readonly feed: Feed;
  readonly keyFrom: KeyFrom;
  readonly summary: ConsumeSummary;
  /** Whether this member does the group's retries now. */
  leads(): boolean;
  /** Whether nothing more is to come from the broker. */
  drained(): Promise<boolean>;
}

/** Undefined where a batch shares one transaction. */
function schedulerFor({ clock, inbox, options: { handler } }: Applying): Scheduler | undefined {
  if (handler.kind === 'external') {
    const { concurrency = DEFAULT_EXEC_CONCURRENCY } = handler;
    return new Scheduler(clock, { concurrency, laneOf: ({ lane }) => lane });
  }
  const concurrency = inbox.db.dialect.loansAtOnce;
  if (handler.kind !== 'apply' || concurrency === 1) return undefined;
  // One at a time, unless one is slow, since users' code may read a row and then write it.
  return new Scheduler(clock, { concurrency, laneOf: () => 'all', overtakeAfterMs: OVERTAKE_AFTER_MS });
}

/** The loop that both transports share: take a batch, apply it, record it. */
export class Consumer {
  private readonly scheduler: Scheduler | undefined;
  private readonly tags: ReadonlySet<string | undefined> | undefined;
  /** Retries that are being tried. */
  private readonly inHand = new Set<string>();
  private readonly unrecorded = new Set<Promise<unknown>>();
  /** Whether the last scheduled batch that moves a position, and all before it, are recorded. */
  private lastRecorded = Promise.resolve(true);
  private failure: { error: unknown } | undefined;
  private size: number;

  constructor(
    private readonly applying: Applying,
    private readonly parts: Parts,
  ) {
    this.scheduler = schedulerFor(applying);
    this.size = this.scheduler ? SCHEDULED_BATCH : FIRST_BATCH;
    this.tags = tagsOf(applying.options.tag);
    if (this.tags !== undefined) parts.summary.filtered = 0;
  }

  async run(): Promise<void> {
    const { inbox, patiently } = this.applying;
    try {
      await this.loop();
    } catch (error) {
      this.failure ??= { error };
    }
    await Promise.all(this.unrecorded);
    if (this.failure !== undefined) throw this.failure.error;
    this.parts.summary.retrying = (await patiently(() => inbox.failures.count('retrying'))) ?? 0;
  }

  private async loop(): Promise<void> {
    const { scheduler, inHand } = this;
    const { feed, leads, drained } = this.parts;
    const { clock, signal, inbox, patiently, options } = this.applying;
    const { max = Number.POSITIVE_INFINITY, untilIdleMs = Number.POSITIVE_INFINITY } = options;
    const isBusy = scheduler?.isBusy ?? ((): boolean => false);
    const noRetries = async (): Promise<boolean> => (await inbox.failures.count('retrying')) === 0;
    // Retries are counted again at the end, since another member turns an unread message into one.
    const isIdle = async (): Promise<boolean> => (await noRetries()) && (await drained()) && noRetries();
    let busyMs = clock.elapsedMs();
    for (let taken = 0; !signal.aborted && taken < max && this.failure === undefined; ) {
      if (scheduler?.full) {
        await scheduler.progress(POLL_MS);
        continue;
      }
      // A copy, since a retry that ends during the query may still be in its result.
      const except = new Set(inHand);
      const due = (leads() && (await patiently(() => inbox.failures.due(this.size, except)))) || [];
      const arrivals = due.map((failed) => ({ message: failed.message, lane: failed.name, failed }));
      if (due.length > 0) await this.work({ arrivals });
      if (signal.aborted) break;
      const count = Math.min(this.size, max - taken);
      const working = scheduler?.idle === false;
      const batch = await patiently(() => feed.take(count, due.length > 0 || working ? 0 : POLL_MS, isBusy));
      if (batch !== undefined) taken += await this.work(batch);
      else if (scheduler?.idle === false) await scheduler.progress(POLL_MS);
      if (batch?.arrivals.length) busyMs = clock.elapsedMs();
      if (batch !== undefined || this.unrecorded.size > 0 || clock.elapsedMs() - busyMs < untilIdleMs)
        continue;
      if (await patiently(isIdle)) break;
    }
  }

  /** Returns how many of its messages passed the filter. */
  private async work(batch: Batch): Promise<number> {
    const { scheduler, tags } = this;
    const { topic, clock } = this.applying;
    const { keyFrom, summary } = this.parts;
    const wanted = tags
      ? batch.arrivals.filter(({ message, failed }) => failed || tags.has(message.tag))
      : batch.arrivals;
    const events = wanted.map((arrival) => new Incoming(topic, arrival, keyFrom));
    const received = wanted[0]?.failed ? 0 : wanted.length;
    const filtered = batch.arrivals.length - wanted.length;
    const { record, recorded } = batch;
    const finish = async (): Promise<void> => {
      summary.received += received;
      if (summary.filtered !== undefined) summary.filtered += filtered;
      await recorded?.();
    };
    if (scheduler !== undefined) {
      this.schedule(scheduler, events, record, finish);
      return received;
    }
    const startMs = clock.elapsedMs();
    if (await this.together(events, batch)) await finish();
    const tookMs = clock.elapsedMs() - startMs;
    const { length } = batch.arrivals;
    if (tookMs > 2 * BATCH_MS) this.size = Math.max(FIRST_BATCH, Math.floor((length * BATCH_MS) / tookMs));
    else if (tookMs < BATCH_MS && length * 2 > this.size) this.size = Math.min(MAX_BATCH, this.size * 2);
    return received;
  }

  /** Returns whether the whole batch is recorded, which only a stop prevents. */
  private async together(events: readonly Incoming[], batch: Batch): Promise<boolean> {
    const { handler } = this.applying.options;
    if (handler.kind === 'transactional' || handler.kind === 'apply')
      return applyInTransaction(this.applying, handler, events, batch, this.count);
    if (handler.kind === 'print') await handler.handle(events);
    return this.move(batch.record);
  }

  /** Each event is recorded as it ends. Positions follow in order, once all before them have been. */
  private schedule(
    scheduler: Scheduler,
    events: Incoming[],
    record: Batch['record'],
    finish: () => Promise<void>,
  ): void {
    const stop = (error: unknown): boolean => {
      this.failure ??= { error };
      return false;
    };
    const ends = events.map((event) => {
      const { formerName = '' } = event;
      if (formerName) this.inHand.add(formerName);
      return scheduler
        .run(event, () => this.alone(event).catch(stop))
        .finally(() => this.inHand.delete(formerName));
    });
    const recording = Promise.all([...ends, record === undefined || this.lastRecorded])
      .then(async (done) => {
        if (done.includes(false) || !(await this.move(record))) return false;
        await finish();
        return true;
      })
      .catch(stop)
      .finally(() => this.unrecorded.delete(recording));
    this.unrecorded.add(recording);
    if (record !== undefined) this.lastRecorded = recording;
  }

  private async alone(event: Incoming): Promise<boolean> {
    const { applying } = this;
    const { handler } = applying.options;
    if (applying.signal.aborted || this.failure !== undefined) return false;
    if (handler.kind === 'external') return applyOutside(applying, handler, event, this.count);
    return handler.kind === 'apply' && applyInTransaction(applying, handler, [event], undefined, this.count);
  }

  private async move(record: Batch['record']): Promise<boolean> {
    const { patiently, inbox } = this.applying;
    return (
      record === undefined || (await patiently(() => inbox.db.transaction(record).then(() => true))) === true
    );
  }

  private readonly count = ({ applied, duplicates, failures, tried }: Tally): void => {
    const { summary, feed } = this.parts;
    for (const { messageId, name } of feed.tried ? tried : []) {
      const failure = failures.get(name);
      feed.tried?.(messageId, failure ? (failure.waitMs === undefined ? 'parked' : 'retrying') : 'done');
    }
    summary.applied += applied.length;
    summary.duplicates += duplicates;
    for (const { key, tries, reason, waitMs } of failures.values()) {
      if (waitMs === undefined) summary.parked++;
      this.applying.observe({ kind: 'failed', key, tries, reason, waitMs });
    }
  };
}
