import { hostname } from 'node:os';
import type { Address } from '../broker/address.js';
import { type Alert, Alerts } from '../jobs/check/alerts.js';
import type { Notice, Observer } from '../jobs/check/notices.js';
import type { Context } from '../jobs/context.js';
import { asRmqtxError } from '../model/errors.js';
import type { Clock } from '../util/clock.js';
import { alertLines } from './alert-text.js';
import type { Endpoints } from './endpoints.js';
import { explained, logNotices } from './entries.js';
import { Health } from './health.js';
import type { Log } from './log.js';
import type { Webhook } from './webhook.js';

const RETRY_PAUSES_MS = [2000, 10_000, 30_000];

/** Where a daemon's notices go: the log, the endpoints and the alerts. */
export class Monitor {
  readonly answers = { commit: 0, rollback: 0, unknown: 0 };
  private readonly health: Health;
  private readonly alerts: Alerts;
  private readonly logNotice: Observer;
  private endpoints: Endpoints | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly log: Log,
    private readonly webhook: Webhook | undefined,
  ) {
    this.health = new Health(clock);
    this.alerts = new Alerts(clock, (alert, signal) => this.raise(alert, signal));
    this.logNotice = logNotices(log);
  }

  async listen(address: Address): Promise<void> {
    this.endpoints = await (await import('./endpoints.js')).serveEndpoints(address, this.health);
    const { url } = this.endpoints;
    this.log.write({ level: 'info', event: 'listening', message: `listening on ${url}`, fields: { url } });
  }

  opened(context: Context): void {
    const { location: ledger } = context.ledger.db;
    this.log.write({
      level: 'info',
      event: 'started',
      message: `using the ledger at ${ledger}`,
      fields: { ledger },
    });
    this.health.ledgerUp = true;
    this.endpoints?.metrics.watch(context);
  }

  readonly observe = (notice: Notice): void => {
    if (notice.kind === 'answer') this.answers[notice.answer]++;
    this.logNotice(notice);
    this.health.observe(notice);
    this.alerts.observe(notice);
    this.endpoints?.metrics.observe(notice);
  };

  async close(): Promise<void> {
    this.endpoints?.close();
    await this.alerts.close();
    this.log.flush();
  }

  private async raise(alert: Alert, signal: AbortSignal): Promise<void> {
    const { clock, log, webhook } = this;
    const [headline, ...rest] = alertLines(alert, hostname());
    log.write({
      level: 'error',
      event: 'alert',
      message: `ALERT ${headline} Events: ${rest.join(', ')}`,
      fields: alert,
    });
    for (const pauseMs of [...RETRY_PAUSES_MS, undefined]) {
      try {
        return await webhook?.post(alert, clock.nowMs());
      } catch (error) {
        const last = pauseMs === undefined || signal.aborted;
        const message = `${explained(asRmqtxError(error))}; ${last ? 'this alert is only in the log' : 'trying again'}`;
        log.write({ level: last ? 'error' : 'warn', event: 'alert-failed', message });
        if (last) return this.endpoints?.metrics.alertFailures.inc();
        await clock.sleep(pauseMs, signal);
      }
    }
  }
}
