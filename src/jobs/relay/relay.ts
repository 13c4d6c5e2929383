import { type Cluster, needDirect } from '../../broker/cluster.js';
import { RmqtxError } from '../../model/errors.js';
import { CLAIM_USABLE_MS } from '../../model/state.js';
import { OutboxClaim } from '../../store/outbox/claim.js';
import type { Outbox, OutboxRow } from '../../store/outbox/outbox.js';
import type { RetryOptions } from '../../util/backoff.js';
import type { Clock } from '../../util/clock.js';
import { OUTAGE_PATIENCE_MS, patienceOf, retryUntilStopped, type ServiceRetrying } from '../../util/retry.js';
import { Window } from '../send/window.js';
import { type Published, publish } from './publish.js';
import { Routes } from './routes.js';
import { failureFor, isBrokerAway } from './setbacks.js';

export interface RelayContext {
  /** Over remoting, since a proxy chooses the queue itself. */
  readonly cluster: Cluster;
  readonly outbox: Outbox;
  readonly clock: Clock;
}

export type RelayNotice =
  | { kind: 'role'; publishing: boolean }
  /** `waitMs` is undefined when the row was parked. */
  | { kind: 'failed'; id: string; tries: number; reason: string; waitMs: number | undefined }
  | { kind: 'outage'; error: RmqtxError };

export interface RelayOptions extends RetryOptions {
  /** Returns once no row can go or is backing off, and none has for this long. */
  readonly untilIdleMs?: number;
  /** Returns, without an error, once the rows in flight are marked. */
  readonly signal?: AbortSignal;
  readonly observe?: (notice: RelayNotice) => void;
}

export interface RelaySummary {
  sent: number;
  /** Parked by this run. */
  parked: number;
}

const BATCH = 4096;
const MAX_IN_FLIGHT = 1024;
const POLL_MS = 200;
const RENEW_MS = 2000;

/** Publishes an outbox, or stands by while another relay does. Pass `summary` to watch the counts grow. */
export async function relay(
  context: RelayContext,
  options: RelayOptions = {},
  summary: RelaySummary = { sent: 0, parked: 0 },
): Promise<RelaySummary> {
  await new Relay(context, options, summary).run();
  return summary;
}

class Relay {
  private readonly claim: OutboxClaim;
  private readonly routes: Routes;
  private readonly retrying: ServiceRetrying;
  private readonly window = new Window(MAX_IN_FLIGHT);
  private publishing: boolean | undefined;
  private renewedMs = 0;
  private outage = { sinceMs: 0, lastMs: Number.NEGATIVE_INFINITY };
  private sentMs = 0;
  /** The outage that has let no row out for too long. */
  private stalledBy: RmqtxError | undefined;
  /** Rows that were sent, when fewer than all of them could be marked. */
  private unmarked = new Set<string>();

  constructor(
    private readonly context: RelayContext,
    private readonly options: RelayOptions,
    private readonly summary: RelaySummary,
  ) {
    const { cluster, outbox, clock } = context;
    this.claim = new OutboxClaim(outbox.db, outbox.id);
    this.routes = new Routes(cluster.producer, needDirect(cluster, 'relay'), outbox, clock);
    this.retrying = {
      clock,
      signal: options.signal ?? new AbortController().signal,
      patienceMs: patienceOf(options.untilIdleMs !== undefined),
      onOutage: (error) => options.observe?.({ kind: 'outage', error }),
    };
  }

  async run(): Promise<void> {
    const { clock, signal } = this.retrying;
    const { untilIdleMs = Number.POSITIVE_INFINITY } = this.options;
    let busyMs = clock.elapsedMs();
    try {
      while (!signal.aborted) {
        const state = await retryUntilStopped(this.retrying, () => this.step());
        if (this.stalledBy !== undefined && Number.isFinite(this.retrying.patienceMs)) throw this.stalledBy;
        if (state !== 'idle') busyMs = clock.elapsedMs();
        else if (clock.elapsedMs() - busyMs >= untilIdleMs) return;
        if (state !== 'worked') await clock.sleep(POLL_MS, signal);
      }
    } finally {
      // Otherwise it expires.
      if (this.publishing) await this.claim.release().catch(() => {});
    }
  }

