import type { Advice, CheckMonitor } from '../../jobs/check/monitoring.js';
import type { Decision } from '../../model/script.js';
import type { Log } from '../../monitor/log.js';

export interface DaemonFlags {
  untilSettled?: boolean;
  timeout?: number;
  maxConcurrent?: number;
  maxQueued?: number;
  alertTest?: boolean;

  onUnknown: Decision | 'hold';
  checkExec?: string;
  checkExecTimeout?: number;
  checkExecConcurrency?: number;
  checkRollbackAfter?: number;

  checkSql?: string;
  group?: string;
  topic?: string;
  tag?: string;
  keyFrom?: string;
  minAge?: number;
  /** The age for a rollback, if there is one. */
  onMissing?: number | 'unknown';
  onOtherContent?: 'unknown' | 'rollback';
  lookBack?: number;
  alongside?: boolean;
  dryRun?: boolean;
}

/** Counts of what a run left undone; null where it couldn't tell. */
type Left = Record<string, number | null>;

/** The daemon with a ledger, or the stand-in. */
export interface Mode {
  readonly database: 'ledger' | 'database';
  readonly advice?: Advice;
  /** How long a command of the user's can delay a stop. */
  readonly commandMs?: number;
  /** Filled in by `serve`. */
  readonly left: Left;
  serve(run: { monitor: CheckMonitor; signal: AbortSignal }, log: Log): Promise<void>;
}
