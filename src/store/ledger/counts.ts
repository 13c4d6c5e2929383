import type { Database } from '../../db/database.js';
import { type EventState, STATES, type State, UNSETTLED } from '../../model/state.js';
import { codes, IS_UNSETTLED } from '../schema.js';
import type { Ledger } from './ledger.js';

export type StateCounts = Record<State, number>;

export interface LedgerCounts {
  readonly counts: StateCounts;
  /** The abandoned events that a report calls `unsent`, and that the user hasn't accepted. */
  readonly unsent: number;
}

const IS_UNSENT = `state = ${codes('abandoned')} AND by_library = 0 AND NOT EXISTS (SELECT 1 FROM rmqtx_accepted a
  WHERE a.topic_id = e.topic_id AND a.business_key = e.business_key)`;

/** `reconcile` stores what it reads as sightings. Writing each event's row too would double its work. */
const IS_SIGHTED = `state = ${codes('acknowledged')}
  AND EXISTS (SELECT 1 FROM rmqtx_sightings s WHERE s.attempt = e.attempt)`;

/** How many events are in each state, all at one instant. */
export async function countByState(db: Database): Promise<LedgerCounts> {
  // GROUP BY would sort the whole table. Unsettled events have an index, which leaves few tests a row.
  const counters = STATES.map((state) =>
    UNSETTLED.includes(state)
      ? `(SELECT COUNT(*) FROM rmqtx_events WHERE ${IS_UNSETTLED} AND state = ${codes(state)})`
      : countWhere(`state = ${codes(state)}`),
  );
  const [[unsent = 0, sighted = 0, ...row] = []] = await db.rows<number[]>(
    `SELECT ${countWhere(IS_UNSENT)}, ${countWhere(IS_SIGHTED)}, ${counters.join()} FROM rmqtx_events e`,
  );
  const counts = Object.fromEntries(STATES.map((state, index) => [state, row[index] ?? 0])) as StateCounts;
  counts.acknowledged -= sighted;
  counts.seen += sighted;
  return { counts, unsent };
}

/** Only the unsettled states have an index, so `unsent` events are sought only if there are any. */
export async function oldestUnsettled(
  { events }: Ledger,
  anyUnsent: boolean,
): Promise<EventState | undefined> {
  const condition = anyUnsent ? `${IS_UNSETTLED} OR (${IS_UNSENT})` : IS_UNSETTLED;
  return (await events.select(`WHERE ${condition} ORDER BY started_ms, id LIMIT 1`, []))[0];
}

export function countWhere(condition: string): string {
  return `COUNT(CASE WHEN ${condition} THEN 1 END)`;
}
