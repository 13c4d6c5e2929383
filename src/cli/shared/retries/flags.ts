import type { Command } from 'commander';
import { excludes } from '../flag-rules.js';
import { durationMs, integer } from '../flags.js';

export interface RetryFlags {
  maxTries?: number;
  backoff?: number;
  parked?: true;
  retryParked?: true | string[];
}

/** The flags that consume and relay share. `names` is what picks out one parked thing. */
export function addRetryFlags(command: Command, things: string, names: string, conflicts: string[]): void {
  command
    .optionsGroup('Failures:')
    .option('--max-tries <n>', 'park after this many failures (default: 5)', integer(1, 1_000_000))
    .option('--backoff <duration>', 'the first wait, which doubles up to 5m (default: 1s)', durationMs)
    .option('--parked', `list the parked ${things}, and exit`)
    .option(`--retry-parked [${names}...]`, `give these parked ${things}, or all, a new set of tries`);
  excludes(
    command,
    '--parked',
    ['retry-parked', ...conflicts].map((name) => `--${name}`),
  );
}
