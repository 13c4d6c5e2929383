import Sqlite from 'better-sqlite3';
import mysql from 'mysql2/promise';
import pg from 'pg';
import { describe, test } from 'vitest';
import { until } from '../support/cli.js';
import { onEachDatabase } from '../support/databases.js';
import { libraryShop } from '../support/library.js';

/** The caller's own pool, of one connection. */
function poolOfOne(context, kind, location) {
  if (kind === 'sqlite') {
    const db = new Sqlite(location);
    context.onTestFinished(() => void db.close());
    return { pool: db, take: async () => ({ connection: db, run: (sql) => db.exec(sql), release() {} }) };
  }
  const pool =
    kind === 'mysql'
      ? mysql.createPool({ uri: location, connectionLimit: 1 })
      : new pg.Pool({ connectionString: location, max: 1 });
  pool.on('error', () => {});
  context.onTestFinished(() => pool.end());
  const take = async () => {
    const connection = await (kind === 'mysql' ? pool.getConnection() : pool.connect());
    return { connection, run: (sql) => connection.query(sql), release: () => connection.release() };
  };
  return { pool, take };
}

onEachDatabase('the library', (kind) => {
  test.concurrent('transact writes a row and its event, or neither, and consume applies each once', async (context) => {
    const { expect } = context;
    const { client, topic, event, rows, delivered } = await libraryShop(context, kind);
    const insert = (id, quantity) => (tx) =>
      tx.query('INSERT INTO t_order VALUES (:id, :quantity)', { id, quantity });
    const refusal = new Error('out of stock');
    const results = await Promise.allSettled([
      client.transact(event('a'), insert('a', 1)),
      client.transact(event('b'), insert('b', 0)),
      client.transact(event('c'), (tx) => insert('c', 1)(tx).then(() => Promise.reject(refusal))),
      client.transact(event('a'), insert('a', 1)),
    ]);
    expect(results).toMatchObject([
      { value: { outcome: 'committed', decision: 'commit', settled: true } },
      { reason: { code: 'DATABASE_ERROR' } },
      { reason: refusal },
      { value: { outcome: 'skipped', decision: 'commit' } },
    ]);
    expect((await client.transact(event('b'), insert('b', 2))).outcome).toBe('committed');
    expect([await rows(), await delivered(2)]).toEqual([
      ['a', 'b'],
      ['a', 'b'],
    ]);

    for (const applied of [2, 0]) {
      const options = { topic, group: `${topic}-stock`, max: 2, fromStart: true };
      expect(await client.consume(options, ({ key }, tx) => insert(`stock-${key}`, 1)(tx))).toMatchObject({
        applied,
      });
    }
    expect(await rows()).toEqual(['a', 'b', 'stock-a', 'stock-b']);
  });

  test.concurrent("finish believes the database, not the caller, and needs nothing from the caller's pool", async (context) => {
    const { expect } = context;
    const { client, database, event, rows, delivered } = await libraryShop(context, kind);
    const { pool, take } = poolOfOne(context, kind, database.location);
    const stray = await client.prepare(event('stray'));
    await expect(async () => stray.record(pool)).rejects.toMatchObject({ code: 'USAGE' });
    expect((await stray.finish()).outcome).toBe('rolledBack');

    const { connection, run, release } = await take();
    const receipts = [];
    for (const [key, ending] of [
      ['undone', 'ROLLBACK'],
      ['kept', 'COMMIT'],
    ]) {
      const prepared = await client.prepare(event(key));
      await run('BEGIN');
      await run(`INSERT INTO t_order VALUES ('${key}', 1)`);
      await prepared.record(connection);
      await run(ending);
      receipts.push(await prepared.finish());
    }
    release();
    expect(receipts).toMatchObject([
      { outcome: 'rolledBack', decision: undefined },
      { outcome: 'committed', settled: true },
    ]);
    expect([await rows(), await delivered(1)]).toEqual([['kept'], ['kept']]);
    await expect(client.prepare(event('kept'))).rejects.toMatchObject({ code: 'ALREADY_DECIDED' });
  });

  test.concurrent('record throws once the attempt is past its deadline', async (context) => {
    const { client, database, event } = await libraryShop(context, kind, { decideWithinMs: 200 });
    const prepared = await client.prepare(event('slow'));
    await until(async () => (await database.query('SELECT attempt FROM rmqtx_attempts')).length === 1);
    const { connection, run, release } = await poolOfOne(context, kind, database.location).take();
    await run('BEGIN');
    await context.expect(async () => prepared.record(connection)).rejects.toMatchObject({ code: 'FENCED' });
    await run('ROLLBACK');
    release();
  });
});

describe.concurrent('the library', () => {
  test('sends in bulk, checks, and reconciles as an async iterable', async (context) => {
    const { expect } = context;
    const { client, topic, event, delivered } = await libraryShop(context, 'sqlite');
    const stop = new AbortController();
    const checking = client.check({ signal: stop.signal });
    async function* events() {
      for (const decision of ['commit', 'rollback', 'unknown:commit', 'unknown'])
        yield { ...event(decision), decision };
    }
    expect(await client.sendAll(events())).toMatchObject({
      total: 4,
      committed: 1,
      rolledBack: 1,
      unknown: 2,
    });
    expect(await delivered(2)).toEqual(['commit', 'unknown:commit']);
    stop.abort();
    await checking;

    const run = client.reconcile({ topic });
    const findings = [];
    for await (const { key, verdict } of run) findings.push([key, verdict]);
    expect([findings, run.report.complete, run.report.counts.delivered]).toEqual([
      [['unknown', 'pending']],
      true,
      2,
    ]);
  });

  test('concurrent calls share commits, and close waits for them', async (context) => {
    const { client, database, event } = await libraryShop(context, 'sqlite');
    const sends = Array.from({ length: 500 }, (_, index) => client.send(event(`k${index}`)));
    await client.close();
    context.expect((await Promise.all(sends)).every(({ settled }) => settled)).toBe(true);
    const [[acknowledged, commits]] = await database.query(
      'SELECT COUNT(*), COUNT(DISTINCT started_ms) FROM rmqtx_events WHERE state = 4',
    );
    context.expect(Number(acknowledged)).toBe(500);
    context.expect(Number(commits)).toBeLessThan(250);
  });

  test('failures have stable codes', async (context) => {
    const { client, event, delivered } = await libraryShop(context, 'sqlite');
    const codeOf = (call) =>
      call.then(
        () => 'none',
        ({ code }) => code,
      );
    const withdrawal = new AbortController();
    const withdrawn = codeOf(client.send(event('withdrawn'), { signal: withdrawal.signal }));
    withdrawal.abort();
    await client.send(event('a'));
    const codes = [
      await withdrawn,
      await codeOf(client.send({ ...event('a'), body: 'other' })),
      await codeOf(client.send({ ...event('b'), key: 7 })),
      await codeOf(client.send({ ...event('b'), topic: 'NoSuchTopic' })),
      await codeOf(client.sendAll([event('c'), event('d e'), event('f')])),
      await codeOf(client.close().then(() => client.send(event('g')))),
    ];
    context
      .expect(codes)
      .toEqual(['ABORTED', 'KEY_CONFLICT', 'BAD_INPUT', 'TOPIC_NOT_FOUND', 'BAD_INPUT', 'ABORTED']);
    context.expect(await delivered(2)).toEqual(['a', 'c']);
  });
});
