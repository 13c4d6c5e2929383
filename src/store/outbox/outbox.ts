import type { Database, Sql } from '../../db/database.js';
import { hasCode, RmqtxError } from '../../model/errors.js';
import { contentDigest } from '../../model/event.js';
import { MAX_BODY_BYTES } from '../../model/validate.js';
import { chunks, groupBy } from '../../util/collections.js';
import { ensureOutboxTables } from './schema.js';
import { type OutboxShape, type OutboxSql, outboxSql } from './shape.js';

export interface OutboxRow {
  readonly id: string;
  readonly bizId: string | null;
  readonly topic: string;
  readonly key: string | null;
  readonly tag: string | null;
  readonly tries: number;
  readonly bodyBytes: number;
  /** Null if there is none, or it is too large to send. */
  readonly body: Buffer | null;
}

export interface RowFailure {
  readonly row: OutboxRow;
  readonly reason: string;
  /** The row's new count. An outage is not its fault, and adds nothing. */
  readonly tries: number;
  /** Until the next try; undefined parks it. */
  readonly waitMs: number | undefined;
}

export interface ParkedRow {
  readonly id: string;
  readonly bizId: string | null;
  readonly tries: number;
  readonly reason: string | null;
}

type Text = string | null;
type Selected = [
  id: Text,
  bizId: Text,
  topic: Text,
  key: Text,
  tag: Text,
  tries: number,
  bytes: number | null,
  body: Buffer | null,
];

/** Larger bodies are read one at a time, so that a batch stays within the second limit. */
const INLINE_BYTES = 8 * 1024;
const BATCH_BYTES = 32 * 1024 * 1024;
const PAGE = 1000;
/** What fits the column. Longer business ids that start alike back off together. */
const LANE_CHARS = 128;

/** Rows of one lane are sent in order. A row without a business id is alone in its lane. */
export function laneOf({ bizId, id }: OutboxRow): string {
  return bizId ?? id;
}

/** The user's table of messages to publish. */
export class Outbox {
  /** Stands for it in the rmqtx_outbox tables, since MySQL can't index two names together. */
  readonly id: number;

  private constructor(
    readonly db: Database,
    readonly name: string,
    private readonly sql: OutboxSql,
    private readonly topic: string | undefined,
  ) {
    this.id = contentDigest({ body: Buffer.from(name) });
  }

  /** Checks the table and its columns, then adds the relay's own tables if they are missing. */
  static async open(db: Database, shape: OutboxShape): Promise<Outbox> {
    const { table = 'message_record' } = shape;
    const outbox = new Outbox(db, table.toLowerCase(), outboxSql(shape, db.dialect.name), shape.topic);
    const { status, waiting, sent, failed } = outbox.sql;
    try {
      await db.rows(outbox.select(`1 = 0 AND ${status} IN (${waiting}, ${sent}, ${failed})`, 1));
    } catch (cause) {
      if (!hasCode(cause, 'DATABASE_ERROR')) throw cause;
      throw new RmqtxError(
        'BAD_INPUT',
        `cannot read ${table} in ${db.location} as an outbox: ${cause.message}`,
        {
          hint: 'it needs id, biz_id, topic, content, status and retry_count; name others with --table and --column biz_id=order_no',
          cause,
        },
      );
    }
    await ensureOutboxTables(db);
    return outbox;
  }

  /**
   * The first rows that may go: those whose business id has no row that is parked or backing off. It always
   * looks from the start, since a row with a lower id can commit later.
   */
  async waiting(count: number, nowMs: number): Promise<OutboxRow[]> {
    const { table, status, waiting, failed, bizId, text } = this.sql;
    const parked = `SELECT p.${bizId} FROM ${table} p WHERE p.${status} = ${failed}`;
    // PostgreSQL rereads a long NOT IN list for each row; the others do that for NOT EXISTS without an index.
    const noneParked =
      this.db.dialect.name === 'postgres'
        ? `NOT EXISTS (${parked} AND p.${bizId} = ${table}.${bizId})`
        : `(${bizId} IS NULL OR ${bizId} NOT IN (${parked} AND p.${bizId} IS NOT NULL))`;
    const lane = this.asName(`SUBSTR(COALESCE(${text.bizId}, ${text.id}), 1, ${LANE_CHARS})`);
    const free = `${status} = ${waiting} AND ${noneParked}
      AND NOT EXISTS (SELECT 1 FROM rmqtx_outbox_backoffs b WHERE b.outbox = ? AND b.lane = ${lane} AND b.due_ms > ?)`;
    const rows: OutboxRow[] = [];
    let total = 0;
    for (const selected of await this.db.rows<Selected>(this.select(free, count), [this.id, nowMs])) {
      const [id, bizId, topic, key, tag, tries, bytes, inline] = selected;
      if (id === null)
        throw new RmqtxError('BAD_INPUT', `a row of ${this.name} has no id`, {
          hint: 'give each row a unique id',
        });
      const bodyBytes = bytes ?? 0;
      const body = bodyBytes > INLINE_BYTES && bodyBytes <= MAX_BODY_BYTES ? await this.bodyOf(id) : inline;
      rows.push({
        id,
        bizId,
        topic: this.topic ?? topic ?? '',
        key,
        tag,
        tries: Number(tries),
        bodyBytes,
        body,
      });
      total += body?.length ?? 0;
      if (total > BATCH_BYTES) break;
    }
    return rows;
  }

  /** Returns how many rows it marked. */
  async markSent(tx: Sql, rows: readonly OutboxRow[]): Promise<number> {
    if (rows.length === 0) return 0;
    const { table, status, sent, id } = this.sql;
    return tx.run(`UPDATE ${table} SET ${status} = ${sent} WHERE ${id} IN (?)`, [rows.map((row) => row.id)]);
  }

