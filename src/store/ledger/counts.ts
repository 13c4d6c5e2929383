import type { Database } from '../../db/database.js';
import { STATES, type State, UNSETTLED } from '../../model/state.js';
import { codes, IS_UNSETTLED } from '../schema.js';

export type StateCounts = Record<State, number>;

/** How many events are in each state, all at one instant. */
export async function countByState(db: Database): Promise<StateCounts> {
  // GROUP BY would sort the whole table. Unsettled events have an index, which leaves four tests a row.
  const counters = STATES.map((state) =>
    UNSETTLED.includes(state)
      ? `(SELECT COUNT(*) FROM rmqtx_events WHERE ${IS_UNSETTLED} AND state = ${codes(state)})`
      : `COUNT(CASE WHEN state = ${codes(state)} THEN 1 END)`,
  );
  const [row = []] = await db.rows<number[]>(`SELECT ${counters.join()} FROM rmqtx_events`);
  return Object.fromEntries(STATES.map((state, index) => [state, row[index] ?? 0])) as StateCounts;
}
