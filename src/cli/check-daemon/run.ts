import type { Command } from 'commander';
import type { HeldKeyOptions } from '../../jobs/check/held-keys.js';
import { runCheckService } from '../../jobs/check/service.js';
import type { Remainder } from '../../jobs/check/until-settled.js';
import { DEFAULT_EXEC_CONCURRENCY, decideByCommand } from '../../jobs/exec.js';
import { Log } from '../../monitor/log.js';
import { Monitor } from '../../monitor/monitor.js';
import { Webhook } from '../../monitor/webhook.js';
import { systemClock } from '../../util/clock.js';
import { plural } from '../../util/text.js';
import { EXIT, exitWith, refuseUsage } from '../shared/failure.js';
import { requireCommandLine } from '../shared/flags.js';
import { formatOf } from '../shared/global-options.js';
import { nextCommand } from '../shared/next-command.js';
import { withContext } from '../shared/open.js';
import { printRow } from '../shared/output.js';
import type { DaemonFlags } from './flags.js';
import { lifetimeOf, requireTimeouts, whenReachable } from './lifetime.js';

const CHECK_EXEC_TIMEOUT_MS = 10_000;

export async function runCheckDaemon(command: Command, flags: DaemonFlags): Promise<void> {
  refuseMisuse(flags);
  const format = formatOf(command);
  const secret = process.env.RMQTX_ALERT_SECRET;
  const webhook = flags.alertUrl ? new Webhook(flags.alertUrl, flags.alertFormat, secret) : undefined;
  if (flags.alertTest && webhook !== undefined) {
    await webhook.post({ kind: 'test', count: 0, events: [] }, systemClock.nowMs());
    return printRow(format, { format: webhook.format, accepted: true });
  }

  const log = new Log((flags.logFormat ?? format).startsWith('json'));
  const monitor = new Monitor(systemClock, log, webhook);
  const {
    untilSettled,
    maxConcurrent,
    maxQueued,
    checkExec,
    checkExecTimeout = CHECK_EXEC_TIMEOUT_MS,
  } = flags;
  const setExitCode = (left: Remainder | undefined): void => {
    const settled = left !== undefined && left.open + left.held === 0;
    if (untilSettled && !settled && !lifetime.interrupted.aborted) exitWith(EXIT.unsettled);
  };
  const commandMs = checkExec ? checkExecTimeout : 0;
  const lifetime = lifetimeOf({ timeoutMs: flags.timeout, commandMs }, log, () => setExitCode(undefined));
  const serve = (): Promise<Remainder | undefined> =>
    withContext(command, (context) => {
      monitor.opened(context);
      return runCheckService(context, {
        onUnknown: flags.onUnknown === 'hold' ? undefined : flags.onUnknown,
        heldKeys: heldKeysOf(flags, checkExecTimeout),
        maxConcurrent,
        maxQueued,
        untilSettled,
        observe: monitor.observe,
        signal: lifetime.signal,
      });
    });

  let left: Remainder | undefined;
  try {
    if (flags.listen !== undefined) await monitor.listen(flags.listen);
    left = await (untilSettled ? serve() : whenReachable(lifetime, monitor.observe, serve));
    if (untilSettled && left?.held) {
      const next = nextCommand(command, 'resolve TOPIC KEY --commit');
      const message = `${plural(left.held, 'key is', 'keys are')} held until you decide: ${next}`;
      log.write({ level: 'warn', event: 'held', message, fields: { count: left.held } });
    }
  } finally {
    await monitor.close();
  }
  const row = { ...monitor.answers, unsettled: left?.open ?? null, held: left?.held ?? null };
  await printRow(format, row);
  setExitCode(left);
}

function heldKeysOf(flags: DaemonFlags, timeoutMs: number): HeldKeyOptions | undefined {
  const { checkExec: line, checkExecConcurrency = DEFAULT_EXEC_CONCURRENCY, checkRollbackAfter } = flags;
  if (line === undefined) return undefined;
  return {
    ask: (event) => decideByCommand({ line, timeoutMs }, event),
    concurrency: checkExecConcurrency,
    rollbackAfterMs: checkRollbackAfter,
  };
}

function refuseMisuse(flags: DaemonFlags): void {
  const { checkExec, checkExecTimeout, checkExecConcurrency, checkRollbackAfter, timeout } = flags;
  requireCommandLine('--check-exec', checkExec);
  if (
    checkExec === undefined &&
    (checkExecTimeout ?? checkExecConcurrency ?? checkRollbackAfter) !== undefined
  ) {
    refuseUsage('the options for --check-exec have no command to apply to', 'add --check-exec');
  }
  if (flags.alertTest && !flags.alertUrl)
    refuseUsage('--alert-test has no webhook', 'set RMQTX_ALERT_URL or --alert-url');
  requireTimeouts(timeout, checkExecTimeout);
}
