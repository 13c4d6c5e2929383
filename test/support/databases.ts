import { randomBytes } from 'node:crypto';
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe } from 'vitest';
import type { Database, DatabaseOptions } from '../../src/db/database.js';
import { openDatabase } from '../../src/db/open.js';
import { withLock } from '../../src/dev/lock.js';
import { type Ledger, ledgerOn } from '../../src/store/ledger/ledger.js';
import { systemClock } from '../../src/util/clock.js';
import type { Scope } from './cluster.js';
import { connectTo, isInstalled, queryOnce, startDatabaseServer } from './database-server.js';

export { connectTo, startDatabaseServer };

export type ServerKind = 'postgres' | 'mysql';
export type DatabaseKind = 'sqlite' | ServerKind;

/** Other servers, each with the kind whose SQL it speaks. PgBouncer is in transaction mode. */
const VARIANTS = { pgbouncer: 'postgres', mariadb: 'mysql', 'mysql-5.7': 'mysql' } as const;
export type Server = ServerKind | keyof typeof VARIANTS;

export function kindOf(server: Server | 'sqlite'): DatabaseKind {
  return VARIANTS[server] ?? server;
}

/** The administrator's URL of a server that is already running, to use in place of a new one. */
function givenServer(kind: Server): string | undefined {
  return process.env[`RMQTX_TEST_${kind.toUpperCase().replace(/\W/g, '')}`] || undefined;
}

export function describeOn<Kind extends Server | 'sqlite'>(
  kinds: Kind[],
  title: string,
  suite: (kind: Kind) => void,
): void {
  for (const kind of kinds) {
    if (kind === 'sqlite' || givenServer(kind) || isInstalled(kind)) {
      describe(`${title} on ${kind}`, () => suite(kind));
      continue;
    }
    const reason = `${kind} is not installed; .ci/install-databases installs it`;
    if (process.env.CI === 'true') throw new Error(reason);
    process.stderr.write(`skipped "${title} on ${kind}": ${reason}\n`);
    describe.skip(`${title} on ${kind}`, () => suite(kind));
  }
}

/**
 * Runs a suite on SQLite, PostgreSQL and MySQL.
 *
 *     onEachDatabase('orders', (kind) => {
 *       test.concurrent('are stored', async (context) => {
 *         const { location, query } = await freshDatabase(context, kind);
 *       });
 *     });
 */
export function onEachDatabase(title: string, suite: (kind: DatabaseKind) => void): void {
  describeOn(['sqlite', 'postgres', 'mysql'], title, suite);
}

export function onEachServer(title: string, suite: (kind: ServerKind) => void): void {
  describeOn(['postgres', 'mysql'], title, suite);
}

export function onEachVariant(title: string, suite: (server: keyof typeof VARIANTS) => void): void {
  describeOn(['pgbouncer', 'mariadb', 'mysql-5.7'], title, suite);
}

const sharedServers = new Map<Server, Promise<string>>();

/** The first test file to ask starts it, and it ends with the test runner, which is every file's parent. */
export function sharedServer(kind: Server): Promise<string> {
  const find = async (): Promise<string> => {
    const home = join(tmpdir(), `rmqtx-${kind}-of-${process.ppid}`);
    return withLock(home, async () => {
      if (existsSync(join(home, 'url'))) return readFileSync(join(home, 'url'), 'utf8');
      const upstream = kind === 'pgbouncer' ? await sharedServer('postgres') : undefined;
      const { url } = await startDatabaseServer(kind, { owner: process.ppid, home, upstream });
      writeFileSync(join(home, 'url'), url);
      return url;
    });
  };
  if (!sharedServers.has(kind)) sharedServers.set(kind, Promise.resolve(givenServer(kind) ?? find()));
  return sharedServers.get(kind) as Promise<string>;
}

/** A server for one test, which may `kill`, `start` and `restart` it. Give its `url` to `freshDatabase`. */
export async function ownServer(scope: Scope, kind: ServerKind, options = {}) {
  const server = await startDatabaseServer(kind, options);
  scope.onTestFinished(() => server.stop());
  return server;
}

export interface TestDatabase {
  /** For `--ledger` or `--db`. */
  readonly location: string;
  /** Runs SQL through the driver alone. Rows are arrays, and every cell is text or null. */
  query(sql: string): Promise<(string | null)[][]>;
  /** Through rmqtx's adapter, on connections of its own that close when the test ends. */
  open(options?: DatabaseOptions): Promise<Database>;
  ledger(): Promise<Ledger>;
}

/** An empty database, which is gone when the test ends. */
export async function freshDatabase(
  scope: Scope,
  kind: Server | 'sqlite',
  serverUrl?: string,
): Promise<TestDatabase> {
  const { location, run, drop } = await (kind === 'sqlite' ? freshFile() : freshOnServer(kind, serverUrl));
  const opened: Database[] = [];
  scope.onTestFinished(async () => {
    await Promise.all(opened.map((db) => db.close()));
    await drop();
  });
  const open = async (options: DatabaseOptions = { create: true }): Promise<Database> => {
    const db = await openDatabase(location, options, systemClock);
    opened.push(db);
    return db;
  };
  return {
    location,
    open,
    ledger: async () => ledgerOn(await open(), true, systemClock),
    async query(sql) {
      const rows = await run(sql);
      if (!Array.isArray(rows) || !Array.isArray(rows[0])) return [];
      return rows.map((row) => row.map((cell: unknown) => (cell === null ? null : String(cell))));
    },
  };
}

async function freshFile() {
  const { default: Sqlite } = await import('better-sqlite3');
  const folder = mkdtempSync(join(tmpdir(), 'rmqtx-sqlite-'));
  const location = join(folder, 'test.db');
  const run = async (sql: string) => {
    const file = new Sqlite(location, { timeout: 60_000 });
    try {
      return /^\s*(select|with)/i.test(sql) ? file.prepare(sql).raw().safeIntegers().all() : file.exec(sql);
    } finally {
      file.close();
    }
  };
  return { location, run, drop: async () => rmSync(folder, { recursive: true, force: true }) };
}

async function freshOnServer(kind: Server, serverUrl: string | undefined) {
  const admin = serverUrl ?? (await sharedServer(kind));
  const name = `test_${randomBytes(6).toString('hex')}`;
  await queryOnce(admin, `CREATE DATABASE ${name}`);
  const location = Object.assign(new URL(admin), { pathname: name }).href;
  const drop = async () => {
    // A test's own server may be down by now, and takes its databases with it.
    if (serverUrl !== undefined) return;
    if (kindOf(kind) === 'mysql') {
      // The table in information_schema fails while any session's statement has an emoji.
      const sessions = (await queryOnce(admin, 'SHOW PROCESSLIST')).filter(([, , , db]) => db === name);
      // It may have just ended by itself.
      for (const [id] of sessions) await queryOnce(admin, `KILL ${id}`).catch(() => {});
    }
    await queryOnce(admin, `DROP DATABASE ${name} ${kindOf(kind) === 'postgres' ? 'WITH (FORCE)' : ''}`);
  };
  return { location, run: (sql: string) => queryOnce(location, sql), drop };
}
