import { type Cluster, type Direct, needDirect } from '../../broker/cluster.js';
import { quote, RmqtxError } from '../../model/errors.js';
import { CLAIM_USABLE_MS } from '../../model/state.js';
import { OutboxClaim } from '../../store/outbox/claim.js';
import type { Outbox, OutboxRow } from '../../store/outbox/outbox.js';
import type { RetryOptions } from '../../util/backoff.js';
import { type Clock, type Deadline, deadlineIn } from '../../util/clock.js';
import {
  isOutage,
  OUTAGE_PATIENCE_MS,
  patienceOf,
  retryUntilStopped,
  type ServiceRetrying,
} from '../../util/retry.js';
import { Window } from '../send/window.js';
import { Deliveries, type DeliveryNotice } from './deliveries.js';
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
  | { kind: 'failed'; id: string; topic: string; tries: number; reason: string; waitMs: number | undefined }
  /** Without an error, the outage is over. */
  | { kind: 'outage'; error?: RmqtxError }
  | { kind: 'unsafe'; error: RmqtxError }
  | { kind: 'unknown-statuses'; counts: ReadonlyMap<string | null, number> }
  /** One round of the main loop has ended, even if a server was away. */
  | { kind: 'round' }
  | DeliveryNotice;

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
const PASSED: Deadline = { passed: () => true };
const CHECK_MS = 2000;
const STATUSES_MS = 30_000;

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
  private readonly direct: Direct;
  private readonly claim: OutboxClaim;
  private readonly routes: Routes;
  private readonly retrying: ServiceRetrying;
  private readonly window = new Window(MAX_IN_FLIGHT);
  private publishing: boolean | undefined;
  /** Made anew each time that the claim is taken. */
  private deliveries: Deliveries | undefined;
  private checking: Promise<void> | undefined;
  private checkFailure: unknown;
  private readonly dueMs = { check: 0, statuses: 0 };
  private markable = false;
  private renewBy = PASSED;
  /** A send that leaves by then is answered or timed out before the claim expires. */
  private sendBy = PASSED;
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
    this.direct = needDirect(cluster, 'relay');
    this.claim = new OutboxClaim(outbox.db, outbox.id);
    this.routes = new Routes(this.direct, outbox, clock);
    this.retrying = {
      clock,
      signal: options.signal ?? new AbortController().signal,
      patienceMs: patienceOf(options.untilIdleMs !== undefined),
      onOutage: (error) => this.tell({ kind: 'outage', error }),
    };
  }

  async run(): Promise<void> {
    const { clock, signal } = this.retrying;
    const { untilIdleMs = Number.POSITIVE_INFINITY } = this.options;
    let busyMs = clock.elapsedMs();
    try {
      while (!signal.aborted) {
        const state = await retryUntilStopped(this.retrying, () =>
          this.step().finally(() => this.tell({ kind: 'round' })),
        );
        if (this.stalledBy !== undefined && Number.isFinite(this.retrying.patienceMs)) throw this.stalledBy;
        if (state === 'idle') this.tell({ kind: 'outage' });
        if (state !== 'idle') busyMs = clock.elapsedMs();
        else if (clock.elapsedMs() - busyMs >= untilIdleMs && (await this.isAllDelivered())) return;
        if (state !== 'worked') await clock.sleep(POLL_MS, signal);
      }
    } finally {
      // Otherwise it expires.
      if (this.publishing) await this.claim.release().catch(() => {});
    }
  }

  private tell(notice: RelayNotice): void {
    this.options.observe?.(notice);
  }

  private async step(): Promise<'worked' | 'waiting' | 'idle'> {
    const { outbox } = this.context;
    const publishing = this.publishing
      ? await this.keepClaim()
      : await this.holdClaim(() => this.claim.take());
    if (publishing)
      this.deliveries ??= await new Deliveries(outbox, this.direct.reader, (notice) =>
        this.tell(notice),
      ).load();
    await this.lookAround();
    const nowMs = await outbox.db.nowMs();
    const rows = await outbox.waiting(publishing ? BATCH : 1, nowMs);
    const [first] = rows;
    if (first === undefined) return (await outbox.isBackingOff(nowMs)) ? 'waiting' : 'idle';
    const { deliveries } = this;
    if (deliveries === undefined) {
      this.tell({ kind: 'outage' });
      return 'waiting';
    }
    if (!this.markable) await outbox.requireMarkable(first);
    this.markable = true;
    this.refuseUnmarked(rows);
    const routes = await deliveries.prepare(
      await this.routes.of(new Set(rows.map(({ topic }) => topic))),
      nowMs,
    );
    if (routes === undefined) return 'worked';
    if (!(await this.keepClaim())) return 'waiting';
    const { sendBy, retrying } = this;
    const published = await publish(
      {
        producer: this.direct.producer,
        window: this.window,
        outbox: outbox.name,
        routes,
        sendBy,
        signal: retrying.signal,
      },
      rows,
    );
    await this.record(published, deliveries);
    return published.sent.length === 0 && published.unsent.some(isBrokerAway) ? 'waiting' : 'worked';
  }

  /** What is due from time to time. The check runs beside the sends, since a broker that is away makes it slow. */
  private async lookAround(): Promise<void> {
    const { outbox, clock } = this.context;
    if (this.checkFailure !== undefined) throw this.checkFailure;
    if (clock.elapsedMs() >= this.dueMs.check) void this.check();
    if (clock.elapsedMs() < this.dueMs.statuses) return;
    this.tell({ kind: 'unknown-statuses', counts: await outbox.unknownStatuses() });
    this.dueMs.statuses = clock.elapsedMs() + STATUSES_MS;
  }

  private check(): Promise<void> | undefined {
    this.checking ??= this.deliveries
      ?.check()
      .catch((error: unknown) => {
        if (!isOutage(error)) this.checkFailure = error;
      })
      .finally(() => {
        this.checking = undefined;
        this.dueMs.check = this.context.clock.elapsedMs() + CHECK_MS;
      });
    return this.checking;
  }

  /** A check that is under way began before the last rows were sent, and one that has ended may have freed rows. */
  private async isAllDelivered(): Promise<boolean> {
    await this.checking;
    await this.check();
    return (await retryUntilStopped(this.retrying, () => this.step())) === 'idle';
  }

  private async keepClaim(): Promise<boolean> {
    if (!this.renewBy.passed()) return true;
    return this.holdClaim(() => this.context.outbox.db.transaction((tx) => this.claim.renew(tx)));
  }

  private async holdClaim(hold: () => Promise<boolean>): Promise<boolean> {
    const { clock } = this.context;
    const deadlines = [deadlineIn(clock, RENEW_MS), deadlineIn(clock, CLAIM_USABLE_MS)] as const;
    const publishing = await hold();
    if (publishing) [this.renewBy, this.sendBy] = deadlines;
    if (publishing !== this.publishing) this.tell({ kind: 'role', publishing });
    if (!publishing) this.deliveries = undefined;
    this.publishing = publishing;
    return publishing;
  }

  private async record({ sent, unsent, unsafe }: Published, deliveries: Deliveries): Promise<void> {
    const { outbox, clock } = this.context;
    const nowMs = clock.elapsedMs();
    const away = unsent.find(isBrokerAway);
    if (away !== undefined) {
      const sinceMs = nowMs - this.outage.lastMs > OUTAGE_PATIENCE_MS ? nowMs : this.outage.sinceMs;
      this.outage = { sinceMs, lastMs: nowMs };
    }
    this.tell({ kind: 'outage', error: away?.error });
    if (unsafe !== undefined) this.tell({ kind: 'unsafe', error: unsafe });
    for (const { row, kind } of unsent) if (kind !== 'busy') this.routes.distrust(row.topic);
    const failures = unsent.map((each) => failureFor(each, this.options, nowMs - this.outage.sinceMs));
    // Repeated here, since another step would send the rows again.
    const recorded = await retryUntilStopped(this.retrying, () =>
      outbox.db.transaction(async (tx) => {
        const markedMs = await tx.nowMs();
        await outbox.markFailed(tx, failures, markedMs);
        return deliveries.record(tx, sent, markedMs);
      }),
    );
    deliveries.remember(recorded?.receipts ?? []);
    this.unmarked = new Set(recorded?.marked === sent.length ? [] : sent.map(({ ref }) => ref));
    this.summary.sent += sent.length;
    if (sent.length > 0) this.sentMs = nowMs;
    for (const { row, tries, reason, waitMs } of failures) {
      if (waitMs === undefined) this.summary.parked++;
      if (tries !== row.tries)
        this.tell({ kind: 'failed', id: row.id, topic: row.topic, tries, reason, waitMs });
    }
    if (nowMs - Math.max(this.outage.sinceMs, this.sentMs) >= OUTAGE_PATIENCE_MS)
      this.stalledBy = away?.error;
  }

  private refuseUnmarked(rows: readonly OutboxRow[]): void {
    const row = rows.find(({ ref }) => this.unmarked.has(ref));
    if (row === undefined) return;
    throw new RmqtxError(
      'BAD_INPUT',
      `row ${quote(row.id)} of ${this.context.outbox.name} was sent, but cannot be marked`,
      {
        hint: 'it would be sent for ever; check that the id column has a type, and that no trigger or policy blocks the update',
      },
    );
  }
}
