import { expect, test } from 'vitest';
import { until } from '../support/cli.js';
import { orders } from '../support/orders.js';
import { startRelay } from '../support/relay.js';
import { service } from '../support/service.js';

// Other tests fill the broker's half log, all of which a trace without a ledger would read.
const startMs = Date.now();
const since = () => ['--since', `${Date.now() - startMs + 10_000}ms`];

const steps = ({ json }, source) =>
  json.timeline.filter((each) => each.source === source).map(({ step }) => step);

test.concurrent('a key is followed from a crashed attempt through a check to its consumer', async (context) => {
  const { cli, topic, send, cluster } = await orders(context);
  const one = ['--key', 'order-1', '--body', 'created'];
  await send(...one, '--crash-at', 'after-half');
  await send(...one, '--script', 'unknown:commit');
  cli.start(['check-daemon']);
  await cli.ok(['consume', topic, '--group', topic, '--exec', 'true', '--max', '1']);

  const result = await until(async () => {
    const traced = await cli.ok(['trace', topic, 'order-1', '--consumer-group', topic, '--json']);
    const kinds = steps(traced, 'broker');
    return kinds.includes('ended') && kinds.includes('check') && !kinds.includes('pending') && traced;
  });
  expect(result.json).toMatchObject({ copies: 1, complete: true });
  expect(steps(result, 'ledger')).toEqual(['attempt', 'abandoned', 'attempt', 'decision']);
  expect(new Set(steps(result, 'broker'))).toEqual(new Set(['half', 'check', 'copy', 'ended']));
  expect(steps(result, 'consumer')).toEqual(['applied', 'consumed']);
  const detail = (kind) => result.json.timeline.find(({ step }) => step === kind).detail;
  expect([detail('copy'), detail('ended')]).toEqual([
    expect.stringMatching(/^attempt 2 /),
    expect.stringMatching(/^attempt 1 /),
  ]);

  const relay = await startRelay(context, (await cluster.direct.brokers.list())[0].address);
  relay.refuse();
  const down = await cli.run(['trace', topic, 'order-1', '--json', '--address-map', relay.addressMap]);
  expect(down).toMatchObject({ code: 5, json: { copies: null, complete: false } });
  expect(steps(down, 'ledger')).toHaveLength(4);
});

test.concurrent('without a ledger or KEYS: discarded, resumed, and pending again', async (context) => {
  const { cli, topic } = await orders(context);
  const producer = await service(context, topic);
  const key = '\x1b[31m1001';
  const keyFrom = ['--key-from', 'property:ORDER_ID'];
  await producer.discard({ properties: { ORDER_ID: key } });
  await producer.check(() => undefined);
  await cli.ok(['half', 'resume', '--topic', topic, '--all', '--yes']);

  const { stdout } = await cli.ok(['trace', topic, key, ...keyFrom, ...since()]);
  expect(stdout).toMatch(/discarded .*\n.*resumed .*\nnow +broker +pending .*no copy on /s);
  expect(stdout).not.toContain('\x1b');
  expect(await cli.run(['trace', topic, key, ...since()])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('--key-from property:ORDER_ID'),
  });
  expect((await cli.run(['trace', topic, key, '--ledger', 'typo.db'])).code).toBe(2);
});
