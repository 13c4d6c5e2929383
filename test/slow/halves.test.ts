import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { storeOf } from '../../src/dev/config.js';
import { createTopic, deleteTopic, describeTopic, requireTransactional } from '../../src/jobs/topic/topic.js';
import { client, collect, end } from '../broker/remoting/client.js';
import { until } from '../support/cli.js';
import { ownCluster, shared, sharedCluster, uniqueTopic } from '../support/cluster.js';

async function start(context, options) {
  const cluster = await ownCluster(context, options);
  const mq = client(context, cluster.namesrv);
  const created = await createTopic(mq, 'Orders', { queues: 1 });
  return { cluster, mq, created, queues: await mq.producer.queues('Orders') };
}

async function leaveTwoOfSix(mq, queue) {
  for (const [i, decision] of ['commit', 'rollback', undefined, 'commit', 'rollback', undefined].entries()) {
    await (decision ? mq.decide(queue, `k${i}`, decision) : mq.half(queue, `k${i}`));
  }
}

const listed = (mq, expected) =>
  until(async () => expect(await mq.pending('Orders')).toEqual(expected) ?? true, { timeoutMs: 60_000 });

test('4.9.7 lists halves exactly, even before its first check pass', async (context) => {
  const brokerSettings = { transactionCheckInterval: 3_600_000 };
  const { mq, created, queues } = await start(context, { version: '4.9.7', brokerSettings });
  expect(created).toMatchObject([{ type: undefined, result: 'created' }]);
  await requireTransactional(mq, 'Orders');
  await leaveTwoOfSix(mq, queues[0]);
  await listed(mq, ['k2 pending', 'k5 pending']);
  expect(await describeTopic(mq, 'Orders')).toMatchObject([{ messages: 2 }]);
  await mq.direct.groups.ensure('broker-a', 'readers');
  await mq.direct.groups.commitOffset('readers', queues[0], 1);
  expect(await mq.direct.reader.groupOffset('readers', queues[0])).toBe(1);
  expect(await mq.direct.topics.list()).toEqual(['Orders']);
});

test.concurrent.for(['4.9.7', '5.5.1'])(
  '%s lists a discarded half, and resumes it',
  async (version, context) => {
    const { expect } = context;
    const mq = client(context, (version === '4.9.7' ? await sharedCluster(version) : shared).namesrv);
    const { reader, brokers } = mq.direct;
    const topic = uniqueTopic();
    await createTopic(mq, topic, { queues: 1 });
    const [queue] = await mq.producer.queues(topic);
    await mq.decide(queue, 'done', 'commit');
    await mq.half(queue, 'dropped', { properties: { TRANSACTION_CHECK_TIMES: '57' } });
    const record = await until(async () => (await collect(reader.discardedHalves('broker-a', topic)))[0]);
    expect([record.half.keys, record.group, record.state, record.checks]).toEqual([
      'dropped',
      topic,
      'discarded',
      60,
    ]);
    await until(async () => (await mq.pending(topic)).length === 0);
    const check = mq.nextCheck(topic);
    await brokers.resumeHalf(record);
    expect(await end((await check).handle, 'commit')).toEqual({ kind: 'acknowledged' });
    await until(async () => (await reader.findByKey('broker-a', topic, 'dropped')).length === 1);
  },
);

test('RocksDB mode lists unended halves as possibly pending', async (context) => {
  const brokerSettings = { transRocksDBEnable: true, transWriteOriginTransHalfEnable: false };
  const { mq, queues } = await start(context, { brokerSettings });
  await leaveTwoOfSix(mq, queues[0]);
  await listed(mq, ['k2 possibly-pending', 'k5 possibly-pending']);
  const { half, handle, checks } = await mq.nextCheck('Orders');
  expect([half.topic, checks]).toEqual(['Orders', undefined]);
  await end(handle, 'commit');
  await listed(mq, [`${half.keys === 'k2' ? 'k5' : 'k2'} possibly-pending`]);
});

test('two masters, one of which goes down and comes back with its oldest file expired', async (context) => {
  const brokerSettings = { flushDiskType: 'SYNC_FLUSH' };
  const { cluster, mq, queues } = await start(context, { masters: 2, brokerSettings });
  const [onA, onB] = queues;
  expect([onA.broker, onB.broker]).toEqual(['broker-a', 'broker-b']);
  await createTopic(mq, 'Idle', { queues: 1 });
  const idle = { ...onB, topic: 'Idle' };
  await mq.decide(idle, 'old', 'commit');
  const oldMs = (await until(async () => (await mq.direct.reader.pull(idle, 0, 1)).messages[0])).storedMs;
  for (let i = 0; i < 4; i++) await mq.decide(onB, `big${i}`, 'commit', { body: Buffer.alloc(3_000_000) });
  const newest = await until(async () => (await mq.direct.reader.pull(onB, 3, 1)).messages[0]);
  const handle = await mq.half(onB, 'cut');

  await cluster.brokers[1].kill();
  await until(() => !handle.alive);
  expect(await mq.producer.queues('Orders')).toEqual([onA]);
  await requireTransactional(mq, 'Orders');
  await expect(mq.direct.reader.range(onB)).rejects.toMatchObject({ code: 'BROKER_UNREACHABLE' });

  await rm(join(storeOf(cluster.home, 'broker-b'), 'commitlog', '0'.repeat(20)));
  await cluster.brokers[1].start();
  expect((await mq.direct.reader.range(onB)).min).toBeGreaterThan(0);
  for (const queue of [idle, onB]) {
    const keptSinceMs = await mq.direct.reader.keptSinceMs(queue);
    expect(keptSinceMs).toBeGreaterThan(oldMs);
    expect(keptSinceMs).toBeLessThanOrEqual(newest.storedMs);
  }
  expect(await deleteTopic(mq, 'Orders')).toEqual(['broker-a', 'broker-b']);
});
