import { expect, test } from 'vitest';
import { createTopic } from '../../src/jobs/topic/topic.js';
import { bodiesByBizId } from '../e2e/relay-cases.js';
import { until } from '../support/cli.js';
import { ownCluster } from '../support/cluster.js';
import { DEDUCT, shop, times } from '../support/shop.js';

test('a broker dies and comes back empty: the relay keeps order and parks nothing, the consumer skips nothing', async (context) => {
  const { namesrv, brokers } = await ownCluster(context, { masters: 2 });
  const made = await shop(context, 'sqlite', namesrv);
  const { cli, cluster, topic, outbox, consumeArgs, number } = made;
  const deducted = async () => 100 - (await number("SELECT quantity FROM stock WHERE sku = 'tea'"));
  const body = (round) => `{"sku":"tea","quantity":1,"round":${round}}`;
  const add = (round) => outbox(times(25, (index) => [`o${index}`, body(round)]));
  const relay = cli.start(['relay', '--json', '--max-tries', '1000', '--backoff', '10ms']);
  const consumer = cli.start(consumeArgs(...DEDUCT));
  await add(1);
  await until(async () => (await deducted()) === 25);
  await until(async () => (await number('SELECT COUNT(*) FROM message_record WHERE status = 0')) === 0);
  const { reader } = cluster.direct;
  const doomed = (await reader.queues(topic)).filter(({ broker }) => broker === brokers[1].name);
  const lost = (await Promise.all(doomed.map((queue) => reader.range(queue)))).reduce(
    (sum, { max }) => sum + max,
    0,
  );

  await brokers[1].wipe();
  await add(2);
  await add(3);
  await relay.waitFor(/waiting: .*broker-b/);
  await until(async () => (await deducted()) > 25);
  expect(await number('SELECT COUNT(*) FROM message_record WHERE status = 0')).toBeGreaterThan(0);
  expect(await number('SELECT SUM(retry_count) FROM message_record')).toBe(0);

  await brokers[1].start();
  await createTopic(cluster, topic, { queues: 4 });
  await until(async () => (await deducted()) === 75);
  // The relay notices the rows that went with the broker, and sends them again, perhaps behind later ones.
  await until(async () => Object.values(await bodiesByBizId(made)).flat().length >= 75);
  expect(await relay.kill()).toMatchObject({ code: 0, json: { sent: 75 + lost, parked: 0 } });
  expect(await consumer.kill()).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('no longer holds'),
  });
  expect(await deducted()).toBe(75);
  for (const bodies of Object.values(await bodiesByBizId(made))) {
    expect(bodies.toSorted()).toEqual([1, 2, 3].map(body));
    expect(bodies.filter((each) => each !== body(1))).toEqual([body(2), body(3)]);
  }
});
