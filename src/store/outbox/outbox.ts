import { hexIn, readable } from '../../db/cells.js';
import type { Database, Sql } from '../../db/database.js';
import { hasCode, quote, RmqtxError } from '../../model/errors.js';
import { contentDigest } from '../../model/event.js';
import { MAX_BODY_BYTES } from '../../model/validate.js';
import { chunks, groupBy } from '../../util/collections.js';
import { exists } from '../schema-steps.js';
import { ensureOutboxTables } from './schema.js';
import { canRollBack, type OutboxShape, type OutboxSql, outboxSql } from './shape.js';

export interface OutboxRow {
  /** The id as SQL gives it, by which the row is found again. It differs from `id` only for bytes. */
  readonly ref: string;
  readonly id: string;
  readonly bizId: string | null;
  /** The business id, or else the id, as SQL gives it. */
  readonly orderRef: string;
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
const ORDER_KEY_CHARS = 128;
const MAX_STATUSES = 20;
const UNDO = Symbol('undo');

/** Rows with one order key are sent in order. A row without a business id keeps no order with others. */
export function orderKeyOf({ bizId, id }: OutboxRow): string {
  return bizId ?? id;
}

/** Every `ref` that could read as this id. */
function refsFor(id: string): string[] {
  return [id, `\\x${id.replaceAll('-', '').toLowerCase()}`, `\\x${Buffer.from(id).toString('hex')}`];
}

function idOfName(name: string): number {
  return contentDigest({ body: Buffer.from(name) });
}

/** The user's table of messages to publish. */
export class Outbox {
  readonly name: string;
  /** Stands for it in the rmqtx_outbox tables, since MySQL can't index two names together. */
  readonly id: number;

  private constructor(
    readonly db: Database,
    private readonly sql: OutboxSql,
    private readonly shape: OutboxShape,
  ) {
    this.name = sql.name;
    this.id = idOfName(sql.name);
  }

  /** Checks the table and its columns. It changes nothing. */
  static async open(db: Database, shape: OutboxShape): Promise<Outbox> {
    try {
      const outbox = new Outbox(db, await outboxSql(db, shape), shape);
      const { status, waiting, sent, parked = sent } = outbox.sql;
      await db.rows(outbox.select(`1 = 0 AND ${status} IN (${waiting}, ${sent}, ${parked})`, 1));
      return outbox;
    } catch (cause) {
      if (!hasCode(cause, 'DATABASE_ERROR')) throw cause;
      const table = shape.table ?? 'message_record';
      throw new RmqtxError(
        'BAD_INPUT',
        `cannot read ${table} in ${db.location} as an outbox: ${cause.message}`,
        {
          hint: 'it needs id, biz_id, topic, content, status and retry_count; name others with --table, --column biz_id=order_no and --statuses',
          cause,
        },
      );
    }
  }

  /** Adds or upgrades the relay's own tables, which everything but `parked` needs. */
  async ensureTables(): Promise<void> {
    await ensureOutboxTables(this.db);
    // Format 1 went by the name as it was typed.
    const typed = idOfName(this.shape.table?.toLowerCase() ?? this.name);
    if (typed === this.id) return;
    for (const table of ['rmqtx_outbox_routes', 'rmqtx_outbox_reasons']) {
      if ((await this.db.rows(`SELECT 1 FROM ${table} WHERE outbox = ? LIMIT 1`, [this.id])).length > 0)
        continue;
      await this.db.run(`UPDATE ${table} SET outbox = ? WHERE outbox = ?`, [this.id, typed]);
    }
  }

