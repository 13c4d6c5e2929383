import { expect, test } from 'vitest';
import type { Loan, LoanTerms } from '../../src/db/database.js';
import type { Scope } from '../support/cluster.js';
import { freshDatabase, kindOf, type Server } from '../support/databases.js';

const LATE = new Error('too slow');
const insert = (id: number) => `INSERT INTO orders (id) VALUES (${id})`;

export function loanCases(server: Server | 'sqlite'): void {
  const kind = kindOf(server);
  const run = async (connection, sql: string) => connection[kind === 'sqlite' ? 'exec' : 'query'](sql);

  async function shop(scope: Scope) {
    const { open, query } = await freshDatabase(scope, server);
    await query('CREATE TABLE orders (id INT PRIMARY KEY, note VARCHAR(20))');
    const db = await open();
    /** Resolves to the work's error, if it has one. */
    const lend = (work: (connection: Loan['connection']) => unknown, terms: Partial<LoanTerms> = {}) =>
      db.transaction(async (tx) => {
        const failure = await tx.lend(({ connection }) => work(connection), {
          withinMs: 60_000,
          late: () => LATE,
          ...terms,
        });
        return failure?.error;
      }, 'lent');
    const ids = async () => (await query('SELECT id FROM orders ORDER BY id')).flat().map(Number);
    return { db, query, lend, ids };
  }

  test('turns BEGIN, COMMIT and ROLLBACK into savepoints', async (context) => {
    const { lend, ids } = await shop(context);
    const script = ['BEGIN', insert(1), '/* done */ COMMIT;', 'begin', insert(2), 'ROLLBACK', insert(3)];
    const failure = new Error('out of stock');
    const work = (fails: boolean) => async (connection) => {
      for (const sql of script) await run(connection, sql);
      expect(await ids()).toEqual([]);
      if (fails) throw failure;
    };
    expect(await lend(work(true))).toBe(failure);
    expect(await lend(work(false))).toBeUndefined();
    expect(await ids()).toEqual([1, 3]);
  });

  test('undoes work whose BEGIN or ROLLBACK stands alone', async (context) => {
    const { lend, ids } = await shop(context);
    for (const last of ['BEGIN', 'ROLLBACK']) {
      const error = await lend(async (connection) => {
        for (const sql of [insert(1), last, insert(2)]) await run(connection, sql);
      });
      expect(error).toMatchObject({ code: 'USAGE', message: expect.stringContaining(last) });
    }
    expect(await ids()).toEqual([]);
  });

  const REFUSED = {
    sqlite: ['PRAGMA query_only = ON', `ATTACH ':memory:' AS other`],
    postgres: [
      'COMMIT AND CHAIN',
      `PREPARE TRANSACTION 'x'`,
      'BEGIN ISOLATION LEVEL SERIALIZABLE',
      'SELECT 1; END',
    ],
    mysql: [
      'TRUNCATE orders',
      'CREATE TABLE other (id INT)',
      'LOCK TABLES orders WRITE',
      'SET @@autocommit = 1',
      `SET @a = 'x', autocommit = 1`,
      '/*!50000 COMMIT */',
      'CALL close_day()',
      'USE mysql',
      'ANALYZE TABLE orders',
    ],
  };

  test('refuses, before it runs, what would end the transaction or outlast it', async (context) => {
    const { lend, ids } = await shop(context);
    const error = await lend(async (connection) => {
      await run(connection, insert(1));
      for (const sql of ['COMMIT', ...REFUSED[kind]]) {
        await expect(run(connection, sql), sql).rejects.toMatchObject({ code: 'USAGE' });
      }
      await expect(async () => connection[kind === 'sqlite' ? 'close' : 'end']()).rejects.toThrow(
        'cannot run',
      );
      expect(await ids()).toEqual([]);
    });
    expect(error).toBeUndefined();
    expect(await ids()).toEqual([1]);
  });

  test('leaves the next caller nothing that the work set', async (context) => {
    const { db, lend, query } = await shop(context);
    const [changes, look] = {
      sqlite: [[], 'SELECT 1'],
      postgres: [
        [
          `SET app.tenant = 'a'`,
          `SET TIME ZONE 'Asia/Shanghai'`,
          'SELECT pg_advisory_lock(7)',
          'SET search_path = nowhere',
        ],
        `SELECT COALESCE(current_setting('app.tenant', true), ''), current_setting('timezone'),
          (SELECT COUNT(*) FROM pg_locks WHERE locktype = 'advisory' AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))`,
      ],
      mysql: [
        [`SET @tenant = 'a'`, `SET time_zone = '+08:00'`, `DO GET_LOCK(DATABASE(), 0)`, 'SET NAMES latin1'],
        'SELECT @tenant, @@time_zone, IS_FREE_LOCK(DATABASE()), @@wait_timeout, CONNECTION_ID()',
      ],
    }[kind] as [string[], string];
    const before = await db.rows(look);
    for (const fails of [false, true]) {
      const error = await lend(async (connection) => {
        for (const sql of ['CREATE TEMPORARY TABLE orders (id INT)', ...changes]) await run(connection, sql);
        if (fails) throw LATE;
      });
      expect(error).toBe(fails ? LATE : undefined);
      expect(await db.rows(look)).toEqual(before);
      await db.run('INSERT INTO orders VALUES (?, ?)', [Number(fails), '订单😀']);
    }
    expect(await query('SELECT note FROM orders')).toEqual([['订单😀'], ['订单😀']]);
  });

  test('is dead once its work has ended', async (context) => {
    const { lend, ids } = await shop(context);
    let late: (() => unknown)[] = [];
    await lend(async (connection) => {
      const prepared = kind === 'postgres' ? undefined : await connection.prepare(insert(2));
      late = [
        () => run(connection, insert(1)),
        ...(prepared ? [() => prepared[kind === 'mysql' ? 'execute' : 'run']()] : []),
      ];
    });
    const error = await lend(async () => {
      for (const use of late) await expect(async () => use()).rejects.toMatchObject({ code: 'ABORTED' });
    });
    expect(error).toBeUndefined();
    expect(await ids()).toEqual([]);
  });

  test('is taken away at its deadline, with its locks, even in the middle of a statement', async (context) => {
    const { lend, ids } = await shop(context);
    const stuck = async (connection) => {
      await run(connection, insert(1));
      await (kind === 'sqlite'
        ? new Promise(() => {})
        : run(connection, `SELECT ${kind === 'mysql' ? '' : 'pg_'}sleep(600)`));
    };
    expect(await lend(stuck, { withinMs: 500 }).catch((error) => error)).toBe(LATE);
    expect(await lend((connection) => run(connection, insert(1)))).toBeUndefined();
    expect(await ids()).toEqual([1]);
  });

  test('is taken away at a signal', async (context) => {
    const { lend, ids } = await shop(context);
    const stop = new AbortController();
    const stuck = async (connection) => {
      await run(connection, insert(1));
      stop.abort();
      await new Promise(() => {});
    };
    expect(await lend(stuck, { signal: stop.signal }).catch((error) => error)).toMatchObject({
      code: 'ABORTED',
    });
    expect(await ids()).toEqual([]);
  });

  if (kind === 'sqlite') {
    test("serves the driver's own transactions, triggers and unfinished iterators", async (context) => {
      const { lend, ids } = await shop(context);
      const error = await lend((connection) => {
        connection.exec(
          `CREATE TRIGGER twin AFTER INSERT ON orders WHEN new.id = 1 BEGIN ${insert(2)}; END;`,
        );
        connection.transaction(() => connection.prepare(insert(1)).run()).immediate();
        expect(connection.prepare('SELECT id FROM orders').pluck().iterate().next().value).toBe(1);
      });
      expect(error).toBeUndefined();
      expect(await ids()).toEqual([1, 2]);
    });

    test('commits nothing after INSERT OR ROLLBACK', async (context) => {
      const { lend, ids } = await shop(context);
      const lent = lend((connection) => {
        connection.exec(insert(1));
        expect(() => connection.exec('INSERT OR ROLLBACK INTO orders (id) VALUES (1)')).toThrow();
        connection.exec(insert(2));
      });
      await expect(lent).rejects.toThrow('rolled back');
      expect(await ids()).toEqual([]);
    });
    return;
  }

  test('runs the victim of a deadlock again, even if it caught the error', async (context) => {
    const { lend, query } = await shop(context);
    await query(`INSERT INTO orders VALUES (0, ''), (1, '')`);
    let runs = 0;
    const work = (first: number) => async (connection) => {
      const touch = (id: number) =>
        run(connection, `UPDATE orders SET note = CONCAT(note, 'x') WHERE id = ${id}`);
      await touch(first);
      runs++;
      await expect.poll(() => runs, { timeout: 60_000 }).toBeGreaterThan(1);
      await touch(1 - first).catch(() => {});
    };
    expect(await Promise.all([lend(work(0)), lend(work(1))])).toEqual([undefined, undefined]);
    expect(runs).toBeGreaterThan(2);
    expect(await query('SELECT note FROM orders')).toEqual([['xx'], ['xx']]);
  });
}
