import type { Socket } from 'node:net';
import pg from 'pg';
import { RmqtxError } from '../../model/errors.js';
import type { Param, Rows, TextRow, UserStatement, Value } from '../database.js';
import {
  fillStatement,
  LOCK_WAIT_SECONDS,
  type LockName,
  QUIET_CLIENT_SECONDS,
  type Reply,
  replaceMarks,
  type Driver as ServerDriver,
  STREAM_BATCH,
} from '../server/driver.js';
import type { ServerAddress } from '../server/url.js';
import { columnArray } from './arrays.js';
import { postgresTrouble } from './trouble.js';

const { INT8, NUMERIC } = pg.types.builtins;
const AS_NUMBERS: pg.CustomTypesConfig = {
  getTypeParser: (oid: number) => (oid === INT8 || oid === NUMERIC ? Number : pg.types.getTypeParser(oid)),
};
const AS_TEXT: pg.CustomTypesConfig = { getTypeParser: () => String };

const SETTINGS = {
  // Any value but `off` is kept, and pinned against a reload of the server's settings.
  synchronous_commit: `COALESCE(NULLIF(current_setting('synchronous_commit'), 'off'), 'on')`,
  default_transaction_isolation: `'read committed'`,
  lock_timeout: `'${LOCK_WAIT_SECONDS}s'`,
  idle_in_transaction_session_timeout: `'${QUIET_CLIENT_SECONDS}s'`,
  // The scanner for `:name` assumes it.
  standard_conforming_strings: `'on'`,
  client_encoding: `'UTF8'`,
  datestyle: `'ISO'`,
  // Compiling a statement takes longer than any of ours runs.
  jit: `'off'`,
};

const MAX_NAMED_STATEMENTS = 100;

/** With no declared types, the server reads each parameter as its column requires. */
function numbered(statement: UserStatement): string {
  return fillStatement(statement, (index) => `$${index + 1}`);
}

export class Driver implements ServerDriver {
  readonly native: pg.Client;
  readonly troubleIn = postgresTrouble;
  private readonly names = new Map<string, string>();

  constructor({ host, port, user, password, database, tls, parameters }: ServerAddress, socket: Socket) {
    this.native = new pg.Client({
      host,
      port,
      user,
      password,
      database,
      stream: () => socket,
      ssl:
        tls === undefined
          ? false
          : { ...tls, ...(!tls.verifyName && { checkServerIdentity: () => undefined }) },
      options: parameters.get('options'),
      application_name: parameters.get('application_name') ?? 'rmqtx',
      pipeline: true,
    });
    // An idle connection reports its end here, and would otherwise crash the process.
    this.native.on('error', () => socket.destroy());
  }

  async start(readOnly: boolean): Promise<{ sessionId: number; replica: boolean }> {
    await this.native.connect();
    const settings = Object.entries({
      ...SETTINGS,
      ...(readOnly && { default_transaction_read_only: `'on'` }),
    });
    const changes = settings.map(([name, value]) => `set_config('${name}', ${value}, false)`);
    const { rows } = await this.query(`SELECT pg_backend_pid(), pg_is_in_recovery(), ${changes.join()}`, []);
    const [sessionId, replica] = rows[0] as [number, boolean];
    return { sessionId, replica };
  }

  async isWorking(sessionId: number): Promise<boolean> {
    const sql = `SELECT 1 FROM pg_stat_activity WHERE pid = ? AND pid <> pg_backend_pid()
      AND state NOT LIKE 'idle%' AND wait_event_type IS DISTINCT FROM 'Client'`;
    return (await this.query(sql, [sessionId])).count > 0;
  }

  async query(sql: string, params: readonly Param[]): Promise<Reply> {
    // Where statistics lag behind a topic, the planner would read all of it for each batch of keys.
    // It can't see the values inside subqueries, and then looks each key up.
    const hidden = sql.includes('business_key IN (?)');
    const text = replaceMarks(sql, params, (mark, param, index) => {
      const name = `$${index + 1}`;
      if (Array.isArray(param)) {
        const list = hidden && typeof param[0] === 'string' ? `(SELECT ${name}::text[])::text[]` : name;
        return mark.startsWith('NOT') ? `<> ALL(${list})` : `= ANY(${list})`;
      }
      if (typeof param !== 'number') return mark.replace('?', () => name);
      const number = `${name}::${Number.isSafeInteger(param) ? 'bigint' : 'float8'}`;
      return mark.replace('?', () => (hidden ? `(SELECT ${number})` : number));
    });
    const values = params.map((param) =>
      Array.isArray(param) && typeof param[0] === 'number' ? `{${param.join()}}` : param,
    );
    const { rows, rowCount } = await this.native.query({ text, values, rowMode: 'array', types: AS_NUMBERS });
    return { rows, count: rowCount ?? 0 };
  }

