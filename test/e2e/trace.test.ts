import { expect, test } from 'vitest';
import { until } from '../support/cli.js';
import { orders } from '../support/orders.js';
import { service } from '../support/service.js';

// Other tests fill the broker's half log, all of which a trace without a ledger would read.
const startMs = Date.now();
const since = () => ['--since', `${Date.now() - startMs + 10_000}ms`];

const steps = ({ json }, source) =>
  json.timeline.filter((each) => each.source === source).map(({ step }) => step);

test.concurrent('100 copies are counted, though the key index stops at 64', async (context) => {
  const { cli, topic, keys, cluster } = await orders(context);
  const producer = await service(context, topic);
  await Promise.all(Array.from({ length: 100 }, () => producer.decide('Aa', 'commit')));
  await producer.decide('BB', 'commit');
  await until(async () => (await keys()).length === 101);
  await cluster.direct.groups.ensure('broker-a', topic);
  await cluster.direct.groups.commitOffset(topic, producer.queue, 0);
  const result = await cli.ok(['trace', topic, 'Aa', ...since(), '--consumer-group', topic, '--json']);
  expect(result.json).toMatchObject({ copies: 100, state: null, complete: true });
  expect(steps(result, 'consumer')).toEqual(['unconsumed']);
});

test.concurrent('a key that its consumer parked shows the reason', async (context) => {
  const { cli, topic, send } = await orders(context);
  await send('--key', 'order-1', '--body', 'created');
  const failing = ['--exec', 'echo out of stock >&2; exit 1', '--max-tries', '1', '--max', '1'];
  await cli.run(['consume', topic, '--group', topic, ...failing]);
  const { code, json } = await cli.run(['trace', topic, 'order-1', '--consumer-group', 'mistyped', '--json']);
  expect(json.timeline.at(-1)).toMatchObject({ step: 'parked', detail: expect.stringContaining('try 1') });
  expect([code, json.copies, json.gaps.map(({ place }) => place)]).toEqual([4, 1, ['group mistyped']]);
});

test.concurrent("each tag's message is an event of its own, shown with its body", async (context) => {
  const { cli, topic, keys } = await orders(context);
  const producer = await service(context, topic);
  for (const tag of ['created', 'paid'])
    await producer.decide('o1', 'commit', { tag, body: Buffer.from(`was ${tag}`) });
  await producer.decide('o2', 'commit', { tag: 'created' });
  await producer.half('o2', { tag: 'paid', body: Buffer.from('waiting') });
  await until(async () => (await keys()).length === 3);
  const hourAgo = new Date(Date.now() - 3_600_000).toISOString();
  const [both, paid, halves] = await Promise.all([
    cli.ok(['trace', topic, 'o1', '--json', '--since', hourAgo]),
    cli.ok(['trace', topic, 'o2', '--tag', 'paid', ...since()]),
    cli.ok(['half', 'list', '--topic', topic, '--tag', 'paid', '--since', hourAgo]),
  ]);
  expect(both.json).toMatchObject({ copies: 1, indexed: true });
  expect(both.json.timeline.filter(({ step }) => step === 'copy')).toMatchObject([
    { tag: 'created', body: 'was created' },
    { tag: 'paid', body: 'was paid' },
  ]);
  expect(paid.stdout).toMatch(/pending .*\(tag paid\).*no copy with tag paid .*other tags are created/s);
  expect(halves.stdout).toMatch(/o2\W+(tag +)?paid/);
  expect(Math.max(...halves.stdout.split('\n').map(({ length }) => length))).toBeLessThanOrEqual(80);
});

test.concurrent('a key that is elsewhere in a message is not called missing', async (context) => {
  const { cli, topic, keys } = await orders(context);
  const producer = await service(context, topic);
  await producer.decide('', 'commit', { body: Buffer.from('{"data":[{"oid":6},{"oid":7}]}') });
  await until(async () => (await keys()).length === 1);
  const { code, stdout, stderr } = await cli.run(['trace', topic, '7', ...since()]);
  expect([code, stderr]).toEqual([1, expect.stringContaining("--key-from 'json:/data/*/oid'")]);
  expect(stdout).not.toContain('no copy');
});
