import type { Command } from 'commander';
import { examples } from '../shared/flags.js';

export function define(command: Command): void {
  command
    .description(
      'Test each hop and name the fix. It sends no message. Exits 3 on a failure, 4 when something is ' +
        'unsettled or could not be verified, and otherwise 0, warnings included.',
    )
    .argument('[topic]', 'default: every topic in the ledger')
    .option('--group <group>', "the producer group that should have a checker (default: the ledger's)")
    .action(async (topic: string | undefined, { group }: { group?: string }) => {
      await (await import('./run.js')).runDoctor(command, topic, group);
    });
  examples(
    command,
    'rmqtx doctor Orders',
    'rmqtx doctor Orders --group order-service -n mq.example.com:9876',
  );
}
