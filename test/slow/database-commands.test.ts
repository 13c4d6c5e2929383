import { chmodSync, copyFileSync, existsSync, readdirSync, renameSync, statSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import Sqlite from 'better-sqlite3';
import { expect, test } from 'vitest';
import { QUIET_CLIENT_SECONDS } from '../../src/db/server/driver.js';
import { connect } from '../../src/index.js';
import { markerFor } from '../../src/model/marker.js';
import { until } from '../support/cli.js';
import { shared } from '../support/cluster.js';
import { startDaemon } from '../support/daemon.js';
import { connectTo, describeOn, freshDatabase, onEachServer } from '../support/databases.js';
import { orders } from '../support/orders.js';
import { commandCases } from './database-cases.js';

const PRUNE = ['ledger', 'prune', '--older-than', '0s', '--json'];

onEachServer('the commands', commandCases);

test.concurrent('a check for a delivered, pruned event makes no second copy', async (context) => {
  const { cli, cluster, topic, send, reconcile, keys, event, withLedger } = await orders(context);
  await send('--count', '1');
  expect((await cli.ok(PRUNE)).json).toMatchObject({ pruned: 0, unverified: 1 });
  await until(async () => (await reconcile()).code === 0);
  expect((await cli.ok([...PRUNE, '--dry-run'])).json).toMatchObject({ pruned: 1, dryRun: true });
  expect((await cli.ok(PRUNE)).json).toMatchObject({ pruned: 1, bytes: 256, unverified: 0 });

  // What a broker holds when it has lost the record that the half was ended.
  const { attempt, queue, state } = await event('order-1');
  expect(state).toBe('seen');
  const { id, group } = await withLedger((ledger) => ledger);
  const half = {
    event: { topic, key: 'order-1', body: Buffer.from('x') },
    messageId: markerFor(id, attempt),
    group,
    queue,
  };
  await cluster.producer.queues(topic);
  expect(await new Promise((done) => cluster.producer.sendHalf(half, done))).toMatchObject({
    kind: 'stored',
  });
  const daemon = await startDaemon(cli);
  await daemon.logged({ key: 'order-1', answer: 'rollback', reason: 'already-delivered' });
  expect((await send('--count', '1')).json).toMatchObject({ skipped: 1 });
  expect(await keys()).toEqual(['order-1']);
  expect(await reconcile('--full')).toMatchObject({ code: 0, json: { counts: { delivered: 1 } } });
});

test.concurrent('backup, export and prune run while a sender does', async (context) => {
  const { cli, topic, send, reconcile, withLedger } = await orders(context);
  await send('--count', '5000', '--size', '16', '--script', 'commit,rollback');
  await send('--count', '3', '--key-prefix', 'held-', '--script', 'unknown');
  await until(async () => (await reconcile()).json.counts.delivered === 2500);
  chmodSync(cli.path('rmqtx.db'), 0o600);

  const sender = cli.start(['send', topic, '--file', '-', '--json']);
  let fed = 0;
  const feeding = setInterval(() => sender.stdin.write(`{"key":"live-${fed++}"}\n`), 10);
  context.onTestFinished(() => clearInterval(feeding));
  await until(() => withLedger(async ({ events }) => (await events.find([{ topic, key: 'live-0' }]))[0]));
  const [pruned, backup, exported] = await Promise.all([
    cli.ok(PRUNE),
    cli.ok(['ledger', 'backup', 'copy.db', '--json']),
    cli.ok(['ledger', 'export', '--json']),
  ]);
  clearInterval(feeding);
  sender.stdin.end();
  expect(await sender.exit).toMatchObject({ code: 0, json: { committed: fed, failed: 0 } });
  expect(pruned.json.pruned).toBe(5000);
  expect(new Set(exported.json.events.map(({ key }) => key)).size).toBe(exported.json.events.length);
  expect(exported.json.events.length).toBeGreaterThan(5003);
  const left = await withLedger(({ db }) => db.rows('SELECT COUNT(*) FROM rmqtx_payloads'));
  expect(left).toEqual([[3 + fed]]);

  expect(backup.json.events).toBeGreaterThan(5003);
  expect(statSync(cli.path('copy.db')).mode & 0o777).toBe(0o600);
  expect(readdirSync(cli.dir).filter((name) => /copy|backup/.test(name))).toEqual(['copy.db']);
  for (const taken of ['copy.db', 'rmqtx.db', 'nowhere/copy.db']) {
    expect((await cli.run(['ledger', 'backup', taken])).code).toBe(2);
  }
  expect(existsSync(cli.path('nowhere'))).toBe(false);
  const copy = new Sqlite(cli.path('copy.db'));
  expect(copy.pragma('journal_mode', { simple: true })).toBe('wal');
  expect(copy.pragma('integrity_check', { simple: true })).toBe('ok');
  copy.close();
  expect((await send('--count', '2', '--size', '16', '--ledger', 'copy.db')).json).toMatchObject({
    skipped: 2,
  });
});

onEachServer('a ledger made from the printed schema', (kind) => {
  test.concurrent('sends, exports and prunes with no right to create tables', async (context) => {
    const { cli, topic, reconcile } = await orders(context);
    const { location, query } = await freshDatabase(context, kind);
    const { statements } = (await cli.ok(['ledger', 'schema', '--dialect', kind, '--json'])).json;
    for (const statement of [...statements, ...statements]) await query(statement);
    const user = new URL(location).pathname.slice(1);
    const tables = kind === 'postgres' ? 'ALL TABLES IN SCHEMA public' : `${user}.*`;
    await query(`CREATE USER ${user} ${kind === 'postgres' ? 'PASSWORD' : 'IDENTIFIED BY'} 'pw'`);
    await query(`GRANT SELECT, INSERT, UPDATE, DELETE ON ${tables} TO ${user}`);
    cli.env.RMQTX_LEDGER = Object.assign(new URL(location), { username: user, password: 'pw' }).href;

    await cli.ok(['send', topic, '--count', '4', '--script', 'commit,unknown:commit']);
    await cli.ok(['check-daemon', '--until-settled']);
    await until(async () => (await reconcile()).code === 0);
    expect((await cli.ok(['ledger', 'export', '--payloads', '--json'])).json.events).toHaveLength(4);
    await until(async () => (await cli.ok(PRUNE)).json.unverified === 0);
    expect(await query('SELECT COUNT(*) FROM rmqtx_payloads')).toEqual([['0']]);
    if (kind === 'postgres') await query(`DROP OWNED BY ${user}`);
    await query(`DROP USER ${user}`);
  });
});

test.concurrent('a daemon notices that its SQLite ledger was swapped for a backup', async (context) => {
  const { cli, send } = await orders(context);
  await send('--count', '1');
  await cli.ok(['ledger', 'backup', 'copy.db']);
  const daemon = await startDaemon(cli);
  await daemon.ready();
  for (const suffix of ['', '-wal', '-shm'])
    renameSync(cli.path(`rmqtx.db${suffix}`), cli.path(`old.db${suffix}`));
  copyFileSync(cli.path('copy.db'), cli.path('rmqtx.db'));
  expect(await daemon.unready(/replaced/)).toContain('rmqtx.db');
});

onEachServer('slow work on a lent connection', (kind) => {
  test.concurrent("outlasts the server's limit on quiet transactions, and fails as itself", async (context) => {
    const db = await (await freshDatabase(context, kind)).open();
    const error = new Error('out of stock');
    const work = () => sleep((QUIET_CLIENT_SECONDS + 2) * 1000).then(() => Promise.reject(error));
    const terms = { withinMs: 300_000, late: () => new Error('late') };
    expect(await db.transaction((tx) => tx.lend(work, terms), 'lent')).toEqual({ error });
  });
});

describeOn(['postgres'], "a ledger on the URL's search path", (kind) => {
  test.concurrent('is found by record on a connection that has another', async (context) => {
    const { topic } = await orders(context);
    const { location, query } = await freshDatabase(context, kind);
    await query('CREATE SCHEMA ledger');
    const client = await connect({
      namesrv: shared.namesrv,
      ledger: `${location}?options=-csearch_path%3Dledger`,
    });
    const own = await connectTo(location);
    const prepared = await client.prepare({ topic, key: 'a', body: 'x' });
    await own.query('BEGIN');
    await prepared.record(own.native);
    await own.query('COMMIT');
    await prepared.finish();
    await Promise.all([client.close(), own.close()]);
    expect(await query('SELECT business_key FROM ledger.rmqtx_events')).toEqual([['a']]);
  });
});
