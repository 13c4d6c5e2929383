import type { Command } from 'commander';
import { durationMs, examples } from '../shared/flags.js';
import type { StatusFlags } from './run.js';

export function define(command: Command): void {
  command
    .description(
      "Count the ledger's events by state, and show the oldest unsettled one and the live checkers. " +
        'With the broker down it still shows the ledger, and exits 5.',
    )
    .option('--watch', 'keep showing it, with rates, until Ctrl-C')
    .option('--interval <duration>', 'with --watch: time between readings (default: 1s)', durationMs)
    .action(async (flags: StatusFlags) => {
      await (await import('./run.js')).runStatus(command, flags);
    });
  examples(command, 'rmqtx status', 'rmqtx status --watch', 'rmqtx status --watch -o jsonl --interval 10s');
}