  private async step(): Promise<'worked' | 'waiting' | 'idle'> {
    const { outbox, cluster, clock } = this.context;
    const publishing = this.publishing
      ? await this.keepClaim()
      : await this.holdClaim(() => this.claim.take());
    const nowMs = await outbox.db.nowMs();
    const rows = await outbox.waiting(publishing ? BATCH : 1, nowMs);
    if (rows.length === 0) return (await outbox.isBackingOff(nowMs)) ? 'waiting' : 'idle';
    if (!publishing) return 'waiting';
    this.refuseUnmarked(rows);
    const routes = await this.routes.of(new Set(rows.map(({ topic }) => topic)));
    if (!(await this.keepClaim())) return 'waiting';
    // A send that starts this soon after a renewal is answered or timed out before the claim expires.
    const mayStart = (): boolean =>
      !this.retrying.signal.aborted && clock.elapsedMs() - this.renewedMs < CLAIM_USABLE_MS;
    const published = await publish(
      { producer: cluster.producer, window: this.window, outbox: outbox.name, routes, mayStart },
      rows,
    );
    await this.record(published);
    return published.sent.length === 0 && published.unsent.some(isBrokerAway) ? 'waiting' : 'worked';
  }

  private async keepClaim(): Promise<boolean> {
    if (this.context.clock.elapsedMs() - this.renewedMs < RENEW_MS) return true;
    return this.holdClaim(() => this.context.outbox.db.transaction((tx) => this.claim.renew(tx)));
  }

  private async holdClaim(hold: () => Promise<boolean>): Promise<boolean> {
    const startMs = this.context.clock.elapsedMs();
    const publishing = await hold();
    if (publishing) this.renewedMs = startMs;
    if (publishing !== this.publishing) this.options.observe?.({ kind: 'role', publishing });
    this.publishing = publishing;
    return publishing;
  }

  private async record({ sent, unsent }: Published): Promise<void> {
    const { outbox, clock } = this.context;
    const { observe } = this.options;
    const nowMs = clock.elapsedMs();
    const away = unsent.find(isBrokerAway);
    if (away !== undefined) {
      const sinceMs = nowMs - this.outage.lastMs > OUTAGE_PATIENCE_MS ? nowMs : this.outage.sinceMs;
      this.outage = { sinceMs, lastMs: nowMs };
      observe?.({ kind: 'outage', error: away.error });
    }
    for (const { row, kind } of unsent) if (kind !== 'busy') this.routes.distrust(row.topic);
    const failures = unsent.map((each) => failureFor(each, this.options, nowMs - this.outage.sinceMs));
    // Repeated here, since another step would send the rows again.
    const marked = await retryUntilStopped(this.retrying, () =>
      outbox.db.transaction(async (tx) => {
        await outbox.markFailed(tx, failures);
        return outbox.markSent(tx, sent);
      }),
    );
    this.unmarked = new Set(marked === sent.length ? [] : sent.map(({ id }) => id));
    this.summary.sent += sent.length;
    if (sent.length > 0) this.sentMs = nowMs;
    for (const { row, tries, reason, waitMs } of failures) {
      if (waitMs === undefined) this.summary.parked++;
      if (tries !== row.tries) observe?.({ kind: 'failed', id: row.id, tries, reason, waitMs });
    }
    if (nowMs - Math.max(this.outage.sinceMs, this.sentMs) >= OUTAGE_PATIENCE_MS)
      this.stalledBy = away?.error;
  }

  private refuseUnmarked(rows: readonly OutboxRow[]): void {
    const row = rows.find(({ id }) => this.unmarked.has(id));
    if (row === undefined) return;
    throw new RmqtxError(
      'BAD_INPUT',
      `row ${row.id} of ${this.context.outbox.name} was sent, but cannot be marked`,
      {
        hint: 'it would be sent for ever; check that the id column has a type, and that no trigger or policy blocks the update',
      },
    );
  }
}
