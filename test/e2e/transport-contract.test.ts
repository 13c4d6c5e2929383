import { randomBytes } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { needDirect } from '../../src/broker/cluster.js';
import type { BusinessEvent } from '../../src/model/event.js';
import { MAX_BODY_BYTES } from '../../src/model/validate.js';
import { BROKER, collectChecks, newTopic, open } from '../broker/grpc/real-cluster.js';
import { end, outgoing, sendHalf, sendPlain, storeHalf } from '../broker/grpc/sending.js';
import { until } from '../support/cli.js';
import { shared, uniqueTopic } from '../support/cluster.js';

const PAYLOADS: [string, Partial<BusinessEvent>][] = [
  ['text that is not base64', { body: Buffer.from('hello world') }],
  [
    'Chinese text, a tag and properties',
    {
      key: '订单-1:😀',
      body: Buffer.from('订单已创建'),
      tag: '已支付',
      properties: { 地区: '华东 = 1', constructor: 'plain', marked: '\ufeffx' },
    },
  ],
  ['every byte value', { body: Buffer.from(Array.from({ length: 256 }, (_, byte) => byte)) }],
  ['the largest body', { body: randomBytes(MAX_BODY_BYTES) }],
];

describe.concurrent.each(['remoting', 'gRPC'])('over %s', (transport) => {
  async function setUp(context, type?: string) {
    const endpoints = transport === 'gRPC' ? shared.endpoints : undefined;
    const cluster = await open(context, { namesrv: [shared.namesrv], endpoints });
    const { producer } = cluster;
    const created = await newTopic(cluster, type);
    const [queue] = await producer.queues(created.topic);
    const message = (event: Partial<BusinessEvent> = {}) => outgoing(created.topic, event, queue);
    const store = (key: string) => storeHalf(producer, message({ key }));
    const members = (topic: string) => needDirect(cluster, 'this test').brokers.producers(BROKER, topic);
    return { ...created, cluster, producer, message, store, members };
  }

  test('a half is invisible until it is committed', async (context) => {
    const { store, keys } = await setUp(context);
    const [early, late] = [await store('early'), await store('late')];
    expect(await end(late, 'commit')).toEqual({ kind: 'acknowledged' });
    expect(await keys(1)).toEqual(['late']);
    await end(early, 'commit');
    expect(await keys(2)).toEqual(['late', 'early']);
  });

  test('a rolled-back half is never delivered', async (context) => {
    const { store, keys } = await setUp(context);
    expect(await end(await store('dropped'), 'rollback')).toEqual({ kind: 'acknowledged' });
    await end(await store('kept'), 'commit');
    expect(await keys(1)).toEqual(['kept']);
  });

  test.for(PAYLOADS)('%s: the check and the topic show what was sent', async ([, event], context) => {
    const { producer, topic, message, visible } = await setUp(context);
    const { register, checkFor } = collectChecks(producer);
    expect((await register(topic)).failures).toEqual([]);
    const half = message(event);
    await storeHalf(producer, half);
    const check = await checkFor(half.messageId);
    expect(check.group).toBe(producer.groupFor(topic, topic));
    expect(await end(check.handle, 'commit')).toEqual({ kind: 'acknowledged' });
    const { key, body, tag, properties } = half.event;
    for (const copy of [check.half, ...(await visible(1))]) {
      expect([copy.topic, copy.messageId, copy.keys, copy.tag]).toEqual([topic, half.messageId, key, tag]);
      expect(copy.body.equals(body)).toBe(true);
      expect({ ...copy.properties }).toMatchObject({ ...properties, UNIQ_KEY: half.messageId, KEYS: key });
      // Times in seconds, or none, would be decades off.
      for (const ms of [copy.bornMs, copy.storedMs]) expect(ms / Date.now()).toBeCloseTo(1);
    }
  });

  test('a check can roll a half back', async (context) => {
    const { producer, topic, message, store, keys } = await setUp(context);
    const { register, checkFor } = collectChecks(producer);
    await register(topic);
    const half = message({ key: 'dropped' });
    await storeHalf(producer, half);
    expect(await end((await checkFor(half.messageId)).handle, 'rollback')).toEqual({ kind: 'acknowledged' });
    await end(await store('kept'), 'commit');
    expect(await keys(1)).toEqual(['kept']);
  });

  test('a burst of halves is stored and committed once each', async (context) => {
    const { store, keys } = await setUp(context);
    const sent = Array.from({ length: 40 }, (_, index) => `order-${index}`);
    await Promise.all(sent.map(async (key) => end(await store(key), 'commit')));
    expect((await keys(sent.length)).sort()).toEqual(sent.sort());
  });

  test.runIf(transport === 'remoting')(
    'a plain message is visible at once, under its id',
    async (context) => {
      const { producer, message, visible } = await setUp(context, 'NORMAL');
      const plain = message();
      expect(await sendPlain(producer, plain)).toMatchObject({ kind: 'stored' });
      expect((await visible(1)).map(({ messageId }) => messageId)).toEqual([plain.messageId]);
    },
  );

  test('a missing topic is named, and a half for it is refused', async (context) => {
    const { producer, message } = await setUp(context);
    const topic = uniqueTopic('Missing');
    const error = { code: 'TOPIC_NOT_FOUND', message: expect.stringContaining(topic) };
    await expect(producer.queues(topic)).rejects.toMatchObject(error);
    const { queue } = message();
    const result = await sendHalf(producer, outgoing(topic, {}, queue && { ...queue, topic }));
    expect(result).toMatchObject({ kind: 'refused', error });
  });

  test('five topics register at once, and each gets its checks', async (context) => {
    const { cluster, producer } = await setUp(context);
    const topics = await Promise.all([1, 2, 3, 4, 5].map(async () => (await newTopic(cluster)).topic));
    const { register, checkFor } = collectChecks(producer);
    expect(await register(...topics)).toEqual({ joined: [expect.any(String)], failures: [] });
    const asked = topics.map(async (topic) => {
      const half = outgoing(topic, {}, (await producer.queues(topic))[0]);
      await storeHalf(producer, half);
      const check = await checkFor(half.messageId);
      await end(check.handle, 'rollback');
      return check.half.topic;
    });
    expect(await Promise.all(asked)).toEqual(topics);
  });

  test('only a feed is in the group, and only until it leaves', async (context) => {
    const { cluster, producer, topic, store, members } = await setUp(context);
    const topics = [topic, (await newTopic(cluster)).topic, (await newTopic(cluster)).topic];
    const counts = () => Promise.all(topics.map(async (each) => (await members(each)).length));
    await end(await store('order-1'), 'commit');
    expect(await counts()).toEqual([0, 0, 0]);
    const { feed, register } = collectChecks(producer);
    await register(...topics);
    await register(...topics);
    expect(await counts()).toEqual([1, 1, 1]);
    await register(topics[0], topics[2]);
    expect(await counts()).toEqual([1, 0, 1]);
    await register();
    expect(await counts()).toEqual([0, 0, 0]);
    await register(...topics);
    await feed.close();
    await until(async () => (await counts()).every((count) => count === 0));
  });

  test('closing the cluster kills its handles', async (context) => {
    const { cluster, store } = await setUp(context);
    const handle = await store('order-1');
    expect(handle.alive).toBe(true);
    await cluster.close();
    expect(handle.alive).toBe(false);
    expect((await end(handle, 'commit')).kind).toBe('failed');
  });
});
