import type { Socket } from 'node:net';
import pg from 'pg';
import { RmqtxError } from '../../model/errors.js';
import { readable } from '../cells.js';
import type { Hint, Param, Rows, TextRow, UserStatement, Value } from '../database.js';
import type { LoanGuard } from '../loan.js';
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
import { PostgresLoan } from './loan.js';
import { postgresTrouble } from './trouble.js';

const { BYTEA, INT8, NUMERIC } = pg.types.builtins;
const AS_NUMBERS: pg.CustomTypesConfig = {
  getTypeParser: (oid: number) => (oid === INT8 || oid === NUMERIC ? Number : pg.types.getTypeParser(oid)),
};
const AS_TEXT: pg.CustomTypesConfig = { getTypeParser: () => String };
const AS_READABLE: pg.CustomTypesConfig = {
  getTypeParser: (oid: number) => (oid === BYTEA ? readable : String),
};

/** Each transaction sets them for itself alone, since a pooler hands the session on to other clients. */
const SETTINGS = {
  // Any value but `off` is kept, and pinned against a reload of the server's settings.
  synchronous_commit: `COALESCE(NULLIF(current_setting('synchronous_commit'), 'off'), 'on')`,
  lock_timeout: `'${LOCK_WAIT_SECONDS}s'`,
  idle_in_transaction_session_timeout: `'${QUIET_CLIENT_SECONDS}s'`,
  // The scanner for `:name` assumes it.
  standard_conforming_strings: `'on'`,
  datestyle: `'ISO'`,
  bytea_output: `'hex'`,
  // Compiling a statement takes longer than any of ours runs.
  jit: `'off'`,
};

const MAX_NAMED_STATEMENTS = 100;

/** With no declared types, the server reads each parameter as its column requires. */
function numbered(statement: UserStatement): string {
  return fillStatement(statement, (index) => `$${index + 1}`);
}

export class Driver implements ServerDriver {
  private readonly native: pg.Client;
  readonly troubleIn = postgresTrouble;
  sessionId = 0;
  pooled = false;
  private readonly names = new Map<string, string>();
  private readonly settingNames: readonly string[];
  private readonly settings: string;
  private readonly opening: string;
  private inTransaction = false;
  private loan: PostgresLoan | undefined;

  constructor(address: ServerAddress, socket: Socket, readOnly: boolean) {
    const { host, port, user, password, database, tls, parameters } = address;
    const searchPath = parameters.get('search_path');
    const settings = { ...SETTINGS, ...(searchPath && { search_path: pg.escapeLiteral(searchPath) }) };
    const changes = Object.entries(settings).map(([name, value]) => `set_config('${name}', ${value}, true)`);
    this.settingNames = Object.keys(settings);
    this.settings = `SELECT ${changes.join()}`;
    this.opening = `BEGIN ISOLATION LEVEL READ COMMITTED${readOnly ? ' READ ONLY' : ''}; ${this.settings}`;
    this.native = new pg.Client({
      host,
      port,
      user,
      password,
      database,
      stream: () => socket,
      ssl: tls !== undefined && {
        ...{ ca: tls.ca, cert: tls.cert, key: tls.key, rejectUnauthorized: tls.verify !== 'nothing' },
        ...(tls.verify !== 'name' && { checkServerIdentity: () => undefined }),
      },
      enableChannelBinding: /^(require|prefer)$/.test(parameters.get('channel_binding') ?? ''),
      options: parameters.get('options'),
      application_name: parameters.get('application_name') ?? 'rmqtx',
      pipeline: true,
    });
    // An idle connection reports its end here, and would otherwise crash the process.
    this.native.on('error', () => socket.destroy());
  }

  async logIn(): Promise<void> {
    await this.native.connect();
  }

  async start(): Promise<{ replica: boolean }> {
    const text = 'SELECT pg_backend_pid(), pg_is_in_recovery()';
    const [sessionId, replica] = (await this.native.query({ text, rowMode: 'array' })).rows[0] as [
      number,
      boolean,
    ];
    this.sessionId = sessionId;
    // A pooler makes up the number that it gives its client at login.
    this.pooled = sessionId !== (this.native as { processID?: number }).processID;
    return { replica };
  }

  async isWorking(sessionId: number): Promise<boolean> {
    const sql = `SELECT 1 FROM pg_stat_activity WHERE pid = ? AND pid <> pg_backend_pid()
      AND state NOT LIKE 'idle%' AND wait_event_type IS DISTINCT FROM 'Client'`;
    return (await this.query(sql, [sessionId])).count > 0;
  }

