import type { Ledger } from '../ledger/ledger.js';
import { codes } from '../schema.js';
import { byKey, isRecent, type KeyCount, type Scope } from './join.js';

/** Other producers' records that have one of our keys. There may be millions, so none of this loads them all. */
const WITH_EVENTS = `FROM rmqtx_foreign f
  JOIN rmqtx_events e ON e.topic_id = f.topic_id AND e.business_key = f.business_key
  LEFT JOIN rmqtx_payloads p ON p.event_id = e.id
  WHERE (f.stored_ms >= ? OR ${isRecent('e')})`;

/** It delivers what this ledger rolled back. Under another tag it is another event of the same order. */
const CONTRADICTS = `e.state = ${codes('rolled-back')}
  AND (f.tag IS NULL OR p.event_id IS NULL OR f.tag = COALESCE(p.tag, ''))`;

/** The least and greatest id of the rolled-back events that are on the topic all the same. */
export async function contradictedIds({ db }: Ledger, scope: Scope): Promise<[number, number] | undefined> {
  const { sinceMs, topicIds } = scope;
  const [row] = await db.rows<[number | null, number]>(
    `SELECT MIN(e.id), MAX(e.id) ${WITH_EVENTS} AND f.topic_id IN (${topicIds.join()}) AND ${CONTRADICTS}`,
    [sinceMs, sinceMs, sinceMs],
  );
  return row === undefined || row[0] === null ? undefined : [row[0], row[1]];
}

/** How many records contradict each of these events, by its id. */
export async function contradictions({ db }: Ledger, ids: readonly number[]): Promise<Map<number, number>> {
  if (ids.length === 0) return new Map();
  const sql = `SELECT e.id, COUNT(*) ${WITH_EVENTS} AND e.id IN (?) AND ${CONTRADICTS} GROUP BY e.id`;
  return new Map(await db.rows<[number, number]>(sql, [0, 0, 0, ids]));
}

/** The records that contradict nothing, by key, a page at a time. */
export function foreignUsesOfKeys(ledger: Ledger, scope: Scope): AsyncGenerator<KeyCount[]> {
  const { sinceMs } = scope;
  return byKey(ledger, scope, 'f', `${WITH_EVENTS} AND NOT (${CONTRADICTS})`, [sinceMs, sinceMs, sinceMs]);
}

export async function* keysRolledBackSince(
  { db, catalog }: Ledger,
  topic: string,
  sinceMs: number,
): AsyncGenerator<string[]> {
  const sql = `SELECT id, business_key FROM rmqtx_events
    WHERE id > ? AND topic_id + 0 = ? AND state = ${codes('rolled-back')} AND updated_ms >= ? ORDER BY id LIMIT 4096`;
  for (let after: number | undefined = 0; after !== undefined; ) {
    const rows: [number, string][] = await db.rows(sql, [after, catalog.topicId(topic) as number, sinceMs]);
    yield rows.map(([, key]) => key);
    after = rows.at(-1)?.[0];
  }
}