  /**
   * The first rows that may go: those whose business id has no row that is parked, backing off or in an unknown
   * status. It always looks from the start, since a row with a lower id can commit later.
   */
  async waiting(count: number, nowMs: number): Promise<OutboxRow[]> {
    const { table, status, waiting, parked, bizId, text, others } = this.sql;
    const notHeldBy = (condition: string): string => {
      const holders = `SELECT p.${bizId} FROM ${table} p WHERE ${condition}`;
      // PostgreSQL rereads a long NOT IN list for each row; the others do that for NOT EXISTS without an index.
      return this.db.dialect.name === 'postgres'
        ? `NOT EXISTS (${holders} AND p.${bizId} = ${table}.${bizId})`
        : `(${bizId} IS NULL OR ${bizId} NOT IN (${holders} AND p.${bizId} IS NOT NULL))`;
    };
    const orderKey = this.asName(`SUBSTR(COALESCE(${text('biz_id')}, ${text('id')}), 1, ${ORDER_KEY_CHARS})`);
    const conditions = [
      `${status} = ${waiting}`,
      ...others(`p.${status}`).map(notHeldBy),
      ...(parked === undefined ? [`NOT (${this.isParked()})`, notHeldBy(this.isParked('p'))] : []),
      `NOT EXISTS (SELECT 1 FROM rmqtx_outbox_backoffs b WHERE b.outbox = ? AND b.order_key = ${orderKey} AND b.due_ms > ?)`,
    ];
    const rows: OutboxRow[] = [];
    let total = 0;
    for (const selected of await this.db.rows<Selected>(this.select(conditions.join(' AND '), count), [
      this.id,
      nowMs,
    ])) {
      const [ref, bizRef, topic, key, tag, tries, bytes, inline] = selected;
      if (ref === null) {
        throw new RmqtxError('BAD_INPUT', `a row of ${this.name} has no id`, {
          hint: 'give each row a unique id',
        });
      }
      const bodyBytes = bytes ?? 0;
      const body = bodyBytes > INLINE_BYTES && bodyBytes <= MAX_BODY_BYTES ? await this.bodyOf(ref) : inline;
      rows.push({
        ref,
        id: readable(ref),
        bizId: bizRef && readable(bizRef),
        orderRef: bizRef ?? ref,
        topic: this.shape.topic ?? readable(topic ?? ''),
        key: key && readable(key),
        tag: tag && readable(tag),
        tries: Number(tries),
        bodyBytes,
        body,
      });
      total += body?.length ?? 0;
      if (total > BATCH_BYTES) break;
    }
    return rows;
  }

  /** Tries each mark on a waiting row, and takes it back. A row that was sent but not marked would go out again. */
  async requireMarkable({ ref, id }: OutboxRow): Promise<void> {
    const { table, status, waiting, sent, parked, retryCount } = this.sql;
    // Without a rollback, the trial would stay.
    if (!(await canRollBack(this.db, table))) return;
    for (const value of parked === undefined ? [sent] : [sent, parked]) {
      const problem = await this.db
        .transaction(async (tx) => {
          const isUntouched = async (): Promise<boolean> =>
            (await this.find(tx, '1', [ref], `AND ${status} = ${waiting}`)).length > 0;
          const marked = await this.update(tx, `${status} = ${value}, ${retryCount} = ${retryCount}`, [ref]);
          throw marked > 0 && !(await isUntouched())
            ? UNDO
            : new RmqtxError('DATABASE_ERROR', 'the update changed no row');
        })
        .catch((error: unknown) => error);
      if (problem === UNDO) continue;
      if (!hasCode(problem, 'DATABASE_ERROR')) throw problem;
      throw new RmqtxError(
        'BAD_INPUT',
        `row ${quote(id)} of ${this.name} cannot be marked ${value}: ${problem.message}`,
        {
          hint:
            value === sent
              ? 'nothing was sent; check --statuses, that the id column has a type, and that no trigger or policy blocks the update'
              : 'nothing was sent; if the column has no value for a parked row, give --statuses only two',
        },
      );
    }
  }

  /** Returns how many rows it marked. */
  markSent(tx: Sql, refs: readonly string[]): Promise<number> {
    return this.update(tx, `${this.sql.status} = ${this.sql.sent}`, refs);
  }

  /** For rows that the broker has lost. Returns how many of them are still in the table. */
  markWaiting(tx: Sql, refs: readonly string[]): Promise<number> {
    const { status, waiting, sent } = this.sql;
    return this.update(tx, `${status} = ${waiting}`, refs, `AND ${status} = ${sent}`);
  }

