import { expect, test } from 'vitest';
import { connect } from '../../src/index.js';
import { until } from '../support/cli.js';
import { shared, uniqueTopic } from '../support/cluster.js';
import { connectTo, kindOf } from '../support/databases.js';
import { shop } from '../support/shop.js';

/** What every command that uses a database must do on every server. */
export function commandCases(server) {
  const isPostgres = kindOf(server) === 'postgres';

  test.concurrent('send, resolve, check, reconcile, consume, audit, stand in and relay', async (context) => {
    const { cli, db, cluster, topic, send, reconcile, consume, outbox, relay, keys, column } = await shop(
      context,
      server,
    );
    const { host, pathname, username } = new URL(db.location);
    cli.env.RMQTX_LEDGER = isPostgres
      ? `postgresql://${username}@${host}${pathname}?schema=public&connection_limit=5&sslmode=prefer`
      : `jdbc:mysql://${host}${pathname}?useUnicode=true&serverTimezone=GMT%2B8&useSSL=true&user=${username}`;
    await db.query(
      'CREATE TABLE sales (id VARCHAR(20) PRIMARY KEY, amount NUMERIC(9, 2) NOT NULL, placed TIMESTAMP)',
    );
    await db.query('CREATE TABLE effects (id VARCHAR(20))');
    const rows = ['a,1.50,commit', 'b,2,rollback', 'c,3,unknown:commit', 'd,much,commit'];
    const file = cli.write(
      'sales.csv',
      `key,amount,decision,placed\n${rows.map((row) => `${row},2026-01-02T03:04:05\n`).join('')}`,
    );

    const sent = await send('--file', file, '--sql', 'INSERT INTO sales VALUES (:key, :amount, :placed)');
    expect(sent.json).toMatchObject({ committed: 1, rolledBack: 1, unknown: 1, failed: 1 });
    expect(await db.query('SELECT id, amount FROM sales ORDER BY id')).toEqual([
      ['a', '1.50'],
      ['c', '3.00'],
    ]);

    await send('--key', 'e', '--body', 'held', '--script', 'unknown');
    await cli.ok(['resolve', topic, 'e', '--rollback']);
    await cli.ok(['check-daemon', '--until-settled']);
    expect((await reconcile()).json).toMatchObject({
      complete: true,
      counts: { delivered: 2, 'rolled-back': 2, unsent: 1 },
    });
    expect(await keys()).toEqual(['a', 'c']);

    expect((await consume('--sql', 'INSERT INTO effects VALUES (:key)')).code).toBe(0);
    expect(await column('SELECT id FROM effects ORDER BY id')).toEqual(['a', 'c']);
    expect(await reconcile('--query', 'SELECT id FROM sales')).toMatchObject({
      code: 0,
      json: { counts: { delivered: 2 } },
    });
    await cli.ok(['ledger', 'prune', '--older-than', '0s']);

    const group = uniqueTopic('service');
    const [queue] = await cluster.producer.queues(topic);
    const half = { event: { topic, key: 'f', body: Buffer.from('x') }, messageId: group, group, queue };
    await db.query(`INSERT INTO sales VALUES ('f', 1, CURRENT_TIMESTAMP)`);
    await new Promise((done) => cluster.producer.sendHalf(half, done));
    const query = 'SELECT id FROM sales WHERE id = :key';
    const standIn = cli.start([
      'check-daemon',
      '--group',
      group,
      '--topic',
      topic,
      '--check-sql',
      query,
      '--min-age',
      '0s',
    ]);
    await Promise.race([until(async () => (await keys()).includes('f')), standIn.exit]);
    expect(await keys(), (await standIn.kill()).stderr).toContain('f');

    // Behind a pooler, this insert gets a session that the audit and the stand-in have used.
    await outbox([['o', 'x']]);
    expect(await relay()).toMatchObject({ code: 0, json: { sent: 1 } });
  });

  test.concurrent("a ledger in a schema of its own serves work and record on the user's tables", async (context) => {
    const { cli, db, topic, keys, column, visible } = await shop(context, server);
    const ledgerSchema = `${new URL(db.location).pathname.slice(1)}-Ledger`;
    const quoted = isPostgres ? `"${ledgerSchema}"` : `\`${ledgerSchema}\``;
    await db.query('CREATE TABLE sales (id VARCHAR(20))');
    const client = await connect({ namesrv: shared.namesrv, ledger: db.location, ledgerSchema });
    const own = await connectTo(db.location);
    try {
      await client.transact({ topic, key: 'a', body: 'x' }, (tx) =>
        tx.connection.query(`INSERT INTO sales VALUES ('a')`),
      );
      const prepared = await client.prepare({ topic, key: 'b', body: 'x' });
      await own.query('BEGIN');
      await prepared.record(own.native);
      await own.query('COMMIT');
      expect(await prepared.finish()).toMatchObject({ decision: 'commit' });
    } finally {
      await Promise.all([client.close(), own.close()]);
    }
    await visible(2);
    expect(await keys()).toEqual(['a', 'b']);
    expect(await column(`SELECT business_key FROM ${quoted}.rmqtx_events ORDER BY 1`)).toEqual(['a', 'b']);

    expect((await cli.run(['ledger', 'export', '--json'])).json.error.code).toBe('LEDGER_NOT_FOUND');
    cli.env.RMQTX_LEDGER_SCHEMA = ledgerSchema;
    await db.query((await cli.ok(['ledger', 'schema'])).stdout);
    await cli.ok([
      'consume',
      topic,
      '--group',
      topic,
      '--until-idle',
      '0s',
      '--sql',
      'INSERT INTO sales VALUES (:key)',
    ]);
    expect((await cli.ok(['reconcile', '--json'])).json.counts.delivered).toBe(2);
    await cli.ok(['status']);
    expect(await column('SELECT id FROM sales ORDER BY id')).toEqual(['a', 'a', 'b']);
    await db.query(`DROP SCHEMA ${quoted} ${isPostgres ? 'CASCADE' : ''}`);
  });
}
