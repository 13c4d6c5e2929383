import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { until, workspace } from '../support/cli.js';
import { orders } from '../support/orders.js';
import { REQUEST, startRelay } from '../support/relay.js';
import { service } from '../support/service.js';

const ORDER_ID = ['--key-from', 'property:ORDER_ID'];

async function shop(context) {
  const place = await orders(context);
  const half = (...args) => place.cli.run(['half', ...args, '--topic', place.topic]);
  return { ...place, half, shop: await service(context, place.topic) };
}

const outcomes = ({ json }) => json.halves.map(({ key, outcome }) => `${key} ${outcome}`);

test.concurrent('three of ten are undecided, each checked several times', async (context) => {
  const { cli, topic, half, shop: producer } = await shop(context);
  for (let i = 0; i < 10; i++) {
    await (i % 3 === 1 ? producer.half(`k${i}`) : producer.decide(`k${i}`, i % 2 ? 'commit' : 'rollback'));
  }
  const checks = { k1: 0, k4: 0, k7: 0 };
  await producer.check(({ keys }) => void checks[keys]++);
  await until(
    async () => Math.min(...Object.values(checks)) >= 3 && (await producer.mq.pending(topic)).length === 3,
  );

  const { code, json } = await half('list', '--json');
  expect([code, json.complete]).toEqual([0, true]);
  expect(json.halves.map(({ key }) => key)).toEqual(['k1', 'k4', 'k7']);
  for (const each of json.halves) {
    expect(each).toMatchObject({ topic, group: topic, state: 'pending', checkMax: 60, broker: 'broker-a' });
    expect(each.checks).toBeGreaterThanOrEqual(2);
    expect(each.ageMs).toBeGreaterThanOrEqual(2000);
    expect(each.timeLeftMs).toBeGreaterThanOrEqual((60 - each.checks) * 1000);
    expect(each.timeLeftMs).toBeLessThanOrEqual((61 - each.checks) * 1000);
  }
  expect((await half('list', '--json', '--group', 'others')).json.halves).toEqual([]);
  expect(existsSync(cli.path('rmqtx.db'))).toBe(false);
});

test.concurrent('a discarded half that is resumed twice is delivered once', async (context) => {
  const { half, keys, shop: producer } = await shop(context);
  await producer.discard({ key: 'lost' });
  const discarded = await half('list', '--discarded', '--json');
  expect(discarded.json.halves).toMatchObject([{ key: 'lost', state: 'discarded', timeLeftMs: null }]);

  const alone = await half('resume', '--all', '--yes');
  expect(alone).toMatchObject({ code: 1, stderr: expect.stringContaining('no checker of group') });
  let decision: string | undefined;
  await producer.check(() => decision);
  const unasked = await half('resume', '--all');
  expect(unasked).toMatchObject({ code: 2, stdout: expect.stringContaining('to-resume') });
  expect(outcomes(await half('resume', '--all', '--dry-run', '--json'))).toEqual(['lost to-resume']);

  const resume = () => half('resume', 'lost', '--yes', '--json');
  expect(await resume()).toMatchObject({ code: 0, json: { resumed: 1 } });
  expect(outcomes(await resume())).toEqual(['lost pending']);
  decision = 'commit';
  await until(async () => (await keys()).length > 0);
  expect(outcomes(await resume())).toEqual(['lost delivered']);
  expect(await keys()).toEqual(['lost']);
});

test.concurrent('without KEYS, one order is resumed once and never after its delivery', async (context) => {
  const { half, messages, shop: producer } = await shop(context);
  const order = (ORDER_ID, body, tag?) => ({ properties: { ORDER_ID }, body: Buffer.from(body), tag });
  await producer.decide('', 'commit', order('1', 'delivered'));
  await producer.discard(order('1', 'retry'), order('1', 'paid', 'paid'), order('2', 'first'));
  await producer.discard(order('2', 'second'));
  await producer.check(() => 'commit');

  const blind = await half('list', '--discarded');
  expect(blind.stderr).toContain('--key-from property:ORDER_ID');
  expect(outcomes(await half('resume', '--all', '--yes', '--json', ...ORDER_ID))).toEqual([
    '1 key-delivered',
    '1 resumed',
    '2 superseded',
    '2 resumed',
  ]);
  const bodies = await until(async () => {
    const found = await messages();
    return found.length >= 3 && found.map(({ body }) => String(body)).sort();
  });
  expect(bodies).toEqual(['delivered', 'paid', 'second']);
  const unknown = await half('resume', '404', '--yes', '--json', ...ORDER_ID);
  expect(unknown).toMatchObject({ code: 1, json: { resumed: 0, notFound: ['404'] } });
});

test.concurrent('keys with escape codes and formulas stay text', async (context) => {
  const { half, shop: producer } = await shop(context);
  await producer.discard({ key: '\x1b[2Jwipe' }, { key: '=SUM(A1)' });
  const [table, preview, csv] = await Promise.all([
    half('list', '--discarded'),
    half('resume', '--all', '--dry-run'),
    half('list', '--discarded', '-o', 'csv'),
  ]);
  for (const { stdout, stderr } of [table, preview]) {
    expect(stdout).toContain('\\u001b[2Jwipe');
    expect(stdout + stderr).not.toContain('\x1b');
  }
  expect(preview.stderr).toContain('A real run would refuse: no checker');
  expect(csv.stdout).toContain(`"'=SUM(A1)"`);
});

test.concurrent('a read that fails is an error, never an empty list', async (context) => {
  const { cluster, topic, half, shop: producer } = await shop(context);
  await producer.half('open');
  await until(async () => (await producer.mq.pending(topic)).length === 1);
  const relay = await startRelay(context, (await cluster.direct.brokers.list())[0].address);
  const cut = relay.cut({ code: REQUEST.pull, times: 1000 });
  const result = await half('list', '--json', '--address-map', relay.addressMap);
  expect(cut.hits).toBeGreaterThan(0);
  expect(result).toMatchObject({ code: 5, json: { error: { code: 'BROKER_UNREACHABLE' } } });
});

test.concurrent.for([
  [['list', '--topic', 'NoSuchTopic'], 'does not exist'],
  [['resume', '--topic', 'Orders'], 'either keys or --all'],
  [['list', '--key-from', 'header'], 'names no place'],
])('half %s is refused', async ([args, text], context) => {
  const result = await workspace(context).run(['half', ...args]);
  expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining(text) });
});