  async insert({ table, shared = {}, columns, values, skipExisting }: Rows): Promise<number> {
    const params = Object.values(shared);
    const cells = params.map((_, index) => `$${index + 1}`);
    for (const column of columns.keys()) {
      const array = columnArray(values, column, columns.length);
      cells.push(array === undefined ? 'NULL' : `unnest($${params.push(array.bytes)}::${array.type}[])`);
    }
    const text = `INSERT INTO ${table} (${[...Object.keys(shared), ...columns].join()}) SELECT ${cells.join()}
      ${skipExisting ? 'ON CONFLICT DO NOTHING' : ''}`;
    return (await this.native.query(text, params)).rowCount ?? 0;
  }

  async execute(statement: UserStatement, values: readonly Value[]): Promise<TextRow[]> {
    const text = numbered(statement);
    if (!this.names.has(text) && this.names.size < MAX_NAMED_STATEMENTS) {
      this.names.set(text, `rmqtx_${this.names.size}`);
    }
    return this.textRows(text, values, this.names.get(text));
  }

  async prepare(statement: UserStatement): Promise<void> {
    await this.textRows(`PREPARE rmqtx_check AS ${numbered(statement)}`);
    await this.native.query('DEALLOCATE rmqtx_check');
    // It would silently take the value of the first name.
    if (statement.pieces.some((piece) => /(?<![\w$])\$\d/.test(piece.replace(/'[^']*'/g, '')))) {
      throw new RmqtxError('BAD_INPUT', 'the SQL has a numbered parameter', {
        hint: 'write :name, as in :key',
      });
    }
  }

  async *stream(statement: UserStatement, values: readonly Value[]): AsyncGenerator<TextRow[]> {
    // The reader may be slow, and all of the rows will be read.
    await this.native.query(
      'BEGIN; SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL cursor_tuple_fraction = 1',
    );
    await this.textRows(`DECLARE rmqtx_rows NO SCROLL CURSOR FOR ${numbered(statement)}`, values);
    for (let full = true; full; ) {
      const batch = await this.textRows(`FETCH ${STREAM_BATCH} FROM rmqtx_rows`);
      full = batch.length === STREAM_BATCH;
      if (batch.length > 0) yield batch;
    }
    await this.end('COMMIT');
  }

  async nowMs(): Promise<number> {
    // now() would be the time at which the transaction began.
    const { rows } = await this.query('SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)', []);
    return rows[0]?.[0] as number;
  }

  async hasTable(name: string): Promise<boolean> {
    const sql = 'SELECT 1 FROM pg_class WHERE relname = ? AND pg_table_is_visible(oid)';
    return (await this.query(sql, [name])).count > 0;
  }

  async begin(lock: LockName | undefined): Promise<void> {
    const locking = lock === undefined ? '' : `; SELECT pg_advisory_xact_lock(hashtext('rmqtx ${lock}'))`;
    await this.native.query(`BEGIN${locking}`);
  }

  async end(verb: 'COMMIT' | 'ROLLBACK'): Promise<void> {
    // After a failed statement the server answers COMMIT with ROLLBACK, and no error.
    if ((await this.native.query(verb)).command === verb) return;
    throw new RmqtxError('DATABASE_ERROR', 'the transaction was rolled back, since a statement in it failed');
  }

  close(): Promise<void> {
    return this.native.end();
  }

  /** The extended protocol takes exactly one statement. */
  private async textRows(text: string, values: readonly Value[] = [], name?: string): Promise<TextRow[]> {
    const query = { name, text, values: values as Value[], types: AS_TEXT, queryMode: 'extended' };
    return (await this.native.query({ ...query, rowMode: 'array' })).rows;
  }
}
