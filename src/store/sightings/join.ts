import type { Param } from '../../db/database.js';
import { COMMITTED, type EventState } from '../../model/state.js';
import { chunks } from '../../util/collections.js';
import { countWhere } from '../ledger/counts.js';
import type { Ledger } from '../ledger/ledger.js';
import { codes } from '../schema.js';

/** The part of the ledger that a report covers. */
export interface Scope {
  readonly topicIds: readonly number[];
  /** A key that changed or arrived since then is judged by all its records, as a broker's clock may be behind. */
  readonly sinceMs: number;
}

/** The events with ids in `(after, through]`, and the sightings of attempts in that range. */
export interface Span {
  readonly after: number;
  readonly through: number;
  readonly delivered: number;
  readonly rolledBack: number;
  /** Every event is a settled commit with one true copy or a rollback with none, and there is no other sighting. */
  readonly plain: boolean;
  /** Some commit may have no copy. */
  readonly short: boolean;
}

export interface KeyCount {
  readonly topicId: number;
  readonly key: string;
  readonly count: number;
}

/** Records with our marker that no commit of their key accounts for. */
export interface Strays {
  readonly topicId: number;
  /** Both are null for all the keys that the ledger lacks. */
  readonly eventId: number | null;
  readonly key: string | null;
  readonly count: number;
  /** Of attempts that the ledger has no trace of, so it has been restored from a backup. */
  readonly unissued: number;
}

const SPAN_EVENTS = 8192;
const PAGE = 4096;
/** Each page of strays sorts them all, so there are few pages. */
const KEY_PAGE = 50_000;
const SETTLED_COMMIT = codes('acknowledged', 'seen');

/** `+ 0` keeps the topic's index out of plans that must walk the ids. */
function inTopics(column: string, { topicIds }: Scope): string {
  return `${column} + 0 IN (${topicIds.join()})`;
}

/** The event changed, or reached the topic, within the scope. Takes `sinceMs` twice. */
export function isRecent(event: string): string {
  return `(${event}.updated_ms >= ? OR EXISTS (SELECT 1 FROM rmqtx_sightings c
    WHERE c.attempt = ${event}.attempt AND c.stored_ms >= ?))`;
}

/** Cuts the ids after `start` into spans. The last one has no end. */
export async function* spansAfter(
  ledger: Ledger,
  scope: Scope,
  start: number,
): AsyncGenerator<{ after: number; through: number; join(): Promise<Span> }> {
  const next = `SELECT id FROM rmqtx_events WHERE id > ? ORDER BY id LIMIT 1 OFFSET ${SPAN_EVENTS - 1}`;
  for (let end = start; end < Number.MAX_SAFE_INTEGER; ) {
    const after = end;
    const through = (await ledger.db.rows<[number]>(next, [after]))[0]?.[0] ?? Number.MAX_SAFE_INTEGER;
    yield { after, through, join: () => joinSpan(ledger, scope, after, through) };
    end = through;
  }
}

/** Joins events with sightings inside the database, and only counts, so that the usual case moves no rows. */
async function joinSpan({ db }: Ledger, scope: Scope, after: number, through: number): Promise<Span> {
  const range: Param[] = [after, through, scope.sinceMs];
  // One statement, so that both counts describe the same instant.
  const [row] = await db.rows<[number, number, number, number, number, number, number]>(
    `SELECT * FROM (
         SELECT COUNT(*) AS events, ${countWhere(`state IN (${SETTLED_COMMIT})`)} AS settled,
           ${countWhere(`state = ${codes('committed')}`)} AS owed, ${countWhere(`state = ${codes('rolled-back')}`)} AS undone
         FROM rmqtx_events WHERE id > ? AND id <= ? AND updated_ms >= ? AND ${inTopics('topic_id', scope)}
       ) decided, (
         SELECT COUNT(*) AS records, COUNT(e.id) AS copies, COUNT(DISTINCT s.attempt) AS attempts
         FROM rmqtx_sightings s LEFT JOIN rmqtx_events e ON e.id = s.attempt AND e.attempt = s.attempt
           AND e.state IN (${SETTLED_COMMIT}) AND e.content_digest = s.content_digest
           AND e.topic_id + 0 = s.topic_id AND e.business_key = s.business_key AND e.updated_ms >= ?
         WHERE s.attempt > ? AND s.attempt <= ? AND ${inTopics('s.topic_id', scope)}
           AND (s.stored_ms >= ? OR e.id IS NOT NULL OR EXISTS (SELECT 1 FROM rmqtx_events k
             WHERE k.topic_id = s.topic_id AND k.business_key = s.business_key AND ${isRecent('k')}))
       ) sighted`,
    [...range, scope.sinceMs, ...range, scope.sinceMs, scope.sinceMs],
  );
  const [events, settled, owed, rolledBack, records, copies, attempts] = row as NonNullable<typeof row>;
  const matched = records === settled && copies === settled && attempts === settled;
  const plain = matched && events === settled + rolledBack;
  return { after, through, delivered: settled, rolledBack, plain, short: !matched || owed > 0 };
}

