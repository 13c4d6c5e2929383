import { randomBytes } from 'node:crypto';
import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import { prepareUserSql } from '../../src/db/user-sql.js';
import { openLedger } from '../../src/store/ledger/ledger.js';
import { ledgerTables } from '../../src/store/schema.js';
import { freshLedger, moveOf, numbered, user } from '../store/contract-support.js';
import { until } from '../support/cli.js';
import type { Scope } from '../support/cluster.js';
import { commitRelay } from '../support/database-relay.js';
import { queryOnce } from '../support/database-server.js';
import { freshDatabase, onEachServer, sharedServer } from '../support/databases.js';

async function opened(scope: Scope, location: string) {
  const ledger = await openLedger(location, true);
  scope.onTestFinished(() => ledger.db.close());
  return user(ledger);
}

onEachServer('an adapter', (kind) => {
  const pick = (postgres: string, mysql: string): string => (kind === 'postgres' ? postgres : mysql);

  test('runs the victim of a deadlock again, so that neither event fails', async (context) => {
    const one = await freshLedger(context, kind);
    const other = await one.another();
    await one.query(
      'CREATE TABLE stock (id INT PRIMARY KEY, sold INT); INSERT INTO stock VALUES (0, 0), (1, 0)',
    );
    const begun = await one.begin(['a', 'b']);
    let runs = 0;
    const moved = await Promise.all(
      [one, other].map(({ move }, index) =>
        move([
          moveOf(begun[index], 'commit', async (tx) => {
            await tx.run('UPDATE stock SET sold = sold + 1 WHERE id = ?', [index]);
            runs++;
            await until(() => runs >= 2, { intervalMs: 5 });
            await tx.run('UPDATE stock SET sold = sold + 1 WHERE id = ?', [1 - index]);
          }),
        ]),
      ),
    );
    expect(runs).toBeGreaterThan(2);
    expect(moved).toEqual([['moved'], ['moved']]);
    expect(await one.query('SELECT sold FROM stock')).toEqual([['2'], ['2']]);
  });

  test("makes no request for an event but the user's own statement", async (context) => {
    const relay = await commitRelay(context, (await freshDatabase(context, kind)).location);
    const { begin, move } = await opened(context, relay.location);
    const before = relay.requests;
    const begun = await begin(numbered('k', 200));
    await move(begun.map((each) => moveOf(each, 'commit', (tx) => tx.rows('SELECT 1'))));
    expect(relay.requests - before).toBeLessThan(200 + 30);
  });

  test('reports a COMMIT with no reply as an outage, and repeats no work', async (context) => {
    const { location, query } = await freshDatabase(context, kind);
    await query('CREATE TABLE orders (id INT)');
    const relay = await commitRelay(context, location);
    const { begin, move } = await opened(context, relay.location);
    const moves = [
      moveOf((await begin(['a']))[0], 'commit', (tx) => tx.run('INSERT INTO orders VALUES (1)')),
    ];
    relay.loseReplyAfter('INTO orders');
    await expect(move(moves)).rejects.toMatchObject({ code: 'DATABASE_UNREACHABLE' });
    expect(await move(moves)).toEqual(['overtaken']);
    expect(await query('SELECT id FROM orders')).toEqual([['1']]);
  });

  test('takes a time that ends in Z, and leaves the same text alone in a text column', async (context) => {
    const { open, query } = await freshDatabase(context, kind);
    await query(`CREATE TABLE orders (placed ${pick('TIMESTAMPTZ', 'TIMESTAMP')}, note TEXT)`);
    const db = await open();
    const [insert] = await prepareUserSql(db, '--sql', 'INSERT INTO orders VALUES (:at, :at)', 'change');
    const time = '2026-01-02T03:04:05.000Z';
    await db.execute(insert, [time, time]);
    const seconds = pick('extract(epoch FROM placed)', 'UNIX_TIMESTAMP(placed)');
    expect(await db.rows(`SELECT ${seconds}, note FROM orders`)).toEqual([[Date.parse(time) / 1000, time]]);
  });

  test('outlives the end of an idle connection', async (context) => {
    const { open, query } = await freshDatabase(context, kind);
    const db = await open();
    const session = async () =>
      (await db.rows(pick('SELECT pg_backend_pid()', 'SELECT CONNECTION_ID()')))[0][0];
    const first = await session();
    await query(pick(`SELECT pg_terminate_backend(${first})`, `KILL ${first}`));
    expect(await until(async () => (await session()) !== first)).toBe(true);
  });

  test('finishes a schema that a crash left half made', async (context) => {
    const { open, query, ledger } = await freshDatabase(context, kind);
    for (const sql of ledgerTables((await open()).dialect).slice(0, 4)) await query(sql);
    expect(await (await user(await ledger())).begin(['a'])).toMatchObject([{ kind: 'started' }]);
  });

  test('serves a user with no DDL rights, and explains each refusal', async (context) => {
    const name = `u${randomBytes(6).toString('hex')}`;
    const admin = await sharedServer(kind);
    await queryOnce(admin, `CREATE USER ${name} ${pick('PASSWORD', 'IDENTIFIED BY')} 's3cret/@'`);
    context.onTestFinished(async () => void (await queryOnce(admin, `DROP USER ${name}`)));
    const { location, open, query } = await freshDatabase(context, kind);
    const url = (changes = {}) =>
      Object.assign(new URL(location), { username: name, password: 's3cret/@' }, changes).href;
    const refusal = async (where: string) => {
      const error = await openLedger(where, true).catch((thrown) => thrown);
      expect(inspect(error, { depth: 9 })).not.toContain('s3cret');
      return error.code;
    };
    const grant = () =>
      query(`GRANT SELECT, INSERT, UPDATE, DELETE ON ${pick('ALL TABLES IN SCHEMA public', '*')} TO ${name}`);
    await grant();
    expect(await refusal(url({ password: 's3cret' }))).toBe('PERMISSION_DENIED');
    expect(await refusal(url({ password: '' }))).toBe('PERMISSION_DENIED');
    expect(await refusal(url())).toBe('PERMISSION_DENIED');
    expect(await refusal(`${location}_missing`)).toBe('USAGE');

    const { dialect } = await open();
    await query(ledgerTables(dialect).join(';'));
    await grant();
    const { begin, move } = await opened(context, url());
    expect(await move([moveOf((await begin(['a']))[0], 'commit')])).toEqual(['moved']);
  });

  if (kind === 'mysql') {
    test('names max_allowed_packet when a statement exceeds it, and keeps its connection', async (context) => {
      const db = await (await freshDatabase(context, kind)).open();
      const [[limit, session]] = await db.rows('SELECT @@max_allowed_packet, CONNECTION_ID()');
      await expect(db.rows('SELECT ?', [Buffer.alloc(limit / 2)])).rejects.toThrow('max_allowed_packet');
      expect(await db.rows('SELECT CONNECTION_ID()')).toEqual([[session]]);
    });
    return;
  }

  test('looks keys up in the index, even in a topic that the statistics have not seen', async (context) => {
    const { db, begin, topicId } = await freshLedger(context, kind);
    await begin(numbered('k', 20_000));
    const plan = async (topic: number) => {
      const sql = 'EXPLAIN SELECT * FROM rmqtx_events WHERE topic_id = ? AND business_key IN (?)';
      return (await db.rows(sql, [topic, numbered('k', 1000)], 'key-lookup')).join('\n');
    };
    expect(await plan(topicId)).toMatch(/Index Cond: .*business_key/);
    await db.run('ANALYZE rmqtx_events');
    expect(await plan(topicId + 1)).toMatch(/Index Cond: .*business_key/);
  });

  test('does not take a COMMIT answered with ROLLBACK for a commit', async (context) => {
    const db = await (await freshDatabase(context, kind)).open();
    await expect(db.transaction((tx) => tx.rows('SELECT 1 / 0').catch(() => {}))).rejects.toThrow(
      'rolled back',
    );
  });

  test.for([
    ['off', 'on'],
    ['remote_apply', 'remote_apply'],
  ])('commits under synchronous_commit=%s as %s', async ([set, used], context) => {
    const { location, open, query } = await freshDatabase(context, kind);
    await query(`ALTER DATABASE ${new URL(location).pathname.slice(1)} SET synchronous_commit = ${set}`);
    expect(await (await open()).transaction((tx) => tx.rows('SHOW synchronous_commit'))).toEqual([[used]]);
  });
});
