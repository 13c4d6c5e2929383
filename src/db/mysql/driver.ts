import type { Socket } from 'node:net';
import type mysql from 'mysql2';
import { RmqtxError } from '../../model/errors.js';
import { WORK_SAVEPOINT } from '../batch.js';
import { bytesAsText } from '../cells.js';
import type { Param, Rows, TextRow, UserStatement, Value } from '../database.js';
import type { LoanGuard } from '../loan.js';
import {
  LOCK_WAIT_SECONDS,
  type LockName,
  QUIET_CLIENT_SECONDS,
  type Reply,
  replaceMarks,
  type Driver as ServerDriver,
  STREAM_BATCH,
} from '../server/driver.js';
import { ServerError } from '../server/failure.js';
import type { ServerAddress } from '../server/url.js';
import { connectMysql } from './connect.js';
import { refuseWriteWithoutRollback } from './engines.js';
import { lendMysql } from './loan.js';
import { filled, insertStatements, literal, noteParameters, textRowOf, withNamesAsText } from './text.js';
import { mysqlMessage, mysqlTrouble } from './trouble.js';

// A server's init_connect can overrule the handshake, and text that its character set lacks would become "?".
const NAMES = 'NAMES utf8mb4 COLLATE utf8mb4_unicode_ci';

const SETTINGS = [
  // Values are never cut to fit, and quotes mean what our escaping and the scanner for `:name` assume.
  `sql_mode = CONCAT(REPLACE(@@sql_mode, 'NO_BACKSLASH_ESCAPES', ''), ',STRICT_TRANS_TABLES')`,
  // A server's own limit would cut results short without a word. This one is the largest.
  'sql_select_limit = 18446744073709551615',
  'completion_type = NO_CHAIN',
  'default_storage_engine = InnoDB',
  `innodb_lock_wait_timeout = ${LOCK_WAIT_SECONDS}`,
  `lock_wait_timeout = ${LOCK_WAIT_SECONDS}`,
  `wait_timeout = ${QUIET_CLIENT_SECONDS}`,
  // The reader of a stream may be slow.
  'net_write_timeout = 3600',
];

const SET_UP = `SET ${NAMES}, SESSION ${SETTINGS.join()}`;

const AS_NUMBERS = { rowsAsArray: true, decimalNumbers: true };
const AS_BYTES = { rowsAsArray: true, typeCast: false };

type Result = unknown[][] | mysql.ResultSetHeader;

/** Named locks belong to the whole server. */
function lockOf(lock: LockName): string {
  return `CONCAT('rmqtx ${lock} ', CRC32(DATABASE()))`;
}

export class Driver implements ServerDriver {
  private readonly native: ReturnType<mysql.Connection['promise']>;
  readonly troubleIn = mysqlTrouble;
  readonly pooled = false;
  sessionId = 0;
  private readonly connection: mysql.Connection;
  private timeZone = '';
  /** The library's options from before a loan, until the session has been reset. */
  private optionsBeforeLoan: mysql.ConnectionOptions | undefined;
  private maxPacketBytes = Number.POSITIVE_INFINITY;
  private autocommit = true;
  private inTransaction = false;
  private lock: LockName | undefined;

  constructor(
    private readonly address: ServerAddress,
    private readonly socket: Socket,
    private readonly readOnly: boolean,
  ) {
    this.connection = connectMysql(address, socket);
    this.native = this.connection.promise();
  }

  async logIn(): Promise<void> {
    await this.native.connect();
  }

  async start(): Promise<{ replica: boolean }> {
    const sql = 'SELECT CONNECTION_ID(), @@read_only, @@max_allowed_packet, @@time_zone';
    const [row] = (await this.send(sql)) as unknown[][];
    const [sessionId, replica, maxPacketBytes, timeZone] = row as [number, number | string, number, string];
    Object.assign(this, { sessionId, maxPacketBytes, timeZone });
    await this.setUpSession();
    return { replica: replica !== 0 && replica !== 'OFF' };
  }

  async cancel(sessionId: number): Promise<void> {
    await this.send(`KILL QUERY ${sessionId}`);
  }

  async isWorking(sessionId: number): Promise<boolean> {
    const { rows } = await this.query('SHOW PROCESSLIST', []);
    return rows.some(
      ([id, , , , command, , state]) =>
        id === sessionId &&
        id !== this.connection.threadId &&
        command !== 'Sleep' &&
        !/client/.test(String(state)),
    );
  }

  async query(sql: string, params: readonly Param[]): Promise<Reply> {
    const text = replaceMarks(sql, params, (mark, param) =>
      mark.replace('?', () => (Array.isArray(param) ? param.map(literal).join() : literal(param as Value))),
    );
    const result = await this.send(text);
    return Array.isArray(result)
      ? { rows: result, count: result.length }
      : { rows: [], count: result.affectedRows };
  }

  async insert(rows: Rows): Promise<number> {
    let skipped = 0;
    for (const sql of insertStatements(rows)) {
      const { insertId } = (await this.send(sql)) as mysql.ResultSetHeader;
      if (rows.skipExisting) skipped += insertId;
    }
    return rows.values.length / rows.columns.length - skipped;
  }

  async execute(statement: UserStatement, values: readonly Value[]): Promise<TextRow[]> {
    const result = await this.send(filled(statement, values), AS_BYTES);
    return Array.isArray(result) ? (result as TextRow[]) : [];
  }

