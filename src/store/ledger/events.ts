import type { Database, Hint, Param, Sql } from '../../db/database.js';
import {
  type BusinessEvent,
  type EventKey,
  isTraced,
  type Payload,
  propertiesDigest,
} from '../../model/event.js';
import { actionForSend, type SendAction } from '../../model/send-rule.js';
import { type EventState, STATES, type State, UNSETTLED } from '../../model/state.js';
import { chunks, groupBy } from '../../util/collections.js';
import { codes, IS_UNSETTLED } from '../schema.js';
import type { Catalog } from './catalog.js';

const COLUMNS = `e.id, e.topic_id, e.business_key, e.attempt, e.state, e.content_digest, e.properties_digest,
  e.queue_ref, e.started_ms, e.deadline_ms, e.updated_ms, e.claim_ms, e.by_library`;
type Row = [
  number,
  number,
  string,
  number,
  number,
  number,
  number,
  number | null,
  ...Times,
  byLibrary: number,
];
type Times = [startedMs: number, deadlineMs: number, changedMs: number, claimMs: number];

const PAGE = 5000;

export interface PastAttempt {
  readonly eventId: number;
  readonly attempt: number;
  readonly startedMs: number;
  readonly endedMs: number;
  /** `abandon` by its sender, `fence` after its deadline, or `supersede` by a newer attempt. */
  readonly reason: string;
}

export interface Digested {
  readonly event: BusinessEvent;
  readonly contentDigest: number;
  readonly propertiesDigest: number;
}

export interface Backlog {
  readonly count: number;
  readonly oldestStartedMs: number | undefined;
}

/** Reads events. Every change goes through the writer. */
export class Events {
  constructor(
    private readonly db: Database,
    private readonly catalog: Catalog,
  ) {}

  /** The events that match the rest of a query over `rmqtx_events e`. */
  async select(
    rest: string,
    params: readonly Param[],
    sql: Sql = this.db,
    hint?: Hint,
  ): Promise<EventState[]> {
    const { catalog } = this;
    const rows = await sql.rows<Row>(`SELECT ${COLUMNS} FROM rmqtx_events e ${rest}`, params, hint);
    const isNew = (row: Row): boolean =>
      catalog.topicName(row[1]) === undefined ||
      (row[7] !== null && catalog.queueByRef(row[7]) === undefined);
    if (rows.some(isNew)) await catalog.refresh(sql);
    return rows.map((row) => {
      const queue = row[7] === null ? undefined : catalog.queueByRef(row[7]);
      return {
        id: row[0],
        topic: catalog.topicName(row[1]) as string,
        key: row[2],
        attempt: row[3],
        state: STATES[row[4]] as State,
        contentDigest: row[5],
        propertiesDigest: row[6],
        queue: queue?.retired ? undefined : queue,
        onRetiredQueue: queue?.retired === true,
        startedMs: row[8],
        deadlineMs: row[9],
        changedMs: row[10],
        claimMs: row[11],
        byLibrary: row[12] === 1,
      };
    });
  }

  /** The row of each key, in the order asked. */
  async find(keys: readonly EventKey[], sql: Sql = this.db, lock = ''): Promise<(EventState | undefined)[]> {
    const found = new Map<string, Map<string, EventState>>();
    for (const [topic, group] of groupBy(keys, (each) => each.topic)) {
      if (this.catalog.topicId(topic) === undefined) await this.catalog.refresh(sql);
      const topicId = this.catalog.topicId(topic);
      if (topicId === undefined) continue;
      const byKey = new Map<string, EventState>();
      for (const page of chunks(group, PAGE)) {
        const params = [topicId, page.map(({ key }) => key)];
        const events = await this.select(
          `WHERE topic_id = ? AND business_key IN (?) ${lock}`,
          params,
          sql,
          'key-lookup',
        );
        for (const event of events) byKey.set(event.key, event);
      }
      found.set(topic, byKey);
    }
    return keys.map(({ topic, key }) => found.get(topic)?.get(key));
  }

