import { type Command, Option } from 'commander';
import { OTHER_CONTENT_POLICIES } from '../../model/consume-rule.js';
import { excludes, needs } from '../shared/flag-rules.js';
import { durationMs, examples, instantMs, integer, repeated } from '../shared/flags.js';
import { addMonitorFlags } from '../shared/monitoring.js';
import { addRetryFlags } from '../shared/retries/flags.js';
import type { LookFlags } from './look.js';
import type { ConsumeFlags } from './run.js';

export function define(command: Command): void {
  command
    .description(
      "Print a topic's committed events, or a group's dead letters ('%DLQ%GROUP'), and move nothing. With --group, " +
        'consume them. With --sql, apply each event (a key and tag) once: its effect commits with the record of ' +
        'it in the ledger. Running it again resumes.',
    )
    .argument('<topic>')
    .option('--group <name>', 'consume as this group')
    .option('--tag <tag>', 'only messages with this tag (repeatable)', repeated)
    .option('--key-from <place>', 'keys (default), property:NAME, json:/pointer or regex:PATTERN')
    .optionsGroup('Looking, without a group:')
    .option('--key <key>', 'only messages with this business key (repeatable)', repeated)
    .option('--since <time>', 'only those stored since then: 1h, or a time with its zone', instantMs)
    .option('--follow', 'wait for more at the end')
    .optionsGroup('Work:')
    .option(
      '--sql <text|@file>',
      "runs once an event; binds :key, :body, :tag, :topic and a JSON body's fields",
    )
    .option('--exec <command>', 'runs at least once, with the body on stdin; exit 0 is success')
    .option('--exec-timeout <duration>', 'after this the command has failed (default: 30s)', durationMs)
    .option('--max-concurrent <n>', 'commands at once (default: 4)', integer(1, 256))
    .addOption(
      new Option(
        '--on-other-content <action>',
        'for a key and tag that were applied with another body and message id (default: park)',
      ).choices(OTHER_CONTENT_POLICIES),
    )
    .optionsGroup('Running:')
    .option('--until-idle <duration>', 'exit once all is read and nothing has come for this long', durationMs)
    .option('--max <n>', 'exit after this many messages', integer(1, Number.MAX_SAFE_INTEGER))
    .option('--from-start', 'go back to the oldest message; applied events are still skipped')
    .option(
      '--take-over',
      'go on from offsets that another client has moved; printing is refused without it',
    );
  addRetryFlags(command, 'messages', 'key', ['sql', 'exec']);
  addMonitorFlags(command);
  needs(
    command,
    ['--sql', '--exec', '--take-over', '--parked', '--retry-parked', '--listen', '--alert-url'],
    '--group',
  );
  needs(command, ['--exec-timeout', '--max-concurrent'], '--exec');
  needs(command, ['--on-other-content', '--max-tries', '--backoff'], ['--sql', '--exec']);
  excludes(command, ['--key', '--since', '--follow'], '--group');
  excludes(command, '--follow', '--until-idle');
  excludes(command, '--exec', '--sql');
  command.action(async (topic: string, flags: ConsumeFlags & LookFlags) => {
    if (flags.group === undefined) await (await import('./look.js')).runLook(command, topic, flags);
    else await (await import('./run.js')).runConsume(command, topic, flags);
  });
  examples(
    command,
    'rmqtx consume Orders --key order-17',
    "rmqtx consume '%DLQ%stock' --since 1h",
    "rmqtx consume Orders --group stock --sql 'update stock set quantity = quantity - :quantity where sku = :sku'",
    'rmqtx consume Orders --group stock --parked',
  );
}
