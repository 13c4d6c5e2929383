import { type Command, InvalidArgumentError, Option } from 'commander';
import { excludes, needs } from '../shared/flag-rules.js';
import { durationMs, examples, integer } from '../shared/flags.js';
import { addMonitorFlags } from '../shared/monitoring.js';
import type { DaemonFlags } from './mode.js';

function missingRule(text: string): number | 'unknown' {
  if (text === 'unknown') return text;
  if (text.startsWith('rollback-after:')) return durationMs(text.slice(text.indexOf(':') + 1));
  throw new InvalidArgumentError('Write unknown, or an age such as rollback-after:5m.');
}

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
    .option('--check-exec <command>', 'decides held keys by exit code: 0 commits, 103 rolls back')
    .option('--check-exec-timeout <duration>', 'after this the key stays held (default: 10s)', durationMs)
    .option('--check-exec-concurrency <n>', 'commands at once (default: 4)', integer(1, 256))
    .option(
      '--check-rollback-after <duration>',
      'the longest that --exec work can outlive its sender; until then exit 103 leaves its key held (default: never)',
      durationMs,
    );
  addMonitorFlags(command)
    .option('--alert-test', 'post one test alert and exit')
    .optionsGroup('Standing in for a service that is down, with no ledger:')
    .option(
      '--check-sql <query>',
      'on --db: given :key and :tag, returns the key, and optionally commit or rollback',
    )
    .option('--group <group>', "the service's producer group")
    .option('--topic <topic>', 'the topic whose halves the query decides')
    .option('--tag <tag>', 'decide only the halves with this tag')
    .option('--key-from <place>', 'keys (default), property:NAME, json:/pointer or regex:PATTERN')
    .option('--min-age <duration>', 'leave younger halves alone (default: 60s)', durationMs)
    .option('--on-missing <rule>', 'with no row: unknown (default), or rollback-after:5m', missingRule)
    .addOption(
      new Option(
        '--on-other-content <answer>',
        'when its key and tag are on the topic with another body (default: unknown)',
      ).choices(['unknown', 'rollback']),
    )
    .option('--look-back <duration>', 'seek copies only this long before a half (default: all)', durationMs)
    .option('--alongside', "answer even while the service's producers are online; risks duplicates")
    .option('--dry-run', 'show the answers for the pending halves, without joining the group')
    .action(async (flags: DaemonFlags) => (await import('./run.js')).runCheckDaemon(command, flags));
  needs(
    command,
    ['--check-exec-timeout', '--check-exec-concurrency', '--check-rollback-after'],
    '--check-exec',
  );
  needs(command, ['--group', '--topic', '--tag', '--key-from', '--min-age', '--on-missing'], '--check-sql');
  needs(command, ['--on-other-content', '--look-back', '--alongside', '--dry-run'], '--check-sql');
  excludes(command, ['--on-unknown', '--check-exec'], '--check-sql');
  examples(
    command,
    'rmqtx check-daemon --listen 9464',
    'rmqtx check-daemon --until-settled --timeout 2m',
    "rmqtx check-daemon --check-exec './order-exists.sh'",
    "rmqtx check-daemon --group G --topic Orders --db URL --check-sql 'select id from t_order where id = :key'",
  );
}
