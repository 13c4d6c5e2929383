import type { Command } from 'commander';
import { examples } from '../shared/flags.js';
import type { ApplyFlags } from './run.js';

export function define(command: Command): void {
  command
    .description(
      'Give every master the topics and consumer groups of rmqtx.yaml. It shows its plan, is safe to repeat, ' +
        'deletes nothing, and leaves alone what the file does not name.',
    )
    .option('--dry-run', 'change nothing; exit 4 if anything differs')
    .option('--convert', "change an existing topic's type, or reduce its queues")
    .addHelpText(
      'after',
      `
The file (--config, RMQTX_CONFIG or ./rmqtx.yaml):
  cluster: DefaultCluster      # only where the name servers list several
  topics:
    OrderPaid: { type: transaction, queues: 8 }   # or normal, fifo, delay
  groups:
    stock-service: { retries: 16, ordered: false }`,
    )
    .action(async (flags: ApplyFlags) => (await import('./run.js')).runApply(command, flags));
  examples(command, 'rmqtx apply', 'rmqtx apply --config deploy/rmqtx.yaml --dry-run');
}
