import type { TextRow } from '../../../db/database.js';
import type { RmqtxError } from '../../../model/errors.js';
import type { Decision } from '../../../model/script.js';

/** `wait` and `stuck` are both unknown to the broker. Time can end a wait; only the user can help the other. */
const OUTCOMES = {
  'other-topic': 'stuck',
  'too-young': 'wait',
  'no-key': 'stuck',
  'several-keys': 'stuck',
  'database-down': 'wait',
  'query-failed': 'stuck',
  'no-row': 'stuck',
  'no-row-yet': 'wait',
  'no-row-in-time': 'rollback',
  'several-rows': 'stuck',
  'other-key': 'stuck',
  undecided: 'stuck',
  'rolled-back': 'rollback',
  'already-delivered': 'rollback',
  'other-content': 'stuck',
  'topic-unreadable': 'wait',
  'topic-expired': 'stuck',
  claimed: 'wait',
  'service-online': 'wait',
  committed: 'commit',
} as const;

export type Reason = keyof typeof OUTCOMES;

export interface Ruling {
  readonly reason: Reason;
  /** The business key; all the candidates, joined by spaces, until the table has picked one. */
  readonly key: string;
  readonly error?: RmqtxError;
}

export function answerFor(reason: Reason): Decision | 'unknown' {
  const outcome = OUTCOMES[reason];
  return outcome === 'wait' || outcome === 'stuck' ? 'unknown' : outcome;
}

export function isStuck(reason: Reason): boolean {
  return OUTCOMES[reason] === 'stuck';
}

/** What the rows of the user's query say about a key. */
export function reasonForRows(key: string, rows: readonly TextRow[]): Reason {
  const [row, another] = rows;
  if (row === undefined) return 'no-row';
  if (another !== undefined) return 'several-rows';
  // A database may match loosely: by case, by trailing spaces, or as floating-point numbers.
  if (row[0] !== key) return 'other-key';
  const decision = row.length === 1 ? 'commit' : row[1]?.toLowerCase();
  if (decision === 'commit') return 'committed';
  return decision === 'rollback' ? 'rolled-back' : 'undecided';
}

/** A message may carry several keys, such as an order's and a customer's. The one with a row is its own. */
export function rulingAmong(candidates: readonly Ruling[]): Ruling {
  const key = candidates.map((each) => each.key).join(' ');
  const known = candidates.filter(({ reason }) => reason !== 'no-row');
  const failed = known.find(({ error }) => error !== undefined);
  if (failed !== undefined) return failed;
  if (known.length > 1) return { key, reason: 'several-keys' };
  return known[0] ?? { key, reason: candidates.length === 0 ? 'no-key' : 'no-row' };
}
