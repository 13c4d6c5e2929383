import { existsSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import Driver from 'better-sqlite3';
import { messageOf, RmqtxError } from '../../model/errors.js';
import type { Clock } from '../../util/clock.js';
import { bytesAsText } from '../cells.js';
import type {
  Database,
  DatabaseOptions,
  Param,
  Rows,
  Sql,
  TextRow,
  Transaction,
  UserStatement,
  Value,
} from '../database.js';
import { DIALECTS } from '../dialects.js';
import { corruptFile, isBusy, sqliteError } from './errors.js';
import { SqliteSql, textRow } from './sql.js';

const LOCK_PATIENCE_MS = 10_000;
/** Larger files would slow every start; SQLite reports their damage when it meets it. */
const CHECKED_WHOLE_BELOW_BYTES = 4 * 1024 * 1024;
const STREAM_BATCH = 2000;

export async function openSqlite(
  location: string,
  options: DatabaseOptions,
  clock: Clock,
): Promise<Database> {
  const path = resolve(location);
  if (!options.create && !existsSync(path)) {
    throw new RmqtxError('LEDGER_NOT_FOUND', `there is no database at ${path}`, { hint: 'check the path' });
  }
  let connection: Driver.Database;
  try {
    // The driver's own wait for a lock would block the event loop, and with it the broker's socket.
    connection = new Driver(path, { readonly: options.readOnly ?? false, timeout: 0 });
  } catch (cause) {
    throw new RmqtxError('USAGE', `cannot open ${path}: ${messageOf(cause)}`, {
      hint: 'name a file in a folder that exists and that you may write to',
      cause,
    });
  }
  const database = new SqliteDatabase(connection, clock);
  try {
    await database.start();
  } catch (error) {
    connection.close();
    throw error;
  }
  return database;
}

function streamedRow(row: unknown): TextRow {
  return textRow((row as unknown[]).map((cell) => (Buffer.isBuffer(cell) ? bytesAsText(cell) : cell)));
}

function fileAt(path: string): string | undefined {
  const stats = statSync(path, { bigint: true, throwIfNoEntry: false });
  return stats && `${stats.dev}:${stats.ino}`;
}

class SqliteDatabase implements Database {
  readonly dialect = DIALECTS.sqlite;
  readonly location: string;
  readonly schema = undefined;
  private readonly file: string | undefined;
  private readonly direct: SqliteSql;
  private readonly inTransaction: SqliteSql;
  private lastInLine: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly connection: Driver.Database,
    private readonly clock: Clock,
  ) {
    this.location = connection.name;
    this.file = fileAt(this.location);
    this.direct = new SqliteSql(connection, clock, false);
    this.inTransaction = new SqliteSql(connection, clock, true);
  }

  async start(): Promise<void> {
    // SQLite takes a one-byte file for an empty database, and would overwrite it.
    const { size } = statSync(this.location);
    if (size === 1) throw corruptFile(this.location, 'it is too short');
    if (size < CHECKED_WHOLE_BELOW_BYTES) {
      const [[verdict] = []] = await this.rows<[string]>('PRAGMA quick_check(1)');
      if (verdict !== 'ok') throw corruptFile(this.location, String(verdict).replaceAll('\n', ' '));
    }
    await this.whenUnlocked(async () =>
      this.connection.exec(`PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY;
        PRAGMA cache_size = -32000; PRAGMA wal_autocheckpoint = 8000`),
    );
  }

  rows<Row extends readonly unknown[]>(sql: string, params?: readonly Param[]): Promise<Row[]> {
    return this.alone(() => this.direct.rows<Row>(sql, params));
  }

  run(sql: string, params?: readonly Param[]): Promise<number> {
    return this.alone(() => this.direct.run(sql, params));
  }

  insert(rows: Rows): Promise<number> {
    return this.transaction((tx) => tx.insert(rows));
  }

  execute(statement: UserStatement, values: readonly Value[]): Promise<TextRow[]> {
    return this.alone(() => this.direct.execute(statement, values));
  }

  nowMs(): Promise<number> {
    return this.direct.nowMs();
  }

  transaction<Result>(work: (tx: Transaction) => Promise<Result>): Promise<Result> {
    return this.inLine(async () => {
      await this.whenUnlocked(() => this.direct.run('BEGIN IMMEDIATE'));
      try {
        const result = await work(this.inTransaction);
        await this.whenUnlocked(() => this.inTransaction.run('COMMIT'));
        return result;
      } finally {
        if (this.connection.inTransaction) await this.direct.run('ROLLBACK');
      }
    });
  }

  async changeSchema(work: (sql: Sql) => Promise<void>): Promise<void> {
    await this.rows('PRAGMA journal_mode = WAL');
    await this.transaction(work);
  }

  async columnsOf(table: string, sql: Sql = this): Promise<string[]> {
    return (await sql.rows<[string]>('SELECT name FROM pragma_table_info(?)', [table])).flat();
  }

  qualified(sql: string): string {
    return sql;
  }

  async prepare(statement: UserStatement): Promise<void> {
    try {
      // Binding a copy reveals parameters in another style than `:name`.
      const nulls = statement.names.map(() => null);
      await this.alone(async () => this.connection.prepare(statement.pieces.join('?')).bind(nulls));
    } catch (error) {
      if (!(error instanceof RmqtxError) || error.code !== 'DATABASE_ERROR') throw error;
      throw new RmqtxError('BAD_INPUT', error.message, { hint: `check the SQL against ${this.location}` });
    }
  }

  async *stream(statement: UserStatement, values: readonly Value[]): AsyncGenerator<TextRow[]> {
    // The first step takes the read lock, so it is the one that may have to wait for a writer.
    const { rows, first } = await this.alone(async () => {
      const rows = this.direct.preparedForUser(statement).iterate(...values);
      return { rows, first: rows.next() };
    });
    if (first.done) return;
    let batch = [streamedRow(first.value)];
    try {
      for (const row of rows) {
        if (batch.push(streamedRow(row)) < STREAM_BATCH) continue;
        yield batch;
        batch = [];
      }
    } catch (error) {
      throw sqliteError(this.location, error);
    }
    if (batch.length > 0) yield batch;
  }

  close(): Promise<void> {
    return this.inLine(async () => void this.connection.close());
  }

  /** One connection serves every caller, and none may see another's uncommitted rows. */
  private inLine<Result>(work: () => Promise<Result>): Promise<Result> {
    const result = this.lastInLine.then(work);
    this.lastInLine = result.catch(() => {});
    return result;
  }

  private alone<Result>(work: () => Promise<Result>): Promise<Result> {
    return this.inLine(() => this.whenUnlocked(work));
  }

  private async whenUnlocked<Result>(work: () => Promise<Result>): Promise<Result> {
    // The connection would go on with a file that nobody else can open.
    if (fileAt(this.location) !== this.file) {
      throw new RmqtxError(
        'LEDGER_FORMAT',
        `${this.location} has been replaced, moved or deleted since it was opened`,
        {
          hint: 'restart this command; stop every rmqtx before you restore a backup',
        },
      );
    }
    const giveUpMs = this.clock.elapsedMs() + LOCK_PATIENCE_MS;
    for (;;) {
      try {
        return await work();
      } catch (error) {
        const failure = sqliteError(this.location, error);
        if (!isBusy(failure.cause) || this.clock.elapsedMs() > giveUpMs) throw failure;
      }
      await this.clock.sleep(2);
    }
  }
}