  /** What sending each event means, given the rows that `find` returned for them. */
  async actionsFor(
    sends: readonly Digested[],
    rows: readonly (EventState | undefined)[],
    sql: Sql = this.db,
  ): Promise<(SendAction | undefined)[]> {
    // Format 1 took tracing into the digest, so where only that digest differs, the stored properties decide.
    const doubtful = rows.flatMap((row, index) => {
      const send = sends[index] as Digested;
      return row?.contentDigest === send.contentDigest && row.propertiesDigest !== send.propertiesDigest
        ? row.id
        : [];
    });
    const query = 'SELECT event_id, properties FROM rmqtx_payloads WHERE event_id IN (?)';
    const stored = new Map(
      doubtful.length === 0 ? [] : await sql.rows<[number, string | null]>(query, [doubtful]),
    );
    return sends.map((send, index) => {
      const row = rows[index];
      if (row === undefined || row.propertiesDigest === send.propertiesDigest)
        return row && actionForSend(row, send);
      // Once they are pruned, a sender that traces now is taken to have traced then.
      const same = stored.has(row.id)
        ? propertiesDigest({ properties: JSON.parse(stored.get(row.id) ?? '{}') }) === send.propertiesDigest
        : isTraced(send.event);
      return actionForSend(same ? { ...row, propertiesDigest: send.propertiesDigest } : row, send);
    });
  }

  async isEmpty(): Promise<boolean> {
    return (await this.db.rows('SELECT 1 FROM rmqtx_events LIMIT 1')).length === 0;
  }

  async any(topic: string): Promise<boolean> {
    await this.catalog.refresh();
    const topicId = this.catalog.topicId(topic);
    if (topicId === undefined) return false;
    return (
      (await this.db.rows('SELECT 1 FROM rmqtx_events WHERE topic_id = ? LIMIT 1', [topicId])).length > 0
    );
  }

  /** Unsettled events in those states, a page at a time. */
  async *unsettled(states: readonly State[]): AsyncGenerator<EventState[]> {
    const rest = `WHERE ${IS_UNSETTLED} AND state IN (${codes(...states)}) AND id > ? ORDER BY id LIMIT ${PAGE}`;
    for (let after = 0; ; ) {
      const page = await this.select(rest, [after]);
      const last = page.at(-1);
      if (last === undefined) return;
      yield page;
      after = last.id;
    }
  }

  /** How many events wait in each unsettled state. */
  async backlog(): Promise<Map<State, Backlog>> {
    const rows = await this.db.rows<[number, number, number]>(
      `SELECT state, COUNT(*), MIN(started_ms) FROM rmqtx_events WHERE ${IS_UNSETTLED} GROUP BY state`,
    );
    return new Map(
      UNSETTLED.map((state) => {
        const row = rows.find(([code]) => STATES[code] === state);
        return [state, { count: row?.[1] ?? 0, oldestStartedMs: row?.[2] }];
      }),
    );
  }

  async history(eventIds: readonly number[]): Promise<PastAttempt[]> {
    if (eventIds.length === 0) return [];
    const rows = await this.db.rows<[number, number, number, number, string]>(
      `SELECT event_id, attempt, started_ms, ended_ms, reason FROM rmqtx_attempts
       WHERE event_id IN (?) ORDER BY started_ms`,
      [eventIds],
    );
    return rows.map(([eventId, attempt, startedMs, endedMs, reason]) => ({
      eventId,
      attempt,
      startedMs,
      endedMs,
      reason,
    }));
  }

  /** The events in order, with their payloads, about `maxBytes` of bodies at a time. A pruned event has none. */
  async *withPayloads(
    events: readonly EventState[],
    maxBytes: number,
  ): AsyncGenerator<[EventState, Payload | undefined][]> {
    const sql = 'SELECT event_id, LENGTH(body) FROM rmqtx_payloads WHERE event_id IN (?)';
    const ids = events.map(({ id }) => id);
    const sizes = new Map(ids.length === 0 ? [] : await this.db.rows<[number, number]>(sql, [ids]));
    for (let from = 0, to = 0; from < ids.length; from = to) {
      for (let bytes = 0; to < ids.length && bytes < maxBytes; to++)
        bytes += sizes.get(ids[to] as number) ?? 0;
      const payloads = await this.payloads(ids.slice(from, to));
      yield events.slice(from, to).map((event) => [event, payloads.get(event.id)]);
    }
  }

  async payloads(eventIds: readonly number[]): Promise<Map<number, Payload>> {
    if (eventIds.length === 0) return new Map();
    const rows = await this.db.rows<[number, Buffer, string | null, string | null]>(
      'SELECT event_id, body, tag, properties FROM rmqtx_payloads WHERE event_id IN (?)',
      [eventIds],
    );
    return new Map(
      rows.map(([id, body, tag, properties]) => [
        id,
        { body, tag: tag ?? undefined, properties: properties === null ? undefined : JSON.parse(properties) },
      ]),
    );
  }
}
