import { type Command, Option } from 'commander';
import { durationMs, examples, integer } from '../shared/flags.js';
import { ALERT_FORMATS, type DaemonFlags, LOG_FORMATS, listenAddress } from './flags.js';
import { addStandInOptions, wantsStandIn } from './stand-in/options.js';

export function define(command: Command): void {
  command
    .description(
      "Answer the broker's checks from the ledger, and finish the events that will never get one. " +
        'Keep one running wherever events are sent.',
    )
    .optionsGroup('Running:')
    .option('--until-settled', 'exit 0 once nothing is left to settle, or 4 if only held keys are')
    .option('--timeout <duration>', 'stop after this long; with --until-settled, exit 4', durationMs)
    .option('--max-concurrent <n>', 'checks worked on at once (default: 5000)', integer(1, 20_000))
    .option('--max-queued <n>', 'checks that may wait (default: 100000)', integer(1, 1_000_000))
    .optionsGroup('Held keys:')
    .addOption(
      new Option('--on-unknown <decision>', 'what becomes of scripted unknown keys')
        .choices(['hold', 'commit', 'rollback'])
        .default('hold'),
    )
    .option('--check-exec <command>', 'decides held keys by exit code: 0 commits, 1 rolls back')
    .option('--check-exec-timeout <duration>', 'after this the key stays held (default: 10s)', durationMs)
    .option('--check-exec-concurrency <n>', 'commands at once (default: 4)', integer(1, 256))
    .option(
      '--check-rollback-after <duration>',
      'the longest that --exec work can outlive its sender; until then exit 1 leaves its key held (default: never)',
      durationMs,
    )
    .optionsGroup('Monitoring:')
    .option(
      '--listen <[host:]port>',
      'serve /healthz, /readyz and /metrics (default host: 127.0.0.1)',
      listenAddress,
    )
    .addOption(
      new Option('--log-format <format>', 'of the log on stderr (default: text; json with --json)').choices(
        LOG_FORMATS,
      ),
    )
    .addOption(new Option('--alert-url <url>', 'post alerts to this webhook').env('RMQTX_ALERT_URL'))
    .addOption(
      new Option('--alert-format <service>', "the webhook's kind (default: by its host)")
        .choices(ALERT_FORMATS)
        .env('RMQTX_ALERT_FORMAT'),
    )
    .option('--alert-test', 'post one test alert and exit')
    .action(async (flags: DaemonFlags) => {
      if (wantsStandIn(command)) return (await import('./stand-in/run.js')).runStandInCommand(command, flags);
      await (await import('./run.js')).runCheckDaemon(command, flags);
    });
  addStandInOptions(command);
  examples(
    command,
    'rmqtx check-daemon --listen 9464',
    'rmqtx check-daemon --until-settled --timeout 2m',
    "rmqtx check-daemon --check-exec './order-exists.sh'",
    "rmqtx check-daemon --group G --topic Orders --db URL --check-sql 'select id from t_order where id = :key'",
  );
}
