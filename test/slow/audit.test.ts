import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { storeOf } from '../../src/dev/config.js';
import { shop, WITH_TIMES } from '../e2e/audit-shop.js';
import { until } from '../support/cli.js';
import { ownCluster } from '../support/cluster.js';
import { freshDatabase, onEachServer } from '../support/databases.js';
import { verdicts } from '../support/orders.js';

const TIME_TYPES = { postgres: ['timestamptz', 'timestamp'], mysql: ['timestamp', 'datetime'] };

onEachServer('an audit', (kind) => {
  for (const type of TIME_TYPES[kind]) {
    test.concurrent(`binds its window to a ${type} column`, async (context) => {
      const { cli, topic, message } = await shop(context);
      const { location, query } = await freshDatabase(context, kind);
      await query(`create table t_order (order_id bigint, created_at ${type})`);
      await query(
        `insert into t_order values (9007199254740993, now()), (2, now()), (3, now() - interval '2' hour)`,
      );
      await message('9007199254740993');
      await message('9007199254740992');

      const sql =
        'select order_id, created_at from t_order where created_at >= :since and created_at < :until';
      const flags = ['--db', location, '--query', sql, '--key-from', 'json:/order/id', '--since', '1h'];
      const result = await cli.run(['reconcile', topic, ...flags, '--json']);
      expect(result.json).toMatchObject({ complete: true, counts: { delivered: 1 } });
      expect(verdicts(result)).toEqual({ 2: 'lost', '9007199254740992': 'phantom' });
      const { time } = result.json.findings.find(({ key }) => key === '2');
      expect(Date.parse(time)).toBeGreaterThan(Date.parse(result.json.window.since));
    });
  }
});

test.concurrent('a discarded half is repaired once, and rows whose messages expired are not lost', async (context) => {
  const brokerSettings = { transactionCheckMax: 2, flushDiskType: 'SYNC_FLUSH' };
  const { namesrv, brokers, home } = await ownCluster(context, { brokerSettings });
  const { cluster, topic, half, order, row, audit, messages } = await shop(context, namesrv);
  const now = () => new Date().toISOString();
  await half('forgotten');
  row('forgotten', now());
  await until(async () => verdicts(await audit()).forgotten === 'discarded');

  const repair = () => audit(WITH_TIMES, '--repair', '--yes');
  expect(await repair()).toMatchObject({ code: 0, json: { repairs: { resent: 1 } } });
  expect(await repair()).toMatchObject({ code: 0, json: { counts: { delivered: 1 } } });
  expect(await messages()).toHaveLength(1);

  // These fill the first file of the commit log, and expiry deletes whole files.
  for (let index = 0; index < 4; index++)
    await order(`big-${index}`, now(), { body: Buffer.alloc(3_000_000) });
  await brokers[0].kill();
  await rm(join(storeOf(home, 'broker-a'), 'commitlog', '0'.repeat(20)));
  await brokers[0].start();
  await until(() => cluster.direct.reader.queues(topic));
  row('missing', new Date(Date.now() + 60_000).toISOString());

  const timed = await audit(WITH_TIMES);
  expect(verdicts(timed)).toMatchObject({ forgotten: 'expired', missing: 'lost' });
  expect(timed.json).toMatchObject({
    complete: false,
    counts: { lost: 1 },
    window: { since: expect.any(String) },
  });
  expect(await audit()).toMatchObject({ code: 4, json: { counts: { lost: 0 } } });
});
