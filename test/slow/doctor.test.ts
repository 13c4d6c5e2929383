import { beforeAll, expect, test } from 'vitest';
import { openRemoting } from '../../src/broker/remoting/index.js';
import { createTopic } from '../../src/jobs/topic/topic.js';
import { client } from '../broker/remoting/client.js';
import { ACL_2, ADMIN, addUser, keyOf, signedAs } from '../support/acl.js';
import { until, workspace } from '../support/cli.js';
import { suiteCluster } from '../support/cluster.js';
import { startRelay } from '../support/relay.js';
import { service } from '../support/service.js';

// Two masters under access control, with RocketMQ's own timers.
const cluster = suiteCluster({ ...ACL_2, masters: 2, quickChecks: false });

const READING = { 'Group:TOOLS_CONSUMER': ['Sub'], 'Cluster:DefaultCluster': ['Get'] };
const USERS = {
  sender: { 'Topic:Orders': ['Pub'] },
  reader: { 'Topic:Orders': ['Sub', 'Get'], ...READING },
};

beforeAll(async () => {
  for (const { address } of cluster().brokers) {
    for (const [name, grants] of Object.entries(USERS)) await addUser(address, name, grants);
  }
  const mq = openRemoting({ namesrv: [cluster().namesrv], credentials: ADMIN });
  for (const topic of ['Orders', 'Mixed']) await createTopic(mq, topic, { queues: 1 });
  await mq.close();
});

async function run(context, credentials, ...args) {
  const env = { RMQTX_NAMESRV: cluster().namesrv, ...signedAs(credentials) };
  const result = await workspace(context, { env }).run([...args, '--json']);
  expect(result.stdout + result.stderr).not.toContain('hush');
  return result;
}

const notOk = ({ json }) =>
  json.checks
    // These masters have no slaves, and do not wait for their disks.
    .filter(({ status, name }) => status !== 'ok' && !['replication', 'flush'].includes(name))
    .map(({ status, name, detail }) => `${status} ${name} ${detail}`);

test('an administrator finds nothing wrong, and learns the default allowance', async (context) => {
  const result = await run(context, ADMIN, 'doctor', 'Orders');
  expect([result.code, notOk(result)]).toEqual([0, []]);
  expect(result.stdout).toContain('away for 426 s (7.1 minutes); broker-b discards a half after 456 s');
});

test.for([
  [{}, 'requires credentials'],
  [{ ...ADMIN, secretKey: 'hush-wrong' }, 'refused the credentials'],
])('bad credentials are one finding a broker: %#', async ([credentials, text], context) => {
  const result = await run(context, credentials, 'doctor', 'Orders');
  const finding = expect.stringMatching(`^fail credentials .*${text}`);
  expect([result.code, notOk(result)]).toEqual([3, [finding, finding]]);
});

test.for([
  ['sender', 'Orders', 4, /warn grants this key cannot read Orders.* on Topic:Orders/, 'cannot send'],
  [
    'reader',
    'Orders',
    4,
    /warn grants this key cannot send to Orders.*Pub on Topic:Orders/,
    'cannot read Orders',
  ],
  ['reader', 'Mixed', 3, /fail grants this key cannot send to Mixed/, 'credentials'],
])('the grants that a %s lacks on %s are named', async ([user, topic, code, named, absent], context) => {
  const result = await run(context, keyOf(user), 'doctor', topic);
  const findings = notOk(result).join('\n');
  expect(findings).toMatch(named);
  expect(findings).toMatch(/warn halves .* on Topic:RMQ_SYS_TRANS_/);
  expect(findings).not.toContain(absent);
  expect(result.code).toBe(code);
});

test.for([
  ['sender', [], 'Topic:RMQ_SYS_TRANS_'],
  ['reader', [], 'Topic:RMQ_SYS_TRANS_'],
  ['reader', ['--discarded'], 'Topic:TRANS_CHECK_MAX_TIME_TOPIC'],
])(
  'a %s who may not read halves %s gets the grant, not an empty list',
  async ([user, flags, grant], context) => {
    const result = await run(context, keyOf(user), 'half', 'list', ...flags);
    expect(result).toMatchObject({ code: 6, json: { error: { hint: expect.stringContaining(grant) } } });
    expect(result.stderr).not.toMatch(/\b0 (pending|discarded)/);
  },
);

test('halves that were ended a moment ago are not listed, though the broker batches its ends', async (context) => {
  const producer = await service(context, 'Orders', cluster().namesrv, { credentials: ADMIN });
  await producer.half('open');
  await until(async () => (await producer.mq.pending('Orders')).length === 1);
  await producer.decide('committed', 'commit');
  await producer.decide('rolled-back', 'rollback');
  const { json } = await run(context, ADMIN, 'half', 'list');
  expect(json.halves.map(({ key }) => key)).toEqual(['open']);
});

test('a topic of the wrong type on the second master only', async (context) => {
  const { direct } = client(context, cluster().namesrv, { credentials: ADMIN });
  await direct.topics.put('broker-b', 'Mixed', {
    ...(await direct.topics.config('broker-b', 'Mixed')),
    type: 'FIFO',
  });
  expect(notOk(await run(context, ADMIN, 'doctor', 'Mixed'))).toEqual([
    expect.stringContaining('fail topic Mixed on broker-b has type FIFO'),
  ]);
});

test('with one master out of reach, the other is still examined and listed', async (context) => {
  const relay = await startRelay(context, cluster().brokers[1].address);
  relay.refuse();
  const through = ['--address-map', relay.addressMap];
  const result = await run(context, ADMIN, 'doctor', 'Orders', ...through);
  expect(notOk(result)).toEqual([expect.stringContaining('fail broker broker broker-b')]);
  expect(result.stdout).toContain('Orders on broker-a has type TRANSACTION');
  expect(await run(context, ADMIN, 'half', 'list', ...through)).toMatchObject({
    code: 5,
    json: { complete: false, halves: [{ key: 'open' }] },
  });
});
