import { type Command, Option } from 'commander';
import { durationMs, examples, integer } from '../shared/flags.js';
import { addRetryFlags } from '../shared/retries/flags.js';
import type { ConsumeFlags } from './run.js';

export function define(command: Command): void {
  command
    .description(
      'Read committed events as a consumer group, and print them. With --sql, apply each business key once: ' +
        'its effect commits with the record of it in the ledger. Running it again resumes.',
    )
    .argument('<topic>')
    .requiredOption('--group <name>', 'the consumer group')
    .option('--key-from <place>', 'keys (default), property:NAME, json:/pointer or regex:PATTERN')
    .optionsGroup('Work:')
    .option('--sql <text|@file>', "runs once a key; binds :key, :body, :tag, :topic and a JSON body's fields")
    .addOption(
      new Option(
        '--exec <command>',
        'runs at least once, with the body on stdin; exit 0 is success',
      ).conflicts('sql'),
    )
    .option('--exec-timeout <duration>', 'after this the command has failed (default: 30s)', durationMs)
    .option('--max-concurrent <n>', 'commands at once (default: 4)', integer(1, 256))
    .optionsGroup('Running:')
    .option('--until-idle <duration>', 'exit once all is read and nothing has come for this long', durationMs)
    .option('--max <n>', 'exit after this many messages', integer(1, Number.MAX_SAFE_INTEGER))
    .option('--from-start', 'go back to the oldest message; applied keys are still skipped');
  addRetryFlags(command, 'messages', 'key', ['sql', 'exec']);
  command.action(async (topic: string, flags: ConsumeFlags) => {
    await (await import('./run.js')).runConsume(command, topic, flags);
  });
  examples(
    command,
    'rmqtx consume Orders --group watch --until-idle 2s',
    "rmqtx consume Orders --group stock --sql 'update stock set quantity = quantity - :quantity where sku = :sku'",
    'rmqtx consume Orders --group stock --parked',
  );
}