  async prepare(statement: UserStatement): Promise<void> {
    const sql = statement.pieces.join('?');
    const parameters = await new Promise<mysql.FieldPacket[]>((resolve, reject) => {
      this.connection.prepare(sql, (error, prepared) =>
        error
          ? reject(error)
          : resolve((prepared as unknown as { parameters: mysql.FieldPacket[] }).parameters),
      );
    });
    this.native.unprepare(sql);
    noteParameters(statement, parameters);
    if (parameters.length === statement.names.length) return refuseWriteWithoutRollback(this, sql);
    throw new RmqtxError('BAD_INPUT', 'the SQL has a ? parameter', { hint: 'write :name, as in :key' });
  }

  async *stream(statement: UserStatement, values: readonly Value[]): AsyncGenerator<TextRow[]> {
    await this.setAutocommit(true);
    const query = this.connection.query({ sql: filled(statement, values), ...AS_BYTES });
    let textRow = textRowOf([], bytesAsText);
    query.on('fields', (fields: mysql.FieldPacket[]) => {
      textRow = textRowOf(fields, bytesAsText);
    });
    let batch: TextRow[] = [];
    // A full buffer pauses the socket, and with it the server.
    for await (const row of query.stream({ highWaterMark: STREAM_BATCH })) {
      if (batch.push(textRow(row)) < STREAM_BATCH) continue;
      yield batch;
      batch = [];
    }
    if (batch.length > 0) yield batch;
  }

  async nowMs(): Promise<number> {
    // UNIX_TIMESTAMP(NOW()) goes through local time, which repeats an hour each autumn.
    const sql = `SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000`;
    return (await this.query(sql, [])).rows[0]?.[0] as number;
  }

  async columnsOf(table: string, schema: string | undefined): Promise<string[]> {
    const sql = `SELECT column_name FROM information_schema.columns
      WHERE table_schema = ${schema === undefined ? 'DATABASE()' : literal(schema)} AND table_name = ${literal(table)}
      ORDER BY ordinal_position`;
    return (await this.query(sql, [])).rows.flat().map(String);
  }

  /** With BEGIN, statements after a deadlock would each commit alone. With autocommit off, none can. */
  async begin(lock: LockName | undefined): Promise<void> {
    this.inTransaction = true;
    await this.setAutocommit(false);
    if (lock === undefined) return;
    const { rows } = await this.query(`SELECT GET_LOCK(${lockOf(lock)}, ${LOCK_WAIT_SECONDS})`, []);
    if (rows[0]?.[0] !== 1) throw new ServerError('locked', this.address, 'another rmqtx holds a lock');
    this.lock = lock;
  }

  async end(verb: 'COMMIT' | 'ROLLBACK'): Promise<void> {
    await this.send(verb);
    if (this.lock !== undefined) await this.send(`DO RELEASE_LOCK(${lockOf(this.lock)})`);
    this.lock = undefined;
    this.inTransaction = false;
    if (this.optionsBeforeLoan === undefined) return;
    // Only this drops variables, temporary tables and named locks, and it can't be done in a transaction.
    this.restoreOptions();
    this.optionsBeforeLoan = undefined;
    // The transaction has ended as asked, so a proxy that can't reset a session only costs the connection.
    await this.native
      .reset()
      .then(() => this.setUpSession())
      .catch(() => this.socket.destroy());
  }

  async startLoan(guard: LoanGuard, quietSeconds: number): Promise<unknown> {
    this.optionsBeforeLoan ??= { ...this.connection.config };
    await this.send(`SET SESSION wait_timeout = ${quietSeconds}`);
    await this.send(WORK_SAVEPOINT);
    return lendMysql(this.connection, guard);
  }

  async endLoan(keep: boolean): Promise<void> {
    this.restoreOptions();
    await this.send(`${keep ? 'RELEASE' : 'ROLLBACK TO'} ${WORK_SAVEPOINT}`);
    // Our own statements follow in the same transaction.
    await this.send(SET_UP);
  }

  close(): Promise<void> {
    return this.native.end();
  }

  private async setUpSession(): Promise<void> {
    // A reset forgets the zone that the server's init_connect may have set.
    await this.native.query(`${SET_UP}, autocommit = 1, time_zone = ${literal(this.timeZone)}`);
    this.autocommit = true;
    // The default level would lock the gaps between keys, and read from an old snapshot. Its variable has
    // other names in other versions.
    await this.send(
      `SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED${this.readOnly ? ', READ ONLY' : ''}`,
    );
  }

  private restoreOptions(): void {
    this.connection.config = Object.assign(
      Object.create(Object.getPrototypeOf(this.connection.config)),
      this.optionsBeforeLoan,
    );
  }

  private async setAutocommit(on: boolean): Promise<void> {
    if (this.autocommit === on) return;
    await this.native.query(`SET autocommit = ${Number(on)}`);
    this.autocommit = on;
  }

  private async send(sql: string, options: object = AS_NUMBERS): Promise<Result> {
    // The server would answer by closing the connection, which looks like an outage.
    if (sql.length * 3 > this.maxPacketBytes && Buffer.byteLength(sql) + 16 > this.maxPacketBytes) {
      throw new RmqtxError(
        'DATABASE_ERROR',
        `${this.address.location}: a statement of ${Buffer.byteLength(sql)} bytes exceeds max_allowed_packet, ${this.maxPacketBytes}`,
        { hint: 'raise it on the server: SET PERSIST max_allowed_packet = 67108864' },
      );
    }
    if (!this.inTransaction) await this.setAutocommit(true);
    return new Promise((resolve, reject) => {
      this.connection.query({ sql, ...options }, (error, result, fields) => {
        // The statement may hold users' data, and errors reach logs.
        if (error) reject(Object.assign(error, { sql: undefined, message: mysqlMessage(error) }));
        else if (!Array.isArray(result)) resolve(result as Result);
        else if (options === AS_BYTES) resolve((result as unknown[][]).map(textRowOf(fields, String)));
        else resolve(withNamesAsText(result as unknown[][], fields));
      });
    });
  }
}