  async cancel(sessionId: number): Promise<void> {
    await this.query('SELECT pg_cancel_backend(?::int)', [sessionId]);
  }

  async query(sql: string, params: readonly Param[], hint?: Hint): Promise<Reply> {
    // Where statistics lag behind a topic, the planner would read all of it for each batch of keys.
    // It can't see the values inside subqueries, and then looks each key up.
    const hidden = hint === 'key-lookup';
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
    const { rows, rowCount } = await this.send({ text, values, types: AS_NUMBERS });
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
    return (await this.send({ text, values: params })).rowCount ?? 0;
  }

  async execute(statement: UserStatement, values: readonly Value[]): Promise<TextRow[]> {
    const text = numbered(statement);
    // A named statement belongs to a session.
    if (!this.pooled && !this.names.has(text) && this.names.size < MAX_NAMED_STATEMENTS) {
      this.names.set(text, `rmqtx_${this.names.size}`);
    }
    return this.textRows(text, values, this.names.get(text));
  }

  async prepare(statement: UserStatement): Promise<void> {
    await this.begin(undefined);
    try {
      await this.textRows(`PREPARE rmqtx_check AS ${numbered(statement)}`);
      await this.native.query('DEALLOCATE rmqtx_check');
    } finally {
      await this.end('ROLLBACK');
    }
    // It would silently take the value of the first name.
    if (statement.pieces.some((piece) => /(?<![\w$])\$\d/.test(piece.replace(/'[^']*'/g, '')))) {
      throw new RmqtxError('BAD_INPUT', 'the SQL has a numbered parameter', {
        hint: 'write :name, as in :key',
      });
    }
  }

  async *stream(statement: UserStatement, values: readonly Value[]): AsyncGenerator<TextRow[]> {
    await this.begin(undefined);
    // The reader may be slow, and all of the rows will be read.
    await this.native.query(
      'SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL cursor_tuple_fraction = 1',
    );
    await this.textRows(`DECLARE rmqtx_rows NO SCROLL CURSOR FOR ${numbered(statement)}`, values);
    for (let full = true; full; ) {
      const batch = (await this.send({ text: `FETCH ${STREAM_BATCH} FROM rmqtx_rows`, types: AS_READABLE }))
        .rows;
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

  async columnsOf(table: string, schema: string | undefined): Promise<string[]> {
    const sql = `SELECT a.attname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
      JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
      WHERE c.relname = ? AND ${schema === undefined ? 'pg_table_is_visible(c.oid)' : 'n.nspname = ?'} ORDER BY a.attnum`;
    return (await this.query(sql, schema === undefined ? [table] : [table, schema])).rows.flat() as string[];
  }

  async begin(lock: LockName | undefined): Promise<void> {
    const locking = lock === undefined ? '' : `; SELECT pg_advisory_xact_lock(hashtext('rmqtx ${lock}'))`;
    this.inTransaction = true;
    await this.native.query(this.opening + locking);
  }

  async startLoan(guard: LoanGuard, quietSeconds: number): Promise<unknown> {
    this.loan = new PostgresLoan(this.native, this.pooled);
    this.sessionId = (await this.loan.start(quietSeconds, this.settingNames)) ?? this.sessionId;
    return this.loan.connection(guard);
  }

  async endLoan(keep: boolean): Promise<void> {
    await this.loan?.end(keep, this.settings);
    this.loan = undefined;
  }

  async end(verb: 'COMMIT' | 'ROLLBACK'): Promise<void> {
    // A deadlock ends a loan early, and a rollback alone would leave its session locks.
    if (this.loan !== undefined) await this.endLoan(false);
    this.inTransaction = false;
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
    return (await this.send(query)).rows;
  }

  /** A lone statement gets a transaction too, for the settings' sake. All three requests leave at once. */
  private async send(query: pg.QueryConfig): Promise<pg.QueryArrayResult> {
    const send = (): Promise<pg.QueryArrayResult> => this.native.query({ ...query, rowMode: 'array' });
    if (this.inTransaction) return send();
    const requests = [this.native.query(this.opening), send(), this.native.query('COMMIT')] as const;
    await Promise.allSettled(requests);
    return (await Promise.all(requests))[1];
  }
}
