import { deflateSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { ALL_ORDERS, shop, WITH_TIMES } from '../e2e/audit-shop.js';
import { orders, verdicts } from '../support/orders.js';
import { REQUEST, startRelay } from '../support/relay.js';
import { service } from '../support/service.js';

const RESUME = 323;

test.concurrent('repair previews, and then delivers once however many runs race', async (context) => {
  const { order, lose, row, audit, messages, untilPending } = await shop(context);
  const payload = {
    key: 'a b',
    tag: 'paid',
    body: Buffer.from('订单'),
    properties: { ORDER_ID: 'gone', 名: '值' },
  };
  const now = new Date().toISOString();
  await order('fine');
  await lose('gone', now, payload);
  await lose('unclear', now, { body: Buffer.from('one') });
  await lose('unclear', now, { body: Buffer.from('two') });
  row('never-sent', now);
  await untilPending(0);

  const preview = await audit(WITH_TIMES, '--repair');
  expect(preview.json.repairs).toEqual({ 'would-resend': 1, ambiguous: 1, 'no-half': 1 });
  expect(await messages()).toHaveLength(1);

  const runs = await Promise.all([1, 2, 3].map(() => audit(WITH_TIMES, '--repair', '--yes')));
  const again = await audit(WITH_TIMES, '--repair', '--yes');
  expect([...runs, again].flatMap(({ json }) => json.repairs.resent ?? [])).toEqual([1]);
  expect(verdicts(again)).toEqual({ unclear: 'lost', 'never-sent': 'lost' });
  const copies = (await messages()).filter(({ properties }) => properties.ORDER_ID === 'gone');
  expect(
    copies.map(({ keys, tag, body, properties }) => ({
      key: keys,
      tag,
      body,
      properties: { ...properties },
    })),
  ).toMatchObject([payload]);
});

test.concurrent('of two resumes at once, one makes the broker ask again', async (context) => {
  const { cli, topic, cluster } = await orders(context);
  const producer = await service(context, topic);
  await producer.discard({ key: 'lost' });
  await producer.check(() => undefined);
  // One run's request is on the way while the other looks.
  const relay = await startRelay(context, (await cluster.direct.brokers.list())[0].address);
  const slow = relay.delay({ code: RESUME, times: 2 }, 2000);
  const flags = ['--topic', topic, '--all', '--yes', '--json', '--address-map', relay.addressMap];
  const runs = await Promise.all([1, 2].map(() => cli.run(['half', 'resume', ...flags])));
  expect(runs.map(({ json }) => json.halves[0].outcome).sort()).toEqual(['pending', 'resumed']);
  expect(slow.hits).toBe(1);
});

test.concurrent.for(['SIGINT', 'SIGKILL'])(
  'after %s during a repair, a rerun finishes it',
  async (signal, context) => {
    const { cli, topic, cluster, lose, audit, messages, untilPending } = await shop(context);
    const ids = Array.from({ length: 40 }, (_, index) => `o${index}`);
    for (const id of ids) await lose(id, new Date().toISOString());
    await untilPending(0);
    const relay = await startRelay(context, (await cluster.direct.brokers.list())[0].address);
    const slow = relay.hold({ code: REQUEST.send, direction: 'reply' });
    const flags = [
      '--db',
      'shop.db',
      '--query',
      WITH_TIMES,
      '--key-from',
      'property:ORDER_ID',
      '--repair',
      '--yes',
    ];
    const stopped = cli.start(['reconcile', topic, ...flags, '--address-map', relay.addressMap]);
    expect(await Promise.race([slow.reached, stopped.exit])).toBeUndefined();
    stopped.signal(signal);
    slow.lift();
    expect((await stopped.exit).code).not.toBe(0);

    expect(await audit(WITH_TIMES, '--repair', '--yes')).toMatchObject({
      code: 0,
      json: { counts: { delivered: 40 } },
    });
    expect((await messages()).map(({ properties }) => properties.ORDER_ID).sort()).toEqual(ids.sort());
  },
);

test.concurrent('a half that fits only when compressed is repaired as it was stored', async (context) => {
  const { lose, audit, messages, untilPending } = await shop(context);
  const body = Buffer.alloc(5_000_000, 'order ');
  await lose('big', new Date().toISOString(), {
    body,
    compressed: { bytes: deflateSync(body), sysFlag: 0x301 },
  });
  await untilPending(0);
  expect(await audit(WITH_TIMES, '--repair', '--yes')).toMatchObject({
    code: 0,
    json: { repairs: { resent: 1 } },
  });
  expect((await messages()).map((each) => each.body.equals(body))).toEqual([true]);
});

test.concurrent('a batch is repaired only if all of its keys are missing', async (context) => {
  const { lose, row, run, untilPending } = await shop(context);
  await lose(1, null, { body: Buffer.from('[1,2]') });
  row(2);
  await lose(3, null, { body: Buffer.from('[3,4]') });
  await untilPending(0);
  const query = ALL_ORDERS.replace('order_id', 'cast(order_id as integer)');
  const result = await run(query, '--key-from', 'json:/*', '--repair', '--yes', '--json');
  expect([result.json.repairs, verdicts(result)]).toEqual([{ resent: 2, ambiguous: 1 }, { 3: 'lost' }]);
});