const STRAYS = `FROM rmqtx_sightings s
  LEFT JOIN rmqtx_events e ON e.topic_id = s.topic_id AND e.business_key = s.business_key
  WHERE s.attempt > ? AND s.attempt <= ? AND (s.stored_ms >= ? OR ${isRecent('e')})`;

/** The ledger is read after the topic was, so a commit that was made meanwhile counts. */
export async function straysIn({ db }: Ledger, scope: Scope, { after, through }: Span): Promise<Strays[]> {
  // Pruning drops an event's history with its payload.
  const isUnissued = `e.id IS NULL OR (e.attempt <> s.attempt
    AND EXISTS (SELECT 1 FROM rmqtx_payloads p WHERE p.event_id = e.id)
    AND NOT EXISTS (SELECT 1 FROM rmqtx_attempts a WHERE a.event_id = e.id AND a.attempt = s.attempt))`;
  const rows = await db.rows<[number, number | null, string | null, number, number]>(
    `SELECT s.topic_id, e.id, e.business_key, COUNT(*), ${countWhere(isUnissued)} ${STRAYS}
     AND (e.id IS NULL OR e.attempt <> s.attempt OR e.state NOT IN (${codes(...COMMITTED)}))
     AND ${inTopics('s.topic_id', scope)} GROUP BY s.topic_id, e.id, e.business_key`,
    [after, through, scope.sinceMs, scope.sinceMs, scope.sinceMs],
  );
  return rows.map(([topicId, eventId, key, count, unissued]) => ({ topicId, eventId, key, count, unissued }));
}

/** The strays of the keys that the ledger lacks, among the attempts in `(after, through]`. */
export function unknownKeysIn(
  ledger: Ledger,
  scope: Scope,
  { after, through }: Pick<Span, 'after' | 'through'>,
): AsyncGenerator<KeyCount[]> {
  const { sinceMs } = scope;
  return byKey(ledger, scope, 's', `${STRAYS} AND e.id IS NULL`, [after, through, sinceMs, sinceMs, sinceMs]);
}

/** Counts the rows of `FROM … WHERE …` by the key in `table`, a page at a time. */
export async function* byKey(
  { db }: Ledger,
  { topicIds }: Scope,
  table: string,
  fromWhere: string,
  params: readonly Param[],
): AsyncGenerator<KeyCount[]> {
  const key = `${table}.business_key`;
  for (const topicId of topicIds) {
    for (let after: string[] | undefined = []; after !== undefined; ) {
      const rows: [string, number][] = await db.rows(
        `SELECT ${key}, COUNT(*) ${fromWhere} AND ${table}.topic_id = ? ${after.length > 0 ? `AND ${key} > ?` : ''}
         GROUP BY ${key} ORDER BY ${key} LIMIT ${KEY_PAGE}`,
        [...params, topicId, ...after],
      );
      for (const page of chunks(rows, PAGE)) yield page.map(([key, count]) => ({ topicId, key, count }));
      after = rows.length < KEY_PAGE ? undefined : rows.slice(-1).map(([last]) => last);
    }
  }
}

export function eventsWithIds({ events }: Ledger, ids: readonly number[]): Promise<EventState[]> {
  return events.select('WHERE id IN (?) ORDER BY id', [ids]);
}

/** The span's events that changed, or reached the topic, within the scope. */
export async function* eventsIn({ events }: Ledger, scope: Scope, span: Span): AsyncGenerator<EventState[]> {
  for (let { after } = span; ; ) {
    const page = await events.select(
      `WHERE id > ? AND id <= ? AND ${inTopics('topic_id', scope)} AND ${isRecent('e')}
       ORDER BY id LIMIT ${PAGE}`,
      [after, span.through, scope.sinceMs, scope.sinceMs],
    );
    const last = page.at(-1);
    if (last === undefined) return;
    yield page;
    after = last.id;
  }
}

export async function anyEventBetween(
  { events }: Ledger,
  topicId: number,
  fromMs: number,
  untilMs: number,
): Promise<boolean> {
  // A commit can leave long after its decision, but never after its claim.
  const rest = 'WHERE topic_id + 0 = ? AND (updated_ms >= ? OR claim_ms >= ?) AND updated_ms < ? LIMIT 1';
  return fromMs < untilMs && (await events.select(rest, [topicId, fromMs, fromMs, untilMs])).length > 0;
}
