import { expect, test } from 'vitest';
import type { Database, TextRow, UserStatement } from '../../src/db/database.js';
import { parseUserSql } from '../../src/db/user-sql.js';
import type { Scope } from '../support/cluster.js';
import { freshDatabase, kindOf, type Server } from '../support/databases.js';

const AWKWARD = [
  `it's`,
  'back\\slash\\',
  '"; DROP TABLE t; --',
  '? $1 :key $& %s',
  '订单😀',
  'two\nlines',
  '',
];

function statement(db: Database, text: string): UserStatement {
  return parseUserSql(text, db.dialect.name)[0];
}

async function collect(batches: AsyncIterable<TextRow[]>): Promise<TextRow[][]> {
  const all: TextRow[][] = [];
  for await (const batch of batches) all.push(batch);
  return all;
}

export function portCases(server: Server | 'sqlite'): void {
  const kind = kindOf(server);
  async function withTable(scope: Scope) {
    const database = await freshDatabase(scope, server);
    const db = await database.open();
    const { integer, name, text, bytes } = db.dialect.types;
    await db.changeSchema(async (sql) => {
      await sql.run(
        `CREATE TABLE t (id ${integer} PRIMARY KEY, k ${name} UNIQUE, note ${text}, body ${bytes})`,
      );
    });
    const fill = (count: number) =>
      db.insert({ table: 't', columns: ['id'], values: Array.from({ length: count }, (_, id) => id) });
    return { ...database, db, fill };
  }

  test('keeps text, bytes, nulls and 53-bit integers as they are', async (context) => {
    const { db } = await withTable(context);
    const everyByte = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
    const rows = AWKWARD.map((text, index) => [
      Number.MAX_SAFE_INTEGER - index,
      text,
      index % 2 ? null : text,
      index % 3 ? everyByte : null,
    ]);
    expect(await db.insert({ table: 't', columns: ['id', 'k', 'note', 'body'], values: rows.flat() })).toBe(
      7,
    );
    expect(await db.rows('SELECT * FROM t WHERE k IN (?) ORDER BY id DESC', [AWKWARD])).toEqual(rows);
    for (const [id, k] of rows) {
      expect(await db.rows(`SELECT id, '?' FROM t WHERE k = ? AND id = ?`, [k, id])).toEqual([[id, '?']]);
    }
    expect(await db.rows('SELECT COUNT(*), SUM(2) FROM t WHERE k NOT IN (?)', [['']])).toEqual([[6, 12]]);
  });

  test('counts the rows that it inserted and matched', async (context) => {
    const { db } = await withTable(context);
    const add = (...values: (number | string)[]) =>
      db.insert({ table: 't', shared: { note: 'n' }, columns: ['id', 'k'], values, skipExisting: true });
    expect(await add()).toBe(0);
    expect(await add(1, 'a')).toBe(1);
    expect(await add(2, 'a')).toBe(0);
    expect(await add(2, 'a', 3, 'a ', 1, 'b', 4, 'A')).toBe(2);
    expect(await db.rows('SELECT id, k FROM t ORDER BY k')).toEqual([
      [4, 'A'],
      [1, 'a'],
      [3, 'a '],
    ]);
    expect(await db.run('UPDATE t SET note = ? WHERE id IN (?)', ['n', [1, 2, 3]])).toBe(2);
    await expect(db.insert({ table: 't', columns: ['id'], values: [9, 1] })).rejects.toMatchObject({
      code: 'DATABASE_ERROR',
    });
    expect(await db.run('DELETE FROM t')).toBe(3);
  });

  test("binds the user's text to integer, numeric and timestamp columns, and returns exact text", async (context) => {
    const { db, query } = await withTable(context);
    const amount = kind === 'sqlite' ? 'TEXT' : 'NUMERIC(30, 2)';
    await query(`CREATE TABLE orders (id BIGINT PRIMARY KEY, amount ${amount}, placed TIMESTAMP, note TEXT)`);
    const insert = statement(db, 'INSERT INTO orders VALUES (:id, :amount, :placed, :note)');
    await db.prepare(insert);
    const rows = [
      ['9007199254740992', '0.10', '2026-01-02 03:04:05', null],
      ['9007199254740993', '12345678901234567890.50', '2026-12-31 23:59:59', AWKWARD.join()],
    ];
    for (const row of rows) expect(await db.execute(insert, row)).toEqual([]);
    const select = statement(db, 'SELECT * FROM orders WHERE id = :id AND placed >= :since');
    for (const row of rows) {
      expect(await db.execute(select, [row[0], '2026-01-01'])).toEqual([row]);
      expect(await collect(db.stream(select, [row[0], '2026-01-01']))).toEqual([[row]]);
    }
  });

  test('streams sixteen bytes as a UUID, and other bytes as text or hex', async (context) => {
    const { db } = await withTable(context);
    const uuid = '00ff1234-5678-4abc-9def-0123456789ab';
    const bodies = [
      Buffer.from(uuid.replaceAll('-', ''), 'hex'),
      Buffer.from('order-0000000001'),
      Buffer.from([255, 0]),
    ];
    await db.insert({
      table: 't',
      columns: ['id', 'body'],
      values: bodies.flatMap((body, id) => [id, body]),
    });
    const batches = await collect(db.stream(statement(db, 'SELECT body FROM t ORDER BY id'), []));
    expect(batches.flat(2)).toEqual([uuid, 'order-0000000001', 'ff00']);
  });

  test('checks a statement without running it', async (context) => {
    const { db, fill } = await withTable(context);
    await fill(1);
    await db.prepare(statement(db, 'DELETE FROM t'));
    for (const text of [
      'DELETE FROM missing',
      'SELECT nothing_here FROM t WHERE k = :key',
      'SELECT FROM FROM',
      `SELECT :key FROM t WHERE k = ${kind === 'postgres' ? '$1' : '?'}`,
    ]) {
      await expect(db.prepare(statement(db, text))).rejects.toMatchObject({ code: 'BAD_INPUT' });
    }
    expect(await db.rows('SELECT id FROM t')).toEqual([[0]]);
  });

  test('streams in batches, and survives a reader that stops early', async (context) => {
    const { db, fill } = await withTable(context);
    await fill(6000);
    const select = statement(db, 'SELECT id FROM t WHERE id < :limit ORDER BY id');
    for await (const batch of db.stream(select, [6000])) {
      expect(batch[0]).toEqual(['0']);
      break;
    }
    expect(await collect(db.stream(select, [0]))).toEqual([]);
    const batches = await collect(db.stream(select, [6000]));
    expect(batches.length).toBeGreaterThan(1);
    expect(batches.flat(2)).toEqual(Array.from({ length: 6000 }, (_, id) => String(id)));
    await expect(collect(db.stream(statement(db, 'SELECT * FROM missing'), []))).rejects.toMatchObject({
      code: 'DATABASE_ERROR',
    });
    expect(await db.run('DELETE FROM t')).toBe(6000);
  });

  test('refuses every write when opened read-only', async (context) => {
    const { open, fill, query } = await withTable(context);
    await fill(1);
    const db = await open({ readOnly: true });
    const refused = { code: 'DATABASE_ERROR', message: expect.stringMatching(/read.?only/i) };
    await expect(db.execute(statement(db, 'DELETE FROM t'), [])).rejects.toMatchObject(refused);
    await expect(db.transaction((tx) => tx.run('DELETE FROM t'))).rejects.toMatchObject(refused);
    expect(await db.rows('SELECT id FROM t')).toEqual([[0]]);
    expect(await query('SELECT id FROM t')).toEqual([['0']]);
  });

  test('commits all of a transaction or none', async (context) => {
    const { db, query } = await withTable(context);
    const failure = new Error('changed its mind');
    const failing = db.transaction(async (tx) => {
      await tx.run('INSERT INTO t (id) VALUES (1)');
      expect(await query('SELECT id FROM t')).toEqual([]);
      throw failure;
    });
    await expect(failing).rejects.toBe(failure);
    expect(await db.transaction((tx) => tx.run('INSERT INTO t (id) VALUES (2)'))).toBe(1);
    await db.run('INSERT INTO t (id) VALUES (3)');
    expect(await query('SELECT id FROM t ORDER BY id')).toEqual([['2'], ['3']]);
  });

  test('serves many callers at once, and loses none of their updates', async (context) => {
    const { db, fill } = await withTable(context);
    await fill(1);
    const increment = () =>
      db.transaction(async (tx) => {
        const [[note]] = await tx.rows(`SELECT note FROM t WHERE id = 0 ${db.dialect.forUpdate}`);
        await tx.run('UPDATE t SET note = ?', [String(Number(note) + 1)]);
      });
    await Promise.all(Array.from({ length: 30 }, increment));
    expect(await db.rows('SELECT note FROM t')).toEqual([['30']]);
  });

  test('reads the wall clock, also late in a transaction', async (context) => {
    const { db } = await withTable(context);
    await db.transaction(async (tx) => {
      const firstMs = await tx.nowMs();
      await expect.poll(() => Date.now(), { timeout: 60_000 }).toBeGreaterThan(firstMs);
      const beforeMs = Date.now();
      const nowMs = await tx.nowMs();
      expect(Number.isInteger(nowMs)).toBe(true);
      expect(nowMs).toBeGreaterThanOrEqual(beforeMs);
      expect(nowMs).toBeLessThanOrEqual(Date.now());
    });
  });

  test('knows its tables, and may be closed twice', async (context) => {
    const { db } = await withTable(context);
    expect([await db.columnsOf('t'), await db.columnsOf('missing')]).toEqual([
      ['id', 'k', 'note', 'body'],
      [],
    ]);
    await Promise.all([db.close(), db.close()]);
    await expect(db.rows('SELECT 1')).rejects.toMatchObject({ code: 'DATABASE_ERROR' });
  });
}