  async markFailed(tx: Sql, failures: readonly RowFailure[]): Promise<void> {
    const { table, status, waiting, failed, retryCount, id } = this.sql;
    const nowMs = await tx.nowMs();
    await tx.run('DELETE FROM rmqtx_outbox_backoffs WHERE outbox = ? AND due_ms <= ?', [this.id, nowMs]);
    if (failures.length === 0) return;
    const idsOf = (some: readonly RowFailure[]): string[] => some.map(({ row }) => row.id);
    const counted = failures.filter(({ row, tries }) => tries !== row.tries);
    const changeFor = ({ tries, waitMs }: RowFailure): string =>
      `${retryCount} = ${tries}${waitMs === undefined ? `, ${status} = ${failed}` : ''}`;
    for (const [change, some] of groupBy(counted, changeFor)) {
      await tx.run(`UPDATE ${table} SET ${change} WHERE ${id} IN (?) AND ${status} = ${waiting}`, [
        idsOf(some),
      ]);
    }
    const shared = { outbox: this.id };
    const backoffs = failures.flatMap(({ row, waitMs }) =>
      waitMs === undefined ? [] : [[...laneOf(row)].slice(0, LANE_CHARS).join(''), nowMs + waitMs],
    );
    if (backoffs.length > 0) {
      const columns = ['lane', 'due_ms'];
      await tx.insert({
        table: 'rmqtx_outbox_backoffs',
        shared,
        columns,
        values: backoffs,
        skipExisting: true,
      });
    }
    const parked = failures.filter(({ waitMs }) => waitMs === undefined);
    if (parked.length === 0) return;
    await this.forget(tx, idsOf(parked));
    const values = parked.flatMap(({ row, reason }) => [row.id, reason]);
    await tx.insert({ table: 'rmqtx_outbox_reasons', shared, columns: ['row_id', 'reason'], values });
  }

  async isBackingOff(nowMs: number): Promise<boolean> {
    const query = 'SELECT 1 FROM rmqtx_outbox_backoffs WHERE outbox = ? AND due_ms > ? LIMIT 1';
    return (await this.db.rows(query, [this.id, nowMs])).length > 0;
  }

  async count(state: 'waiting' | 'failed'): Promise<number> {
    const { table, status } = this.sql;
    const [[count] = [0]] = await this.db.rows<[number]>(
      `SELECT COUNT(*) FROM ${table} WHERE ${status} = ${this.sql[state]}`,
    );
    return count;
  }

  async *parked(): AsyncGenerator<ParkedRow[]> {
    const { table, status, failed, retryCount, id, text } = this.sql;
    const reason = `SELECT reason FROM rmqtx_outbox_reasons f WHERE f.outbox = `;
    const pieces = [
      `SELECT m.row_id, m.biz_id, m.tries, (${reason}`,
      ` AND f.row_id = ${this.asName('m.row_id')}) FROM (SELECT ${id} AS place, ${text.id} AS row_id, ${text.bizId} AS biz_id, ${retryCount} AS tries
        FROM ${table} WHERE ${status} = ${failed}) m ORDER BY m.place`,
    ];
    for await (const rows of this.db.stream({ pieces, names: ['outbox'] }, [this.id])) {
      yield rows.map(([id, bizId = null, tries, reason = null]) => ({
        id: id as string,
        bizId,
        tries: Number(tries),
        reason,
      }));
    }
  }

  /** Gives parked rows, or all of them, a fresh set of tries. Returns how many there were. */
  retryParked(ids?: readonly string[]): Promise<number> {
    const { table, status, waiting, failed, retryCount, text } = this.sql;
    const update = `UPDATE ${table} SET ${status} = ${waiting}, ${retryCount} = 0 WHERE ${status} = ${failed}`;
    return this.db.transaction(async (tx) => {
      if (ids === undefined) {
        await tx.run('DELETE FROM rmqtx_outbox_reasons WHERE outbox = ?', [this.id]);
        return tx.run(update);
      }
      let count = 0;
      for (const some of chunks(ids, PAGE)) {
        await this.forget(tx, some);
        // As text, since a database would read `7x` as 7 or refuse it.
        count += await tx.run(`${update} AND ${text.id} IN (?)`, [some]);
      }
      return count;
    });
  }

  /** MySQL keeps our names as bytes, and uses their index only to compare them with bytes. */
  private asName(text: string): string {
    return this.db.dialect.name === 'mysql' ? `CAST(${text} AS BINARY)` : text;
  }

  private forget(tx: Sql, ids: readonly string[]): Promise<number> {
    return tx.run('DELETE FROM rmqtx_outbox_reasons WHERE outbox = ? AND row_id IN (?)', [this.id, ids]);
  }

  private select(condition: string, count: number): string {
    const { table, text, retryCount, body, bodyBytes, order } = this.sql;
    return `SELECT ${text.id} AS rmqtx_id, ${text.bizId} AS rmqtx_biz_id, ${text.topic} AS rmqtx_topic, ${text.key} AS rmqtx_key,
      ${text.tag} AS rmqtx_tag, COALESCE(${retryCount}, 0), ${bodyBytes}, CASE WHEN ${bodyBytes} <= ${INLINE_BYTES} THEN ${body} END
      FROM ${table} WHERE ${condition} ORDER BY ${order} LIMIT ${count}`;
  }

  private async bodyOf(rowId: string): Promise<Buffer | null> {
    const { table, body, id } = this.sql;
    const [row] = await this.db.rows<[Buffer | null]>(`SELECT ${body} FROM ${table} WHERE ${id} IN (?)`, [
      [rowId],
    ]);
    return row?.[0] ?? null;
  }
}
