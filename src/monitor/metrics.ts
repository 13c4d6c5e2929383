import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from 'prom-client';
import { isForeign, isNearLimit } from '../jobs/check/alerts.js';
import type { Notice } from '../jobs/check/notices.js';
import { oldestStartedMs } from '../jobs/check/until-settled.js';
import type { Context } from '../jobs/context.js';
import type { State } from '../model/state.js';
import type { Backlog } from '../store/ledger/events.js';
import { withDeadline } from '../util/deadline.js';
import type { Health } from './health.js';

/** Well inside Prometheus's own timeout of 10 s. */
const LEDGER_PATIENCE_MS = 2000;

type Reading = readonly [backlog: ReadonlyMap<State, Backlog>, nowMs: number];

export class Metrics {
  private readonly registry = new Registry();
  readonly contentType: string = this.registry.contentType;
  readonly alertFailures = this.counter('alert_failures', 'Alerts that the webhook did not accept.');
  private readonly checks = this.counter('checks', 'Checks, by answer.', 'answer');
  private readonly foreign = this.counter('foreign_checks', "Checks for halves that are not this ledger's.");
  private readonly nearLimit = this.counter(
    'near_limit_checks',
    'Unknown answers to halves on their last checks.',
  );
  private readonly dropped = this.counter('dropped_checks', 'Checks beyond --max-queued.');
  private readonly discards = this.counter(
    'discarded_halves',
    "This ledger's halves that a broker gave up on.",
  );
  private readonly swept = this.counter(
    'swept_events',
    'Events finished without a check, by action.',
    'action',
  );
  private readonly latency = new Histogram({
    ...this.named('check_duration_seconds', "From a check's arrival to its answer."),
    buckets: [0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30],
  });
  private readonly unsettled = new Gauge({
    ...this.named('unsettled_events', 'Unsettled events in the ledger, by state.'),
    labelNames: ['state'],
  });
  private readonly oldest = new Gauge(
    this.named('oldest_unsettled_age_seconds', 'The age of the oldest unsettled event, or 0.'),
  );
  private readonly ready = new Gauge(this.named('ready', '1 while /readyz answers 200.'));
  private readonly ledgerUp = new Gauge(
    this.named('ledger_up', '1 while the ledger can be read and written.'),
  );
  private readonly brokers = new Gauge(
    this.named('registered_brokers', 'Masters or proxies that send checks here.'),
  );
  private readLedger: (() => Promise<Reading>) | undefined;

  constructor(private readonly health: Health) {
    collectDefaultMetrics({ register: this.registry });
    // A series that first appears above zero has no increase to alert on.
    for (const answer of ['commit', 'rollback', 'unknown']) this.checks.inc({ answer }, 0);
  }

  /** The backlog comes from the ledger at each scrape, so that it survives a restart. */
  watch({ ledger, clock }: Context): void {
    this.readLedger = withDeadline(
      clock,
      LEDGER_PATIENCE_MS,
      () => new Error('the ledger is slow'),
      () => Promise.all([ledger.events.backlog(), ledger.db.nowMs()]),
    );
  }

  observe(notice: Notice): void {
    if (notice.kind === 'answer') {
      this.checks.inc({ answer: notice.answer });
      this.latency.observe(notice.latencyMs / 1000);
      if (isForeign(notice)) this.foreign.inc();
      if (isNearLimit(notice)) this.nearLimit.inc();
    } else if (notice.kind === 'swept') this.swept.inc({ action: notice.action });
    else if (notice.kind === 'dropped') this.dropped.inc(notice.count);
    else if (notice.kind === 'discarded') this.discards.inc();
  }

  async text(): Promise<string> {
    const reading = await this.readLedger?.().catch(() => undefined);
    // With no reading the series are left out: zero would say that all is settled.
    this.unsettled.reset();
    this.oldest.remove();
    if (reading !== undefined) {
      const [backlog, nowMs] = reading;
      for (const [state, { count }] of backlog) this.unsettled.set({ state }, count);
      this.oldest.set(Math.max(0, nowMs - (oldestStartedMs(backlog) ?? nowMs)) / 1000);
    }
    this.ready.set(Number(this.health.problems().length === 0));
    this.ledgerUp.set(Number(this.health.ledgerUp));
    this.brokers.set(this.health.brokers);
    return this.registry.metrics();
  }

  private named(name: string, help: string): { name: string; help: string; registers: Registry[] } {
    return { name: `rmqtx_${name}`, help, registers: [this.registry] };
  }

  private counter(name: string, help: string, ...labelNames: string[]): Counter {
    return new Counter({ ...this.named(`${name}_total`, help), labelNames });
  }
}