  /** The waiting rows that have one of these ids. */
  async waitingAmong(ids: readonly string[]): Promise<Pick<OutboxRow, 'ref' | 'id' | 'bizId'>[]> {
    const { table, status, waiting, text } = this.sql;
    const query = `SELECT ${text('id')}, ${text('biz_id')} FROM ${table} WHERE ${status} = ${waiting} AND ${text('id')} IN (?)`;
    const rows: [string, Text][] = [];
    for (const some of chunks(ids, 5 * PAGE)) {
      rows.push(...(await this.db.rows<[string, Text]>(query, [some.flatMap(refsFor)])));
    }
    return rows.map(([ref, bizId]) => ({ ref, id: readable(ref), bizId: bizId && readable(bizId) }));
  }

  async bodyOf(ref: string): Promise<Buffer | null> {
    return (await this.find<Buffer | null>(this.db, this.sql.body, [ref]))[0]?.[0] ?? null;
  }

  async markFailed(tx: Sql, failures: readonly RowFailure[], nowMs: number): Promise<void> {
    const { status, waiting, parked = waiting, retryCount } = this.sql;
    await tx.run('DELETE FROM rmqtx_outbox_backoffs WHERE outbox = ? AND due_ms <= ?', [this.id, nowMs]);
    if (failures.length === 0) return;
    const refsOf = (some: readonly RowFailure[]): string[] => some.map(({ row }) => row.ref);
    const counted = failures.filter(({ row, tries }) => tries !== row.tries);
    const changeFor = ({ tries, waitMs }: RowFailure): string =>
      `${retryCount} = ${tries}${waitMs === undefined ? `, ${status} = ${parked}` : ''}`;
    for (const [change, some] of groupBy(counted, changeFor)) {
      await this.update(tx, change, refsOf(some), `AND ${status} = ${waiting}`);
    }
    const shared = { outbox: this.id };
    await tx.insert({
      table: 'rmqtx_outbox_backoffs',
      shared,
      columns: ['order_key', 'due_ms'],
      values: failures.flatMap(({ row, waitMs }) =>
        waitMs === undefined ? [] : [[...row.orderRef].slice(0, ORDER_KEY_CHARS).join(''), nowMs + waitMs],
      ),
      skipExisting: true,
    });
    if (counted.length === 0) return;
    await this.forgetReasons(tx, refsOf(counted));
    const values = counted.flatMap(({ row, reason, waitMs }) =>
      waitMs === undefined ? [row.ref, reason] : [],
    );
    await tx.insert({ table: 'rmqtx_outbox_reasons', shared, columns: ['row_id', 'reason'], values });
  }

  async isBackingOff(nowMs: number): Promise<boolean> {
    const query = 'SELECT 1 FROM rmqtx_outbox_backoffs WHERE outbox = ? AND due_ms > ? LIMIT 1';
    return (await this.db.rows(query, [this.id, nowMs])).length > 0;
  }

  async count(state: 'waiting' | 'parked'): Promise<number> {
    const { table, status, waiting } = this.sql;
    const condition =
      state === 'parked' ? this.isParked() : `${status} = ${waiting} AND NOT (${this.isParked()})`;
    return (await this.db.rows<[number]>(`SELECT COUNT(*) FROM ${table} WHERE ${condition}`))[0]?.[0] ?? 0;
  }

  /** How many rows are in each status that means nothing to the relay. */
  async unknownStatuses(): Promise<Map<string | null, number>> {
    const { table, status, parked, text, others } = this.sql;
    const counts = new Map<string | null, number>();
    const notParked = parked === undefined ? '' : `AND (${status} IS NULL OR ${status} <> ${parked})`;
    for (const condition of others(status)) {
      const query = `SELECT ${text('status')}, COUNT(*) FROM ${table} WHERE ${condition} ${notParked} GROUP BY 1 LIMIT ${MAX_STATUSES}`;
      for (const [value, count] of await this.db.rows<[Text, number]>(query))
        counts.set(value && readable(value), count);
    }
    return counts;
  }

  async *parked(): AsyncGenerator<ParkedRow[]> {
    const { table, parked, retryCount, id, text } = this.sql;
    const hasReasons = await exists(this.db, 'rmqtx_outbox_reasons');
    if (!hasReasons && parked === undefined) return;
    const query = `SELECT ${text('id')}, ${text('biz_id')}, ${retryCount}, (${hasReasons ? this.reasonOf(table) : 'NULL'})
      FROM ${table} WHERE ${this.isParked()} ORDER BY ${table}.${id}`;
    for await (const rows of this.db.stream({ pieces: [query], names: [] }, [])) {
      yield rows.map(([id, bizId = null, tries, reason = null]) => ({
        id: readable(id ?? ''),
        bizId: bizId && readable(bizId),
        tries: Number(tries),
        reason,
      }));
    }
  }

