import { asRmqtxError } from '../model/errors.js';
import type { EventKey } from '../model/event.js';
import type { Clock } from '../util/clock.js';
import { withDeadline } from '../util/deadline.js';
import { type Alert, type AlertKind, Alerts, alertLines } from './alerts.js';
import type { Endpoints, Metric, Reading, Status } from './endpoints.js';
import { explained, Log } from './log.js';
import { listenAddress, type MonitorOptions } from './options.js';
import { type Webhook, webhookOf } from './webhook.js';

const RETRY_PAUSES_MS = [2000, 10_000, 30_000];
/** A round of any main loop ends within seconds, even when every server is silent. */
const STALLED_MS = 120_000;
/** Well inside Prometheus's own timeout of 10 s. */
const READ_PATIENCE_MS = 2000;

/** Runs long work with a log, health, metrics and alerts. Alerts that are still waiting go out at its end. */
export async function withMonitor<Result>(
  options: MonitorOptions,
  clock: Clock,
  work: (monitor: Monitor) => Promise<Result>,
): Promise<Result> {
  const monitor = new Monitor(options, clock);
  try {
    if (options.listen !== undefined) await monitor.listen(options.listen);
    return await work(monitor);
  } finally {
    await monitor.close();
  }
}

export class Monitor implements Status {
  readonly log: Log;
  readonly metrics = new Map<string, Metric>();
  private readonly webhook: Webhook | undefined;
  private readonly alerts: Alerts;
  private readonly problemsOf = new Map<string, readonly string[]>();
  private beatMs: number | undefined;
  private alertFailures = 0;
  private endpoints: Endpoints | undefined;

  constructor(
    options: MonitorOptions,
    private readonly clock: Clock,
  ) {
    this.log = new Log(options.log, clock);
    this.webhook = webhookOf(options);
    this.alerts = new Alerts(clock, (alert, signal) => this.raise(alert, signal));
    this.metric('ready', '1 while /readyz answers 200.', () => Number(this.problems().length === 0));
    this.metric('alert_failures_total', 'Alerts that the webhook did not accept.', () => this.alertFailures);
  }

  async listen(listen: number | string): Promise<void> {
    this.endpoints = new (await import('./endpoints.js')).Endpoints(this);
    const url = await this.endpoints.listen(listenAddress(listen));
    this.log.write({ level: 'info', event: 'listening', message: `listening on ${url}`, fields: { url } });
  }

  /** Replaces what is wrong with one thing, such as the brokers. /readyz fails while anything is. */
  setProblems(subject: string, ...problems: string[]): void {
    this.problemsOf.set(subject, problems);
  }

  /** Call it in each round of the main loop: /healthz fails once the calls stop. An outage is no reason to. */
  beat(): void {
    this.beatMs = this.clock.elapsedMs();
  }

  /** Read at each scrape, and left out if that fails or is slow. A name that ends in `_total` is a counter. */
  metric(name: string, help: string, read: () => Reading | Promise<Reading>, label?: string): void {
    const late = (): Error => new Error(`${name} is slow`);
    const bounded = withDeadline(this.clock, READ_PATIENCE_MS, late, async () => read());
    this.metrics.set(`rmqtx_${name}`, { help, label, read: bounded });
  }

  histogram(name: string, help: string): { observe(seconds: number): void } | undefined {
    return this.endpoints?.histogram(`rmqtx_${name}`, help);
  }

  /** Counts the event into the next alert of its kind. `advice` is a sentence that says what to do. */
  alert(kind: AlertKind, event: EventKey, advice: string): void {
    this.alerts.add(kind, event, advice);
  }

  faults(): string[] {
    const stalled = this.beatMs !== undefined && this.clock.elapsedMs() - this.beatMs > STALLED_MS;
    return stalled ? [`the main loop has not run for ${STALLED_MS / 1000}s`] : [];
  }

  problems(): string[] {
    return [this.faults(), ...this.problemsOf.values()].flat();
  }

  async close(): Promise<void> {
    this.endpoints?.close();
    await this.alerts.close();
    this.log.flush();
  }

  private async raise(alert: Alert, signal: AbortSignal): Promise<void> {
    const { clock, log, webhook } = this;
    const [headline, ...rest] = alertLines(alert);
    const message = `ALERT ${headline} Events: ${rest.join(', ')}`;
    log.write({ level: 'error', event: 'alert', message, fields: alert });
    for (const pauseMs of [...RETRY_PAUSES_MS, undefined]) {
      try {
        return await webhook?.post(alert, clock.nowMs());
      } catch (error) {
        const last = pauseMs === undefined || signal.aborted;
        const message = `${explained(asRmqtxError(error))}; ${last ? 'this alert is only in the log' : 'trying again'}`;
        log.write({ level: last ? 'error' : 'warn', event: 'alert-failed', message });
        if (last) return void this.alertFailures++;
        await clock.sleep(pauseMs, signal);
      }
    }
  }
}
