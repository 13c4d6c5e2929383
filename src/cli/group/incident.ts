import type { Command } from 'commander';
import { examples, repeated } from '../shared/flags.js';
import type { ReplayFlags } from './replay.js';

export function defineDescribe(group: Command): void {
  const command = group
    .command('describe')
    .description(
      "Show a group's lag, retries and dead letters by topic, and its online clients. Changes nothing.",
    )
    .argument('<group>')
    .action(async (name: string) => (await import('./describe.js')).runDescribe(command, name));
  examples(command, 'rmqtx group describe stock-service');
}

export function defineReplay(group: Command): void {
  const command = group
    .command('replay')
    .description(
      'Hand dead letters back to their group alone, with their topic, keys, tag and properties. ' +
        'Each goes once, however often this runs.',
    )
    .argument('<group>')
    .argument('[keys...]', 'business keys')
    .option('--all', 'every dead letter')
    .option('--topic <name>', 'only those that were sent to this topic')
    .option('--tag <tag>', 'only those with this tag (repeatable)', repeated)
    .option('--key-from <place>', 'keys (default), property:NAME, json:/pointer or regex:PATTERN')
    .option('--dry-run', 'list what would be replayed')
    .option('--yes', "don't ask")
    .action(async (name: string, keys: string[], flags: ReplayFlags) =>
      (await import('./replay.js')).runReplay(command, name, keys, flags),
    );
  examples(
    command,
    'rmqtx group replay stock-service --all --dry-run',
    'rmqtx group replay stock-service order-17 --yes',
  );
}
