import { copyFileSync } from 'node:fs';
import Sqlite from 'better-sqlite3';
import { expect, test } from 'vitest';
import { shop } from '../support/shop.js';

const TABLE = 'CREATE TABLE effects (what TEXT)';
const NOTE = ['--sql', "INSERT INTO effects VALUES (:key || ' ' || :tag || ' ' || :body)"];
const EFFECTS = 'SELECT what FROM effects ORDER BY 1';
const event = (key, tag, body = 'x') => ({ key, tag, body, queueId: 0 });

test.concurrent('an event is its key and tag, and other content under both is parked', async (context) => {
  const { publish, consume, consumeArgs, cli, db, column } = await shop(context);
  await db.query(TABLE);
  const tags = ['created', 'paid', 'shipped', 'paid'];
  await publish([...tags.map((tag) => event('o1', tag)), event('o1', 'paid', 'y'), event('o1', 'paid', 'z')]);
  expect(await consume(...NOTE)).toMatchObject({ code: 1, json: { applied: 3, duplicates: 1, parked: 2 } });
  expect((await cli.ok(consumeArgs('--parked'))).json.parked).toMatchObject(
    Array(2).fill({ key: 'o1', tag: 'paid', reason: expect.stringContaining('conflict') }),
  );
  await publish([event('o1', 'paid', 'y')]);
  expect(await consume(...NOTE, '--retry-parked', '--on-other-content', 'apply')).toMatchObject({
    code: 0,
    json: { applied: 2, duplicates: 1 },
  });
  await publish([event('o1', 'paid', 'skipped')]);
  expect((await consume(...NOTE, '--on-other-content', 'skip')).json).toMatchObject({ duplicates: 1 });
  expect(await column(EFFECTS)).toEqual([
    'o1 created x',
    'o1 paid x',
    'o1 paid y',
    'o1 paid z',
    'o1 shipped x',
  ]);
});

test.concurrent('keys of format 1 are not applied twice, and their later events are not dropped', async (context) => {
  const { publish, consume, cli, topic, group } = await shop(context);
  const path = cli.path('old.db');
  copyFileSync('fixtures/ledgers/format-1.db', path);
  const old = new Sqlite(path);
  context.onTestFinished(() => void old.close());
  await publish([event('one', 'created'), event('two', 'created'), event('two', 'paid')]);
  old.exec(`${TABLE}; INSERT INTO rmqtx_inboxes VALUES (9, '${topic}', '${group}', 1);
    INSERT INTO rmqtx_inbox_positions VALUES (9, 'broker-a', 0, '', 3, NULL)`);
  for (const key of ['one', 'two', 'expired'])
    old.exec(`INSERT INTO rmqtx_inbox_keys VALUES (9, '${key}', ${Date.now()})`);
  await publish([
    event('one', 'created'),
    event('one', 'paid'),
    event('two', 'paid'),
    event('two', 'shipped'),
  ]);
  await publish([event('expired', 'paid')]);

  const flags = [...NOTE, '--ledger', path, '--adopt-cluster', '--on-other-content', 'apply'];
  expect(await consume(...flags)).toMatchObject({ code: 1, json: { applied: 2, duplicates: 1, parked: 2 } });
  expect((await consume(...flags, '--retry-parked', 'two')).json).toMatchObject({ applied: 1 });
  expect((await consume(...flags, '--from-start')).json).toMatchObject({ received: 8, applied: 0 });
  expect(old.prepare(EFFECTS).pluck().all()).toEqual(['one paid x', 'two paid x', 'two shipped x']);
});

test.concurrent('without a group it only looks, by key, tag and time', async (context) => {
  const { publish, cli, topic } = await shop(context);
  await publish([{ ...event('o1', 'created'), queueId: 3 }]);
  await publish([event('o1', 'paid'), event('o2', 'paid')]);
  const look = (...args) => cli.ok(['consume', topic, ...args], { env: { RMQTX_LEDGER: 'none.db' } });
  expect((await look('--key', 'o1')).stdout).toBe('o1\tcreated\tx\no1\tpaid\tx\n');
  expect((await look('--tag', 'paid', '--since', '1h', '--max', '1', '--json')).json).toMatchObject({
    events: [{ topic, key: 'o1', tag: 'paid' }],
  });
  expect((await look('--since', new Date(Date.now() + 60_000).toISOString())).stdout).toBe('');
  expect((await look('--tag', 'PAID')).stderr).toContain('Tags present: created, paid');
  expect(() => cli.read('none.db')).toThrow('ENOENT');
});

test.concurrent("printing leaves a service's offsets alone, and --tag filters a group's work", async (context) => {
  const { publish, consume, cluster, topic, group, db, column } = await shop(context);
  const { reader, groups } = cluster.direct;
  await db.query(TABLE);
  await publish([event('o1', 'paid'), event('o2', 'created'), event('o2', 'paid')]);
  const [queue] = await reader.queues(topic);
  await groups.ensure(queue.broker, group);
  await groups.commitOffset(group, queue, 1);
  expect(await consume()).toMatchObject({ code: 2, stderr: expect.stringContaining('leave out --group') });
  expect(await reader.groupOffset(group, queue)).toBe(1);
  expect((await consume(...NOTE, '--tag', 'paid||shipped')).json).toMatchObject({ applied: 1, filtered: 1 });
  expect(await column(EFFECTS)).toEqual(['o2 paid x']);
  expect(await reader.groupOffset(group, queue)).toBe(3);
});
