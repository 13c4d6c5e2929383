import { type Command, Option } from 'commander';
import type { Step } from '../../jobs/send/steps.js';
import { MAX_BODY_BYTES } from '../../model/validate.js';
import { excludes, needs } from '../shared/flag-rules.js';
import { durationMs, examples, integer, repeated } from '../shared/flags.js';

export interface SendFlags {
  key?: string;
  body?: string;
  count?: number;
  keyPrefix?: string;
  size?: number;
  file?: string;
  keyColumn?: string;
  encoding?: string;
  tag?: string;
  property?: string[];
  script?: string;
  sql?: string;
  exec?: string;
  execTimeout?: number;
  interactive?: boolean;
  decideWithin?: number;
  group?: string;
  maxInFlight?: number;
  wait?: boolean;
  timeout?: number;
  dryRun?: boolean;
  crashAt?: Step;
}

export function define(command: Command): void {
  command
    .description(
      'Send events as transactional messages: store a half, record the local decision in the ledger, then ' +
        'tell the broker. Running it again resumes: keys that are already decided are skipped.',
    )
    .argument('<topic>')
    .optionsGroup('Events:')
    .option('--key <key>', 'the business key of one event')
    .option('--body <text|@file>', 'its body')
    .option('--count <n>', 'generate this many events', integer(1, 1e9))
    .option('--key-prefix <text>', 'their keys start with this (default: order-)')
    .option('--size <bytes>', 'their body size (default: 256)', integer(1, MAX_BODY_BYTES))
    .option('--file <path>', 'CSV, TSV, JSON Lines or a JSON array; - is stdin')
    .option('--key-column <name>', "the file's key column (default: key)")
    .option('--encoding <name>', "the file's encoding, such as gbk (default: utf-8)")
    .option('--tag <tag>', 'a tag for every event')
    .option('--property <name=value>', 'a property for every event; repeatable', repeated)
    .optionsGroup('Local transaction:')
    .option('--script <words>', 'decisions to cycle through (default: commit)')
    .option('--sql <text|@file>', 'statements that commit with the decision; binds :key, :body and columns')
    .option('--exec <command>', 'decides by exit code: 0 commits, 103 rolls back, any other holds the key')
    .option('--exec-timeout <duration>', 'after this the key is held (default: 30s)', durationMs)
    .option('--interactive', 'ask for the event, then for the decision')
    .option('--decide-within <duration>', 'after this a checker rolls back (default: 30s)', durationMs)
    .optionsGroup('Running:')
    .option('--group <name>', "the producer group (default: the ledger's own)")
    .option('--max-in-flight <n>', 'events at once (default: 2048; 4 with --exec)', integer(1, 10_000))
    .option('--wait', 'answer checks until these events are settled')
    .option('--timeout <duration>', 'the longest to --wait (default: 10m)', durationMs)
    .option('--dry-run', 'check the input and the ledger, and send nothing')
    .addOption(
      new Option('--crash-at <step>', 'rehearse a crash: SIGKILL this process there').choices([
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
  excludes(command, ['--key', '--interactive'], ['--count', '--file']);
  excludes(command, ['--count', '--body'], '--file');
  excludes(command, '--body', '--size');
  excludes(command, ['--exec', '--interactive'], ['--sql', '--script']);
  excludes(command, '--interactive', '--exec');
  needs(command, ['--key-prefix', '--size'], '--count');
  needs(command, ['--key-column', '--encoding'], '--file');
  needs(command, '--exec-timeout', '--exec');
  needs(command, '--timeout', '--wait');
  examples(
    command,
    "rmqtx send Orders --key order-1001 --body 'order created'",
    'rmqtx send Orders --count 6 --script commit,rollback,unknown',
    "rmqtx send Orders --file orders.csv --sql 'insert into t_order(id) values (:key)'",
  );
}
