import type { Command } from 'commander';
import { CheckMonitor } from '../../jobs/check/monitoring.js';
import { hasCode, type RmqtxError } from '../../model/errors.js';
import { webhookOf } from '../../monitor/webhook.js';
import { systemClock as clock, MAX_TIMER_MS } from '../../util/clock.js';
import { pollUntil } from '../../util/retry.js';
import { EXIT, exitWith, refuseUsage } from '../shared/failure.js';
import { formatOf } from '../shared/global-options.js';
import { monitored, monitorOptionsOf } from '../shared/monitoring.js';
import { printRow } from '../shared/output.js';
import { stopSignal } from '../shared/stop-signal.js';
import type { DaemonFlags, Mode } from './mode.js';

const START_RETRY_MS = 1000;
/** Time for a request, a query or a wait for a lock to run out. Leaving work unfinished is as safe as a crash. */
const STOP_GRACE_MS = 20_000;

export async function runCheckDaemon(command: Command, flags: DaemonFlags): Promise<void> {
  if ([flags.timeout, flags.checkExecTimeout].some((ms = 0) => ms + STOP_GRACE_MS > MAX_TIMER_MS)) {
    refuseUsage('a timeout can be at most 24d', 'shorten it, or leave it out');
  }
  if (flags.alertTest) return testAlert(command);
  if (flags.checkSql === undefined)
    return serve(command, flags, (await import('./ledger.js')).ledgerMode(command, flags));
  const { showAnswers, standInMode } = await import('./stand-in.js');
  return flags.dryRun ? showAnswers(command, flags) : serve(command, flags, standInMode(command, flags));
}

async function testAlert(command: Command): Promise<void> {
  const webhook = webhookOf(monitorOptionsOf(command));
  if (webhook === undefined) refuseUsage('--alert-test has no webhook', 'set RMQTX_ALERT_URL or --alert-url');
  await webhook.post({ kind: 'test', count: 0, events: [] }, clock.nowMs());
  await printRow(formatOf(command), { format: webhook.format, accepted: true });
}

async function serve(command: Command, { timeout, untilSettled }: DaemonFlags, mode: Mode): Promise<void> {
  const interrupted = stopSignal();
  const stop = new AbortController();
  const { signal } = stop;
  interrupted.addEventListener('abort', () => stop.abort());
  if (timeout !== undefined) setTimeout(() => stop.abort(), timeout).unref();
  const setExitCode = (): void => {
    const settled = Object.values(mode.left).every((count) => count === 0);
    if (untilSettled && !settled && !interrupted.aborted) exitWith(EXIT.unsettled);
  };

  const answers = await monitored(command, async (general) => {
    const { log } = general;
    const monitor = new CheckMonitor(general, mode.database, mode.advice);
    const abandon = (): void => {
      log.write({ level: 'warn', event: 'stopped', message: 'stopped without waiting for a silent server' });
      log.flush();
      setExitCode();
      process.exit();
    };
    signal.addEventListener('abort', () =>
      setTimeout(abandon, STOP_GRACE_MS + (mode.commandMs ?? 0)).unref(),
    );

    // A service waits for a server that is away at its start. At the timeout that is an error, and at a signal it isn't.
    let away: RmqtxError | undefined;
    const served = await pollUntil({ clock, intervalMs: START_RETRY_MS, signal }, async () => {
      if (away !== undefined && signal.aborted) return false;
      try {
        await mode.serve({ monitor, signal }, log);
        return true;
      } catch (error) {
        if (untilSettled || !hasCode(error, 'BROKER_UNREACHABLE', 'DATABASE_UNREACHABLE')) throw error;
        monitor.observe({ kind: 'membership', groups: [], joined: [], failures: [error] });
        away = error;
        return false;
      }
    });
    if (!served && !interrupted.aborted) throw away;
    return monitor.answers;
  });
  await printRow(formatOf(command), { ...answers, ...mode.left });
  setExitCode();
}
