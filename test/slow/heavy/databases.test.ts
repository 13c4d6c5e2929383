import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { openDatabase } from '../../../src/db/open.js';
import { systemClock } from '../../../src/util/clock.js';
import { makeCertificates } from '../../support/certificates.js';
import { until } from '../../support/cli.js';
import { sharedCluster } from '../../support/cluster.js';
import { commitRelay } from '../../support/database-relay.js';
import { freshDatabase, onEachServer, ownServer } from '../../support/databases.js';
import { orders } from '../../support/orders.js';
import { startRelay } from '../../support/relay.js';

// With no unique key, work that ran twice would show.
const ORDERS = 'CREATE TABLE orders (id VARCHAR(20))';
const SQL = ['--sql', 'INSERT INTO orders VALUES (:key)'];

function orderKeys(count: number): string[] {
  return Array.from({ length: count }, (_, index) => `order-${index + 1}`).sort();
}

const cluster = await sharedCluster('twoMasters');

onEachServer('a shared ledger', (kind) => {
  test.concurrent('gives each key one row and one message through a race and a restart', async (context) => {
    const count = 4000;
    const server = await ownServer(context, kind);
    const { location, query, ledger } = await freshDatabase(context, kind, server.url);
    const { cli, topic, send, reconcile, messages } = await orders(context, cluster.namesrv);
    cli.env.RMQTX_LEDGER = location;
    await query(ORDERS);
    await ledger();
    const stored = async () => (await query('SELECT id FROM orders')).flat().sort();

    const daemons = [1, 2, 3].map(() => cli.start(['check-daemon']));
    const flags = [
      '--count',
      String(count),
      '--max-in-flight',
      '64',
      '--script',
      'commit,commit,unknown:commit',
    ];
    const senders = [1, 2].map(() => send(...flags, ...SQL));
    await until(async () => (await stored()).length > count / 8, { intervalMs: 20 });
    await server.kill();
    const killedMs = Date.now();
    await server.start();
    await Promise.all(senders);
    expect(await query(`SELECT 1 FROM rmqtx_events WHERE started_ms > ${killedMs} LIMIT 1`)).toHaveLength(1);

    expect(await stored()).toEqual(orderKeys(count));
    const onTopic = async () => {
      const { delivered, duplicate } = (await reconcile()).json.counts;
      return delivered + duplicate === count;
    };
    await until(onTopic, { intervalMs: 2000 });
    const found = await messages();
    expect(found.map(({ keys }) => keys).sort()).toEqual(orderKeys(count));
    expect(
      (await query('SELECT DISTINCT broker FROM rmqtx_queues q JOIN rmqtx_sightings s ON s.queue_ref = q.id'))
        .length,
    ).toBe(2);
    for (const daemon of daemons) expect((await daemon.kill()).code).toBe(0);
    expect((await cli.run(['reconcile', topic])).code).toBe(0);
  });

  test.concurrent('delivers once when the reply to a COMMIT is lost', async (context) => {
    const { location, query } = await freshDatabase(context, kind);
    const relay = await commitRelay(context, location);
    const { send, keys } = await orders(context, cluster.namesrv);
    await query(ORDERS);
    relay.loseReplyAfter('UPDATE rmqtx_events SET');
    const sent = await send('--count', '5', '--ledger', relay.location, '--wait', ...SQL);
    expect(relay.lostReplies).toBe(1);
    expect(sent).toMatchObject({ code: 0, json: { committed: 5 } });
    expect((await query('SELECT id FROM orders')).flat().sort()).toEqual(orderKeys(5));
    await until(async () => (await keys()).length >= 5);
    expect(await keys()).toEqual(orderKeys(5));
  });

  test.concurrent('waits for a slow statement, but not for a silent connection', async (context) => {
    const url = new URL((await freshDatabase(context, kind)).location);
    const relay = await startRelay(context, url.host, { raw: true });
    const db = await openDatabase(Object.assign(url, { host: relay.address }).href, {}, systemClock);
    context.onTestFinished(() => db.close());
    await db.rows(kind === 'postgres' ? 'SELECT pg_sleep(9)' : 'SELECT SLEEP(9)');
    expect(relay.connections).toBeGreaterThan(1);
    relay.silence();
    await expect(db.rows('SELECT 1')).rejects.toMatchObject({ code: 'DATABASE_UNREACHABLE' });
    relay.restore();
    expect(await db.rows('SELECT 1')).toEqual([[1]]);
  });

  test.concurrent("verifies the server's certificate and name over TLS", async (context) => {
    const { ca, server: tls } = await makeCertificates();
    const { url, home } = await ownServer(context, kind, { tls });
    const caFile = join(home, 'ca.pem');
    writeFileSync(caFile, ca);
    const encrypted =
      kind === 'postgres'
        ? 'SELECT version FROM pg_stat_ssl WHERE pid = pg_backend_pid()'
        : `SHOW STATUS LIKE 'Ssl_version'`;
    const version = async (location: string) => {
      const db = await openDatabase(location, {}, systemClock);
      return (await db.rows(encrypted).finally(() => db.close()))[0].at(-1);
    };
    const misnamed = url.replace('127.0.0.1', 'localhost');
    expect(await version(`${url}?sslmode=verify-full&sslrootcert=${caFile}`)).toMatch(/^TLS/);
    expect(await version(`${misnamed}?ssl-mode=VERIFY_CA&ssl-ca=${caFile}`)).toMatch(/^TLS/);
    for (const location of [`${url}?sslmode=require`, `${misnamed}?sslrootcert=${caFile}`]) {
      await expect(version(location)).rejects.toMatchObject({
        code: 'PERMISSION_DENIED',
        message: expect.stringMatching(/certificate/),
      });
    }
  });
});
