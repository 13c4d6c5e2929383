import { existsSync } from 'node:fs';
import { beforeAll, expect, inject, test } from 'vitest';
import { openCluster } from '../../src/broker/open.js';
import { createTopic } from '../../src/jobs/topic/topic.js';
import { until, workspace } from '../support/cli.js';
import { shared, uniqueTopic } from '../support/cluster.js';
import { orders } from '../support/orders.js';
import { REQUEST, startRelay } from '../support/relay.js';
import { service } from '../support/service.js';

// On a loaded machine, a fresh JVM can take longer than a request may live over its first answer of each kind.
beforeAll(async () => {
  const cluster = await openCluster({ namesrv: [shared.namesrv], endpoints: inject('cluster').endpoints });
  await until(() => cluster.direct.brokers.nowMs('broker-a'));
  await until(() => cluster.producer.queues(uniqueTopic()).catch(({ code }) => code === 'TOPIC_NOT_FOUND'));
  await cluster.close();
});

async function doctor(cli, ...args) {
  const { code, json } = await cli.run(['doctor', '--json', ...args]);
  const failed = json.checks.filter(({ status }) => status === 'fail');
  return { code, failed, of: (name) => json.checks.find((check) => check.name === name) };
}

const failure = (name, detail, hint) => ({
  code: 3,
  failed: [{ name, detail: expect.stringContaining(detail), hint: expect.stringContaining(hint) }],
});

test.concurrent('a sound cluster passes without a ledger, and gets no message', async (context) => {
  const { cli, topic, cluster } = await orders(context);
  const relay = await startRelay(context, (await cluster.direct.brokers.list())[0].address);
  const { code, failed, of } = await doctor(cli, topic, '--address-map', relay.addressMap);
  expect([code, failed]).toEqual([0, []]);
  for (const name of ['namesrv', 'broker', 'transactions', 'clock', 'halves', 'topic', 'grants', 'ledger']) {
    expect(of(name), name).toMatchObject({ status: 'ok' });
  }
  expect(of('outage')).toMatchObject({ status: 'warn', detail: expect.stringContaining('away for 60 s') });
  expect([relay.count(REQUEST.send), relay.count(REQUEST.heartbeat)]).toEqual([0, 0]);
  expect(existsSync(cli.path('rmqtx.db'))).toBe(false);
});

test.concurrent('it sees held keys, and whether a checker is online', async (context) => {
  const { cli, topic, send } = await orders(context);
  await send('--count', '2', '--script', 'commit,unknown');
  const before = await doctor(cli);
  expect([before.code, before.failed]).toEqual([4, []]);
  expect(before.of('ledger').detail).toContain('passes a full integrity check');
  expect(before.of('topic').detail).toContain(topic);
  expect(before.of('backlog')).toMatchObject({ status: 'warn', hint: expect.stringContaining('resolve') });
  expect(before.of('checker')).toMatchObject({
    status: 'warn',
    hint: expect.stringContaining('check-daemon'),
  });
  cli.start(['check-daemon']);
  await until(async () => (await doctor(cli)).of('checker').status === 'ok', { intervalMs: 500 });
});

test.concurrent('it names a broker given as the name server, and one that is out of reach', async (context) => {
  const { cli, cluster } = await orders(context);
  const [{ address }] = await cluster.direct.brokers.list();
  expect(await doctor(cli, '-n', address)).toMatchObject(failure('namesrv', 'not a name server', '9876'));
  const relay = await startRelay(context, address);
  relay.refuse();
  expect(await doctor(cli, '--address-map', relay.addressMap)).toMatchObject({
    code: 3,
    failed: [{ name: 'broker', detail: expect.stringContaining(`advertised as ${address}`) }],
  });
  const oneDown = await doctor(cli, '-n', `${shared.namesrv};${relay.address}`);
  expect(oneDown).toMatchObject(failure('namesrv', relay.address, ''));
  expect(oneDown.of('broker').status).toBe('ok');
});

test.concurrent('it names a missing topic, and one of the wrong type', async (context) => {
  const { cli, cluster } = await orders(context);
  const topic = uniqueTopic();
  expect(await doctor(cli, topic)).toMatchObject(failure('topic', 'does not exist', 'rmqtx topic create'));
  await createTopic(cluster, topic, { type: 'normal', queues: 1 });
  expect(await doctor(cli, topic)).toMatchObject(failure('topic', 'has type NORMAL', '--convert'));
});

test.concurrent('it tests the proxy, and names a port of the wrong kind', async (context) => {
  const { cli, topic } = await orders(context);
  const { endpoints, namesrv } = shared;
  const both = await doctor(cli, topic, '--endpoints', endpoints);
  expect([both.failed, both.of('proxy').status]).toEqual([[], 'ok']);
  const alone = await doctor(
    workspace(context, { env: { RMQTX_NAMESRV: undefined } }),
    '--endpoints',
    endpoints,
  );
  expect([alone.code, alone.of('proxy').status, alone.of('namesrv').status]).toEqual([0, 'ok', 'warn']);
  expect(await doctor(cli, '--endpoints', namesrv)).toMatchObject(failure('proxy', namesrv, 'gRPC port'));
  expect(await doctor(cli, '-n', endpoints)).toMatchObject(failure('namesrv', 'gRPC proxy', '--endpoints'));
});

test.concurrent("it warns of another producer's discarded halves, and shows the size limit", async (context) => {
  const { cli, topic } = await orders(context);
  await (await service(context, topic)).discard({ key: 'a' }, { key: 'b' });
  const { code, of } = await doctor(cli, topic);
  expect([code, of('discarded')]).toMatchObject([
    0,
    {
      status: 'warn',
      detail: expect.stringContaining(`2 halves of ${topic}`),
      hint: expect.stringContaining('half list --discarded'),
    },
  ]);
  expect(of('size').detail).toContain('maxMessageSize=4194304');
});
