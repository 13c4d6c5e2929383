import type { Command } from 'commander';
import { examples, instantMs, integer } from '../shared/flags.js';
import type { ListFlags, ResumeFlags } from './run.js';

function filtered(command: Command): Command {
  return command
    .option('--group <group>', 'only this producer group')
    .option('--tag <tag>', 'only halves with this tag')
    .option('--since <when>', 'only halves born since then: 1h, or a time with its zone', instantMs)
    .option('--key-from <place>', 'keys, property:NAME, json:/pointer or regex:PATTERN', 'keys')
    .option('--limit <n>', 'rows in the table; other formats have them all', integer(1, 5000), 100);
}

export function define(command: Command): void {
  command.description("Work with any producer's halves, straight from the brokers. No ledger is needed.");
  examples(command, 'rmqtx half list --topic Orders', 'rmqtx half resume --topic Orders --all --dry-run');

  const list = command
    .command('list')
    .description('list the halves that brokers still ask about, or those that they gave up on')
    .option('--topic <topic>', 'only this topic')
    .option('--discarded', 'list those that the brokers gave up on')
    .action(async (flags: ListFlags) => (await import('./run.js')).runList(command, flags));
  examples(filtered(list), 'rmqtx half list', 'rmqtx half list --discarded --key-from property:ORDER_ID');

  const resume = command
    .command('resume')
    .description('make brokers check discarded halves again, unless delivered or pending; safe to repeat')
    .argument('[key...]', 'business keys or message ids')
    .requiredOption('--topic <topic>', "the halves' topic")
    .option('--all', 'every discarded half of the topic')
    .option('--dry-run', 'only show what it would do')
    .option('--yes', 'do not ask')
    .option('--each-half', 'halves with the same key and tag are separate events, not attempts at one')
    .option('--unverified', 'also those that may be on the topic unseen, at the risk of a duplicate')
    .action(async (keys: string[], flags: ResumeFlags) =>
      (await import('./run.js')).runResume(command, keys, flags),
    );
  examples(
    filtered(resume),
    'rmqtx half resume --topic Orders --all --dry-run',
    'rmqtx half resume --topic Orders 1001 1002 --key-from property:ORDER_ID --yes',
  );
}
