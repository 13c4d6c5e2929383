import { expect, test } from 'vitest';
import { createTopic } from '../../src/jobs/topic/topic.js';
import { REQUEST, startRelay } from '../support/relay.js';
import { shop, times } from '../support/shop.js';
import { bodiesByBizId, relayCases } from './relay-cases.js';

relayCases('sqlite');

test.concurrent('a business id keeps its queue when the topic grows, until --adopt-queues', async (context) => {
  const made = await shop(context);
  const { outbox, relay, cluster, topic, visible } = made;
  const round = async (number, ...flags) => {
    await outbox(times(60, (index) => [`o${index}`, number]));
    await relay(...flags);
    await visible(60 * number);
  };
  await round(1);
  await createTopic(cluster, topic, { queues: 5 });
  await round(2);
  expect(Object.values(await bodiesByBizId(made))).toEqual(times(60, () => ['1', '2']));
  await round(3, '--adopt-queues');
  expect((await cluster.direct.reader.range({ topic, broker: 'broker-a', queueId: 4 })).max).toBeGreaterThan(
    0,
  );
});

test.concurrent('a send whose answer is lost is repeated before the next row, and uses no try', async (context) => {
  const made = await shop(context);
  const { outbox, relay, cluster, number, visible } = made;
  const wire = await startRelay(context, (await cluster.direct.brokers.list())[0].address);
  const lost = wire.drop({ code: REQUEST.send, direction: 'reply', skip: 1 });
  await outbox(times(3, (index) => ['o', index]));
  expect(await relay('--address-map', wire.addressMap, '--max-tries', '1')).toMatchObject({
    code: 0,
    json: { sent: 3 },
  });
  expect(lost.hits).toBe(1);
  await visible(4);
  expect(await bodiesByBizId(made)).toEqual({ o: ['0', '1', '1', '2'] });
  expect(await number('SELECT SUM(retry_count) FROM message_record')).toBe(0);
});

test.concurrent('a table that cannot be marked is refused before any send', async (context) => {
  const { outbox, relay, db, keys } = await shop(context);
  await db.query('CREATE TRIGGER frozen BEFORE UPDATE ON message_record BEGIN SELECT RAISE(IGNORE); END');
  await outbox([['o', 'x']]);
  expect(await relay()).toMatchObject({ code: 2, stderr: expect.stringContaining('cannot be marked') });
  expect(await keys()).toEqual([]);
});

test.concurrent('one row that cannot be marked stops the relay rather than go out for ever', async (context) => {
  const { outbox, relay, db } = await shop(context);
  await db.query(
    'CREATE TRIGGER frozen BEFORE UPDATE ON message_record WHEN old.id = 2 BEGIN SELECT RAISE(IGNORE); END',
  );
  await outbox([
    ['o', 'x'],
    ['p', 'x'],
  ]);
  expect(await relay()).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('sent, but cannot be marked'),
  });
});

test.concurrent('serves metrics and readiness, and raises an alert for a parked row', async (context) => {
  const { cli, outbox } = await shop(context);
  await outbox([
    ['o', 'x'],
    ['p', ''],
  ]);
  const relay = cli.start(['relay', '--listen', '0']);
  await relay.waitFor('parked after 1 try');
  const [url] = /http:\S+/.exec(relay.stderr);
  expect((await fetch(`${url}/readyz`)).status).toBe(200);
  const metrics = await (await fetch(`${url}/metrics`)).text();
  expect(metrics).toMatch(/^rmqtx_relay_sent_rows_total 1$/m);
  expect(metrics).toMatch(/^rmqtx_relay_parked_rows 1$/m);
  expect((await relay.kill()).stderr).toMatch(/ALERT.*parked/);
});

test.concurrent("another database's rows with the same ids are not taken for this table's", async (context) => {
  const [one, other] = await Promise.all([shop(context), shop(context)]);
  await one.outbox([['o', 'first']]);
  await one.relay();
  await other.outbox(times(3, (index) => ['o', `theirs ${index}`, one.topic]));
  await other.relay();
  await one.visible(4);
  await one.outbox([['o', 'second']]);
  expect(await one.relay()).toMatchObject({ code: 0, json: { sent: 1 } });
});
