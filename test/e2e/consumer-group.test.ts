import { randomUUID } from 'node:crypto';
import { expect, test } from 'vitest';
import { until } from '../support/cli.js';
import { uniqueTopic } from '../support/cluster.js';
import { orders, verdicts } from '../support/orders.js';

/** Does on the broker what a consumer group's client does. */
async function consumer({ cluster: { direct, producer }, topic }) {
  const { reader } = direct;
  const group = uniqueTopic('stock');
  const [{ broker }] = await reader.queues(topic);
  await direct.groups.ensure(broker, group);
  const queueOf = async (name) => {
    await direct.topics.put(broker, name, {
      type: 'NORMAL',
      readQueues: 1,
      writeQueues: 1,
      readable: true,
      writable: true,
    });
    return (await until(() => producer.queues(name)))[0];
  };
  const [retry, dead] = await Promise.all([queueOf(`%RETRY%${group}`), queueOf(`%DLQ%${group}`)]);
  return {
    group,
    retry,
    dead,
    async catchUp(name) {
      for (const queue of await reader.queues(name))
        await direct.groups.commitOffset(group, queue, (await reader.range(queue)).max);
    },
    async sendBack(queue, key, more = {}) {
      const event = {
        topic: queue.topic,
        key,
        body: Buffer.from(key),
        properties: { RETRY_TOPIC: topic, ...more },
      };
      const result = await new Promise((resolve) =>
        producer.sendPlain({ event, messageId: randomUUID(), group, queue }, resolve),
      );
      if (result.kind !== 'stored') throw result.error;
    },
  };
}

test.concurrent('keys are followed into retries and dead letters, with a ledger or without', async (context) => {
  const shop = await orders(context);
  const { cli, topic, send, reconcile, keys } = shop;
  const { reader } = shop.cluster.direct;
  const { group, retry, dead, catchUp, sendBack } = await consumer(shop);
  await send('--count', '6', '--key-prefix', 'k');
  await until(async () => (await keys()).length === 6);
  await catchUp(topic);
  expect(await reconcile('--consumer-group', group)).toMatchObject({
    code: 0,
    json: { counts: { delivered: 6 } },
  });

  // Delay level 1 is a second, and level 18 two hours.
  await sendBack(retry, 'k1', { DELAY: '1' });
  await until(async () => (await reader.range(retry)).max === 1);
  await catchUp(retry.topic);
  await sendBack(retry, 'k2');
  await sendBack(retry, 'k3', { DELAY: '18' });
  await sendBack(dead, 'k4');
  await sendBack(dead, 'k5', { RETRY_TOPIC: 'Another' });
  await send('--key', 'k7', '--body', 'late');
  await until(async () => (await keys()).length === 7);

  const path = cli.write('keys.csv', `key\n${(await keys()).join('\n')}`);
  for (const source of [[], ['--keys-file', path]]) {
    const result = await reconcile('--consumer-group', group, ...source);
    expect(verdicts(result)).toEqual({
      k2: 'unconsumed',
      k3: 'unconsumed',
      k4: 'dead-lettered',
      k7: 'unconsumed',
    });
    expect(result).toMatchObject({ code: 3, json: { complete: true, counts: { delivered: 3 } } });
    expect(result.json.notes.join()).not.toContain('not checked');
  }
});

test.concurrent('a group that has never read the topic is not clean', async (context) => {
  const { send, reconcile } = await orders(context);
  await send('--count', '2');
  const { code, json } = await reconcile('--consumer-group', uniqueTopic('typo'));
  expect(code).toBe(4);
  expect(json).toMatchObject({ complete: false, counts: { unconsumed: 2 } });
  expect(json.gaps[0].message).toContain('never reported an offset');
});
