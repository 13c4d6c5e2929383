import { type Command, InvalidArgumentError, Option } from 'commander';
import { durationMs } from '../../shared/flags.js';
import type { DaemonFlags } from '../flags.js';

export interface StandInFlags extends DaemonFlags {
  checkSql?: string;
  group?: string;
  topic?: string;
  keyFrom?: string;
  minAge?: number;
  /** The age for a rollback, if there is one. */
  onMissing?: number | 'unknown';
  onOtherContent?: 'unknown' | 'rollback';
  lookBack?: number;
  alongside?: boolean;
  dryRun?: boolean;
}

export const HEADING = 'Standing in for a service that is down, with no ledger:';

function missingRule(text: string): number | 'unknown' {
  if (text === 'unknown') return text;
  if (text.startsWith('rollback-after:')) return durationMs(text.slice(text.indexOf(':') + 1));
  throw new InvalidArgumentError('Write unknown, or an age such as rollback-after:5m.');
}

export function addStandInOptions(command: Command): void {
  command
    .optionsGroup(HEADING)
    .option('--check-sql <query>', 'on --db: given :key, returns the key, and optionally commit or rollback')
    .option('--group <group>', "the service's producer group")
    .option('--topic <topic>', 'the topic whose halves the query decides')
    .option('--key-from <place>', 'keys (default), property:NAME, json:/pointer or regex:PATTERN')
    .option('--min-age <duration>', 'leave younger halves alone (default: 60s)', durationMs)
    .option('--on-missing <rule>', 'with no row: unknown (default), or rollback-after:5m', missingRule)
    .addOption(
      new Option(
        '--on-other-content <answer>',
        'when the key is on the topic with another tag or body (default: unknown)',
      ).choices(['unknown', 'rollback']),
    )
    .option('--look-back <duration>', 'seek copies only this long before a half (default: all)', durationMs)
    .option('--alongside', "answer even while the service's producers are online; risks duplicates")
    .option('--dry-run', 'show the answers for the pending halves, without joining the group');
}

/** Whether any of those options was given. */
export function wantsStandIn(command: Command): boolean {
  return command.options.some(
    (option) =>
      option.helpGroupHeading === HEADING && command.getOptionValue(option.attributeName()) !== undefined,
  );
}
