import { expect, test } from 'vitest';
import { Connection } from '../../src/broker/remoting/connection.js';
import { scanQueue } from '../../src/broker/scan.js';
import { createTopic } from '../../src/jobs/topic/topic.js';
import { client, collect, end } from '../broker/remoting/client.js';
import { until } from '../support/cli.js';
import { shared, uniqueTopic } from '../support/cluster.js';
import { startRelay } from '../support/relay.js';

async function withTopic(context) {
  const mq = client(context, shared.namesrv);
  const topic = uniqueTopic();
  await createTopic(mq, topic, { queues: 1 });
  const [queue] = await mq.producer.queues(topic);
  const read = async (count) => {
    await until(async () => (await mq.direct.reader.range(queue)).max === count);
    return (await collect(scanQueue(mq.direct.reader, queue, 0, count))).flat();
  };
  return { mq, topic, queue, read };
}

test.concurrent('a commit is delivered with its exact payload, and a rollback is not', async (context) => {
  const { mq, topic, queue, read } = await withTopic(context);
  const payload = {
    body: Buffer.from([0, 1, 2, 255]),
    tag: '已付',
    properties: { constructor: 'a=b', 名: '值' },
  };
  await mq.decide(queue, 'gone', 'rollback');
  await mq.decide(queue, '订单-1', 'commit', payload);
  const [{ keys, body, tag, properties, topic: storedTopic }] = await read(1);
  expect({ keys, body, tag, properties: { ...properties }, storedTopic }).toMatchObject({
    keys: '订单-1',
    ...payload,
    storedTopic: topic,
  });
});

test.concurrent('a scan reads small and large records in order', async (context) => {
  const { mq, queue, read } = await withTopic(context);
  const sizes = Array.from({ length: 200 }, (_, i) =>
    i === 70 ? 4 * 1024 * 1024 : i % 50 < 5 ? 100_000 : 10,
  );
  await Promise.all(
    sizes.map((size, i) => mq.decide(queue, `${i}`, 'commit', { body: Buffer.alloc(size, i) })),
  );
  const messages = await read(200);
  expect(new Set(messages.map(({ keys }) => keys)).size).toBe(200);
  expect(messages.every(({ keys, body }) => body.equals(Buffer.alloc(sizes[keys], Number(keys))))).toBe(true);
  for (const { storedMs } of [messages[0], messages[100], messages[199]]) {
    const first = messages.findIndex((each) => each.storedMs >= storedMs);
    expect(await mq.direct.reader.offsetAt(queue, storedMs)).toBeLessThanOrEqual(first);
  }
  expect(await mq.direct.reader.pull(queue, 999, 1)).toMatchObject({ messages: [], min: 0, max: 200 });
  expect(await mq.direct.reader.keptSinceMs(queue)).toBe(0);
});

test.concurrent('a held pull returns a plain message, and the index tells Aa from BB', async (context) => {
  const { mq, topic, queue } = await withTopic(context);
  const held = mq.direct.reader.pull(queue, 0, 1, 60_000);
  for (const key of ['Aa', 'BB']) {
    const message = {
      event: { topic, key, body: Buffer.from('x') },
      messageId: `id-${key}`,
      group: topic,
      queue,
    };
    await until(
      async () => (await new Promise((done) => mq.producer.sendPlain(message, done))).kind === 'stored',
    );
  }
  expect((await held).messages[0].keys).toBe('Aa');
  const find = async (key) =>
    (await mq.direct.reader.findByKey(queue.broker, topic, key)).map(({ keys }) => keys);
  await until(async () => (await find('BB')).length > 0);
  expect([await find('Aa'), await find('id-BB'), await find('none')]).toEqual([['Aa'], ['BB'], []]);
});

test.concurrent('three undecided halves of ten are listed once, however often they were checked', async (context) => {
  const { mq, topic, queue } = await withTopic(context);
  for (let i = 0; i < 10; i++) {
    await (i < 3 ? mq.half(queue, `k${i}`) : mq.decide(queue, `k${i}`, i % 2 ? 'commit' : 'rollback'));
  }
  const records = await until(async () => {
    const found = await collect(mq.direct.reader.pendingHalves(queue.broker, topic));
    return found.every(({ checks }) => checks >= 2) && found;
  });
  expect(records.map(({ half, group, state }) => [half.keys, half.topic, group, state]).sort()).toEqual(
    ['k0', 'k1', 'k2'].map((key) => [key, topic, topic, 'pending']),
  );
});

