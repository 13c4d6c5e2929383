import Driver from 'better-sqlite3';
import type { Database, Sql, Transaction } from '../../src/db/database.js';
import { DIALECTS } from '../../src/db/dialects.js';
import { SqliteSql } from '../../src/db/sqlite/sql.js';
import { RmqtxError } from '../../src/model/errors.js';
import { FORMAT, ledgerTables } from '../../src/store/schema.js';
import { systemClock } from '../../src/util/clock.js';
import type { Process } from './process.js';
import { EPOCH_MS, type World } from './world.js';

export const LEDGER_ID = '00000000000051AB';

/** One real SQLite database in memory. Runs take turns with it, so that statements are prepared once. */
export class Store {
  readonly connection = new Driver(':memory:');
  readonly direct: SqliteSql;
  readonly inTransaction: SqliteSql;
  world!: World;
  onCommit = () => {};
  /** The process whose transaction is running. */
  writer: Process | undefined;
  lockedUntilMs = 0;
  private readonly emptying: Driver.Statement[];

  constructor() {
    const { connection } = this;
    const clock = { ...systemClock, nowMs: () => EPOCH_MS + (this.writer?.frozenAtMs ?? this.world.nowMs) };
    this.direct = new SqliteSql(connection, clock, false);
    this.inTransaction = new SqliteSql(connection, clock, true);
    connection.exec('PRAGMA temp_store = MEMORY');
    for (const statement of ledgerTables(DIALECTS.sqlite)) connection.exec(statement);
    // No unique key, so that SQL which ran twice shows.
    connection.exec('CREATE TABLE orders (topic TEXT, key TEXT, sound INTEGER NOT NULL)');
    connection.exec('CREATE TABLE effects (body TEXT, sound INTEGER NOT NULL)');
    connection.exec('CREATE TABLE service_events (key TEXT, tag TEXT, decision TEXT, created_ms INTEGER)');
    connection.function('sound', () => (this.world.strikes('sql-error') ? null : 1));
    const tables = connection.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'").pluck().all();
    this.emptying = [
      ...tables.map((table) => `DELETE FROM ${table}`),
      `INSERT INTO rmqtx_meta VALUES (1, ${FORMAT}, '${LEDGER_ID}', 1)`,
    ].map((sql) => connection.prepare(sql));
  }

  addServiceRow(key: string, tag: string, decision: string): void {
    void this.direct.run('INSERT INTO service_events VALUES (?, ?, ?, ?)', [
      key,
      tag,
      decision,
      EPOCH_MS + this.world.nowMs,
    ]);
  }

  reset(world: World): void {
    this.world = world;
    this.lockedUntilMs = 0;
    for (const statement of this.emptying) statement.run();
  }
}

/** A process's way to the store: every call takes time, may fail, and is a step at which to die. */
export function connect(store: Store, process: Process): Database {
  const { world } = process;
  const { random } = world;
  const { direct, inTransaction } = store;
  const failure = () =>
    new RmqtxError(random.pick(['DATABASE_UNREACHABLE', 'DATABASE_ERROR']), 'the database failed');
  let downUntilMs = 0;
  const isDown = (weight: number) => {
    if (world.strikes('database-down', weight * process.exposure))
      downUntilMs = world.nowMs + random.pick([1, 1, 1, 3000, 12_000]);
    return world.nowMs < downUntilMs;
  };

  const read = <Result>(query: () => Promise<Result>) =>
    new Promise<Result>((resolve, reject) => {
      if (!process.step(0.5)) return;
      process.after(random.between(0, 2), () => {
        if (isDown(0.5)) return reject(failure());
        query().then((result) => {
          process.step(0.5);
          process.deliver(() => resolve(result));
        }, reject);
      });
    });

  const attempt = async <Result>(work: (tx: Transaction) => Promise<Result>, beganMs: number) => {
    store.writer = process;
    process.frozenAtMs = beganMs;
    void direct.run('BEGIN');
    try {
      const result = await work(inTransaction);
      if (isDown(2)) throw failure();
      await inTransaction.run('COMMIT');
      store.onCommit();
      if (!world.strikes('commit-threw')) return result;
      world.log(process.name, () => 'COMMIT took effect, and threw');
      throw failure();
    } finally {
      if (store.connection.inTransaction) void direct.run('ROLLBACK');
      store.writer = undefined;
      process.frozenAtMs = undefined;
    }
  };

  // A slow transaction keeps writers out while readers see the old rows. Running its work at the end,
  // with the clock of its start, looks the same from outside and needs only one connection.
  const transaction = <Result>(work: (tx: Transaction) => Promise<Result>) =>
    new Promise<Result>((resolve, reject) => {
      if (!process.step(2)) return;
      const beganMs = Math.max(world.nowMs, store.lockedUntilMs);
      store.lockedUntilMs = beganMs + random.between(1, world.strikes('slow-commit', 0.5) ? 12_000 : 6);
      world.after(store.lockedUntilMs - world.nowMs, () => {
        if (!process.alive) return;
        const outcome = attempt(work, beganMs);
        const report = () => {
          process.step(2);
          process.deliver(() => void outcome.then(resolve, reject));
        };
        outcome.then(report, report);
      });
    });

  const database = {
    dialect: DIALECTS.sqlite,
    location: 'simulated',
    transaction,
    rows: (sql, params) => read(() => direct.rows(sql, params)),
    run: (sql, params) => transaction((tx) => tx.run(sql, params)),
    insert: (rows) => transaction((tx) => tx.insert(rows)),
    nowMs: () => read(() => direct.nowMs()),
    execute: (statement, values) => read(() => direct.execute(statement, values)),
    prepare: async () => {},
    async *stream(statement, values) {
      yield await read(() => direct.execute(statement, values));
    },
    columnsOf: async () => ['id'],
    qualified: (sql) => sql,
  } satisfies Partial<Database & Sql>;
  return database as unknown as Database;
}
