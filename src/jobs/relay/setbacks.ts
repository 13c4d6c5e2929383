import { hasCode, type RmqtxError } from '../../model/errors.js';
import type { OutboxRow, RowFailure } from '../../store/outbox/outbox.js';
import { backoffAfter, type RetryOptions } from '../../util/backoff.js';

export interface Unsent {
  readonly row: OutboxRow;
  readonly kind: 'busy' | 'refused' | 'uncertain';
  readonly error: RmqtxError;
}

const BUSY_WAIT_MS = 200;
const OUTAGE_WAIT_MS = { min: 1000, max: 15_000 };

/** Whether the broker, and not the row, is at fault: it is down, silent or can't write. */
export function isBrokerAway({ kind, error }: Omit<Unsent, 'row'>): boolean {
  return kind === 'uncertain' || (kind === 'refused' && hasCode(error, 'BROKER_UNREACHABLE', 'BROKER_ERROR'));
}

/** What becomes of a row that wasn't sent. An outage uses up no tries, or it would park the whole table. */
export function failureFor(unsent: Unsent, retry: RetryOptions, outageMs: number): RowFailure {
  const { row, kind, error } = unsent;
  const reason = error.message.replaceAll('\0', ' ');
  if (kind === 'busy') return { row, reason, tries: row.tries, waitMs: BUSY_WAIT_MS };
  if (isBrokerAway(unsent)) {
    // Growing waits keep a long outage's rows from crowding out those of other brokers.
    const waitMs = Math.round(Math.min(OUTAGE_WAIT_MS.max, Math.max(OUTAGE_WAIT_MS.min, outageMs / 4)));
    return { row, reason, tries: row.tries, waitMs };
  }
  const tries = row.tries + 1;
  // No later try would make a bad row good.
  return { row, reason, tries, waitMs: hasCode(error, 'BAD_INPUT') ? undefined : backoffAfter(tries, retry) };
}
