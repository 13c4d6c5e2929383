import type { Command } from 'commander';
import { type KeyFrom, parseKeyFrom } from '../../../inspect/key-from.js';
import type { Policy } from '../../../jobs/check/stand-in/service.js';
import { validateGroup, validateTopic } from '../../../model/validate.js';
import { refuseUsage } from '../../shared/failure.js';
import { sqlText } from '../../shared/flags.js';
import { settingsOf } from '../../shared/settings.js';
import { requireTimeouts } from '../lifetime.js';
import { HEADING, type StandInFlags } from './options.js';

export interface StandInRequest {
  readonly db: string;
  readonly sql: string;
  readonly topic: string;
  readonly group: string;
  readonly keyFrom: KeyFrom;
  readonly policy: Policy;
}

const DEFAULT_MIN_AGE_MS = 60_000;
const SHARED_WITH_DAEMON = ['untilSettled', 'timeout', 'maxConcurrent', 'maxQueued', 'logFormat'];

function required(flag: string, value: string | undefined): string {
  if (value) return value;
  refuseUsage(
    `standing in for a service needs ${flag}`,
    'give all of --group, --topic, --db and --check-sql; see: rmqtx check-daemon --help',
  );
}

/** Refuses what can be refused before anything is opened. */
export function requestOf(command: Command, flags: StandInFlags): StandInRequest {
  const sql = sqlText('--check-sql', required('--check-sql', flags.checkSql));
  const topic = required('--topic', flags.topic);
  const group = required('--group', flags.group);
  const db = required('--db', settingsOf(command).db);
  validateTopic(topic);
  validateGroup(group);
  for (const option of command.options) {
    const name = option.attributeName();
    if (option.helpGroupHeading === HEADING || SHARED_WITH_DAEMON.includes(name)) continue;
    if (command.getOptionValueSource(name) === 'cli') {
      refuseUsage(`${option.long} works on a ledger, and --check-sql uses none`, `leave ${option.long} out`);
    }
  }
  requireTimeouts(flags.timeout);
  const policy = {
    minAgeMs: flags.minAge ?? DEFAULT_MIN_AGE_MS,
    rollbackAfterMs: flags.onMissing === 'unknown' ? undefined : flags.onMissing,
    lookBackMs: flags.lookBack,
    retireOtherContent: flags.onOtherContent === 'rollback',
  };
  return { db, sql, topic, group, keyFrom: parseKeyFrom(flags.keyFrom ?? 'keys'), policy };
}
