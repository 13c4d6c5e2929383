import { type Command, Option } from 'commander';
import type { Monitor } from '../../monitor/monitor.js';
import { ALERT_FORMATS, type MonitorOptions } from '../../monitor/options.js';
import { systemClock } from '../../util/clock.js';
import { formatOf } from './global-options.js';

/** The flags of every command that keeps running. */
export function addMonitorFlags(command: Command): Command {
  const logHelp = 'of the log on stderr (default: text; json with --json)';
  return command
    .optionsGroup('Monitoring:')
    .option('--listen <[host:]port>', 'serve /healthz, /readyz and /metrics (default host: 127.0.0.1)')
    .addOption(new Option('--log-format <format>', logHelp).choices(['text', 'json']))
    .addOption(new Option('--alert-url <url>', 'post alerts to this webhook').env('RMQTX_ALERT_URL'))
    .addOption(
      new Option('--alert-format <service>', "the webhook's kind (default: by its host)")
        .choices(ALERT_FORMATS)
        .env('RMQTX_ALERT_FORMAT'),
    );
}

export function monitorOptionsOf(command: Command): MonitorOptions {
  const { listen, alertUrl, alertFormat, logFormat = formatOf(command) } = command.opts();
  return { listen, alertUrl, alertFormat, log: logFormat.startsWith('json') ? 'json' : 'text' };
}

/** Runs a command's work under the monitor that those flags ask for. */
export async function monitored<Result>(
  command: Command,
  work: (monitor: Monitor) => Promise<Result>,
): Promise<Result> {
  const { withMonitor } = await import('../../monitor/monitor.js');
  return withMonitor(monitorOptionsOf(command), systemClock, work);
}