  /** Gives parked rows, or all of them, a fresh set of tries. Returns how many there were. */
  retryParked(ids?: readonly string[]): Promise<number> {
    const { table, status, waiting, retryCount, text } = this.sql;
    const update = `UPDATE ${table} SET ${status} = ${waiting}, ${retryCount} = 0 WHERE ${this.isParked()}`;
    return this.db.transaction(async (tx) => {
      let count = 0;
      if (ids === undefined) {
        count = await tx.run(update);
        await tx.run('DELETE FROM rmqtx_outbox_reasons WHERE outbox = ?', [this.id]);
      }
      for (const refs of chunks(ids?.flatMap(refsFor) ?? [], PAGE)) {
        // As text, since a database would read `7x` as 7 or refuse it.
        count += await tx.run(`${update} AND ${text('id')} IN (?)`, [refs]);
        await this.forgetReasons(tx, refs);
      }
      return count;
    });
  }

  /** Where the status has no value for it, a row is parked while it has a reason. */
  private isParked(alias = this.sql.table): string {
    const { status, waiting, parked, retryCount } = this.sql;
    if (parked !== undefined) return `${alias}.${status} = ${parked}`;
    return `${alias}.${status} = ${waiting} AND COALESCE(${alias}.${retryCount}, 0) > 0 AND EXISTS (${this.reasonOf(alias)})`;
  }

  private reasonOf(alias: string): string {
    const ref = this.asName(this.sql.text('id', alias));
    return `SELECT reason FROM rmqtx_outbox_reasons f WHERE f.outbox = ${this.id} AND f.row_id = ${ref}`;
  }

  /** MySQL keeps our names as bytes, and uses their index only to compare them with bytes. */
  private asName(text: string): string {
    return this.db.dialect.name === 'mysql' ? `CAST(${text} AS BINARY)` : text;
  }

  private forgetReasons(tx: Sql, refs: readonly string[]): Promise<number> {
    return tx.run('DELETE FROM rmqtx_outbox_reasons WHERE outbox = ? AND row_id IN (?)', [this.id, refs]);
  }

  /** A condition on the id column that its index serves. PostgreSQL reads bytes from their text by itself. */
  private among(refs: readonly string[]): [sql: string, params: string[][]] {
    const { id } = this.sql;
    const bytes = this.db.dialect.name === 'postgres' ? [] : refs.flatMap((ref) => hexIn(ref) ?? []);
    if (bytes.length === 0) return [`${id} IN (?)`, [refs as string[]]];
    return [`(${id} IN (?) OR ${id} IN (${bytes.map((hex) => `X'${hex}'`).join()}))`, [refs as string[]]];
  }

  private async update(tx: Sql, change: string, refs: readonly string[], rest = ''): Promise<number> {
    if (refs.length === 0) return 0;
    const [condition, params] = this.among(refs);
    return tx.run(`UPDATE ${this.sql.table} SET ${change} WHERE ${condition} ${rest}`, params);
  }

  private find<Cell>(sql: Sql, cell: string, refs: readonly string[], rest = ''): Promise<[Cell][]> {
    const [condition, params] = this.among(refs);
    return sql.rows(`SELECT ${cell} FROM ${this.sql.table} WHERE ${condition} ${rest}`, params);
  }

  private select(condition: string, count: number): string {
    const { table, text, retryCount, body, bodyBytes, order } = this.sql;
    // Without names of their own, ORDER BY would take these for the columns.
    const texts = (['id', 'biz_id', 'topic', 'key', 'tag'] as const).map(
      (role) => `${text(role)} AS rmqtx_${role}`,
    );
    return `SELECT ${texts.join()}, COALESCE(${retryCount}, 0), ${bodyBytes},
      CASE WHEN ${bodyBytes} <= ${INLINE_BYTES} THEN ${body} END FROM ${table} WHERE ${condition} ORDER BY ${order} LIMIT ${count}`;
  }
}
