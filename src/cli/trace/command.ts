import type { Command } from 'commander';
import { examples, instantMs, repeated } from '../shared/flags.js';
import type { TraceFlags } from './run.js';

export function define(command: Command): void {
  command
    .description(
      "Show one key's attempts, halves, checks, decision, copies on the topic and consumption, in order. " +
        'It uses the ledger if there is one. Exits 1 if nothing knows the key.',
    )
    .argument('<topic>')
    .argument('<key>')
    .option('--key-from <place>', 'keys, property:NAME, json:/pointer or regex:PATTERN', 'keys')
    .option('--tag <tag>', 'only messages with this tag')
    .option('--consumer-group <group>', 'follow the key into this consumer group; repeatable', repeated)
    .option('--since <when>', 'read only what was stored since then: 2h, or a time with its zone', instantMs)
    .option('--full', 'scan the topic even where the key index can answer')
    .action(async (topic: string, key: string, flags: TraceFlags) => {
      await (await import('./run.js')).runTrace(command, topic, key, flags);
    });
  examples(
    command,
    'rmqtx trace Orders order-3',
    'rmqtx trace Orders 1001 --key-from property:ORDER_ID --consumer-group stock --since 2h',
  );
}
