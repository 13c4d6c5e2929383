import { type Command, Option } from 'commander';
import { MAX_BODY_BYTES } from '../../model/validate.js';
import { durationMs, examples, integer, repeated } from '../shared/flags.js';
import type { SendFlags } from './flags.js';

export function define(command: Command): void {
  const option = (flags: string, help: string, ...conflicts: string[]): Option =>
    new Option(flags, help).conflicts(conflicts);
  command
    .description(
      'Send events as transactional messages: store a half, record the local decision in the ledger, then ' +
        'tell the broker. Running it again resumes: keys that are already decided are skipped.',
    )
    .argument('<topic>')
    .optionsGroup('Events:')
    .addOption(option('--key <key>', 'the business key of one event', 'count', 'file'))
    .addOption(option('--body <text|@file>', 'its body', 'file', 'size'))
    .addOption(option('--count <n>', 'generate this many events', 'file').argParser(integer(1, 1e9)))
    .addOption(option('--key-prefix <text>', 'their keys start with this (default: order-)', 'key', 'file'))
    .addOption(
      option('--size <bytes>', 'their body size (default: 256)', 'key', 'file').argParser(
        integer(1, MAX_BODY_BYTES),
      ),
    )
    .option('--file <path>', 'CSV, TSV, JSON Lines or a JSON array; - is stdin')
    .addOption(option('--key-column <name>', "the file's key column (default: key)", 'key', 'count'))
    .addOption(
      option('--encoding <name>', "the file's encoding, such as gbk (default: utf-8)", 'key', 'count'),
    )
    .option('--tag <tag>', 'a tag for every event')
    .option('--property <name=value>', 'a property for every event; repeatable', repeated)
    .optionsGroup('Local transaction:')
    .option('--script <words>', 'decisions to cycle through (default: commit)')
    .option('--sql <text|@file>', 'statements that commit with the decision; binds :key, :body and columns')
    .addOption(
      option(
        '--exec <command>',
        'decides by exit code: 0 commits, 103 rolls back, any other holds the key',
        'sql',
        'script',
      ),
    )
    .option('--exec-timeout <duration>', 'after this the key is held (default: 30s)', durationMs)
    .addOption(
      option(
        '--interactive',
        'ask for the event, then for the decision',
        'count',
        'file',
        'script',
        'sql',
        'exec',
      ),
    )
    .option('--decide-within <duration>', 'after this a checker rolls back (default: 30s)', durationMs)
    .optionsGroup('Running:')
    .option('--group <name>', "the producer group (default: the ledger's own)")
    .option('--max-in-flight <n>', 'events at once (default: 2048; 4 with --exec)', integer(1, 10_000))
    .option('--wait', 'answer checks until these events are settled')
    .option('--timeout <duration>', 'the longest to --wait (default: 10m)', durationMs)
    .option('--dry-run', 'check the input and the ledger, and send nothing')
    .addOption(
      option('--crash-at <step>', 'rehearse a crash: SIGKILL this process there').choices([
        'after-intent',
        'after-half',
        'after-decision',
        'after-end',
      ]),
    )
    .addHelpText(
      'after',
      `
Decisions:
  commit, rollback                   decided, and the broker is told at once
  unknown:commit, unknown:rollback   decided, but the broker isn't told, as after a crash; a check settles it
  unknown                            held until rmqtx resolve`,
    )
    .action(async (topic: string, flags: SendFlags) => {
      await (await import('./run.js')).runSend(command, topic, flags);
    });
  examples(
    command,
    "rmqtx send Orders --key order-1001 --body 'order created'",
    'rmqtx send Orders --count 6 --script commit,rollback,unknown',
    "rmqtx send Orders --file orders.csv --sql 'insert into t_order(id) values (:key)'",
  );
}