test.concurrent('only a feed joins the group; its check commits, and it can leave', async (context) => {
  const { mq, topic, queue, read } = await withTopic(context);
  await mq.half(queue, 'asked');
  expect(await mq.direct.brokers.producers(queue.broker, topic)).toEqual([]);
  const checks = [];
  const feed = mq.producer.openChecks((check) => checks.push(check));
  expect(await feed.register([{ topic, group: topic }])).toEqual({ joined: [queue.broker], failures: [] });
  expect(await mq.direct.brokers.producers(queue.broker, topic)).toHaveLength(1);
  const { half, handle, ...check } = await until(() => checks.at(-1));
  expect([half.keys, half.topic, check.group, check.broker]).toEqual(['asked', topic, topic, queue.broker]);
  expect(check.checks).toBeGreaterThan(0);
  await feed.register([]);
  expect(await mq.direct.brokers.producers(queue.broker, topic)).toEqual([]);
  expect(await end(handle, 'commit')).toEqual({ kind: 'acknowledged' });
  expect((await read(1))[0].messageId).toBe(half.messageId);
});

test.concurrent('a feed replaces a connection that went silent', async (context) => {
  const { mq, topic, queue } = await withTopic(context);
  const [{ address }] = await mq.direct.brokers.list();
  const relay = await startRelay(context, address);
  const checks = [];
  const relayed = client(context, shared.namesrv, { addressMap: { [address]: relay.address } });
  const feed = relayed.producer.openChecks((check) => checks.push(check));
  const register = () => feed.register([{ topic, group: topic }]);
  await mq.half(queue, 'asked');
  await register();
  const { handle } = await until(() => checks[0]);
  relay.silence();
  expect(await register()).toMatchObject({ joined: [], failures: [{ code: 'BROKER_UNREACHABLE' }] });
  expect(handle.alive).toBe(false);
  relay.restore();
  expect((await register()).joined).toEqual([queue.broker]);
  await until(() => checks.at(-1).handle.alive);
});

test.concurrent('a group keeps its settings and its offset', async (context) => {
  const { mq, topic, queue } = await withTopic(context);
  const [{ address }] = await mq.direct.brokers.list();
  const raw = new Connection(address);
  context.onTestFinished(() => raw.close());
  await raw.request(200, {}, JSON.stringify({ groupName: topic, retryMaxTimes: 3 }));
  await mq.direct.groups.ensure(queue.broker, topic);
  expect(JSON.parse(String((await raw.request(352, { group: topic })).body)).retryMaxTimes).toBe(3);
  expect(await mq.direct.reader.groupOffset(topic, queue)).toBeUndefined();
  await mq.direct.groups.commitOffset(topic, queue, 0);
  expect(await mq.direct.reader.groupOffset(topic, queue)).toBe(0);
  expect(await mq.direct.brokers.settings(queue.broker)).toMatchObject({
    version: '5.5.1',
    checkIntervalMs: 1000,
    checkMax: 60,
  });
  expect(await mq.direct.brokers.nowMs(queue.broker)).toBeCloseTo(Date.now(), -5);
});

test.concurrent('a broker given as a name server, or the reverse, is named', async (context) => {
  const { mq, topic } = await withTopic(context);
  const [{ address }] = await mq.direct.brokers.list();
  await expect(client(context, address).producer.queues(topic)).rejects.toThrow(
    /a broker or proxy, not a name server/,
  );
  const crossed = client(context, shared.namesrv, { addressMap: { [address]: shared.namesrv } });
  await expect(crossed.producer.queues(topic)).rejects.toThrow(/a name server or proxy, not a broker/);
});

test.concurrent('a gRPC proxy given as a name server is named', async (context) => {
  await expect(client(context, shared.endpoints).direct.brokers.list()).rejects.toMatchObject({
    code: 'BROKER_UNREACHABLE',
    hint: expect.stringContaining('--endpoints'),
  });
});
