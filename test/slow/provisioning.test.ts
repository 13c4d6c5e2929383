import { expect, test } from 'vitest';
import { Connection } from '../../src/broker/remoting/connection.js';
import { ask } from '../../src/dev/probe.js';
import { parseConfig } from '../../src/input/config.js';
import { client } from '../broker/remoting/client.js';
import { ADMIN, addUser, signedAs } from '../support/acl.js';
import { until, workspace } from '../support/cli.js';
import { sharedCluster, uniqueTopic } from '../support/cluster.js';
import { startJava } from '../support/java.js';
import { REQUEST, startRelay } from '../support/relay.js';

const PUT_TOPIC = 17;
const PUT_GROUP = 200;
const ALL_GROUPS = 201;
const TOPIC_TYPES = ['transaction', 'normal', 'fifo', 'delay'];

const MQADMIN = `
public class Admin {
  public static void main(String[] lines) {
    System.setProperty("rocketmq.home.dir", ".");
    for (String line : lines) org.apache.rocketmq.tools.command.MQAdminStartup.main(line.split(" "));
    System.out.println("finished");
  }
}`;

async function mqadmin(context, namesrv, ...lines) {
  const args = lines.map((line) => `${line} -n ${namesrv}`);
  await (await startJava(context, { source: MQADMIN, namesrv, args })).waitFor('finished');
}

/** A workspace whose rmqtx.yaml has this many topics and as many groups. */
function provisioned(context, { namesrv }, count, env = {}) {
  const cli = workspace(context, { env: { RMQTX_NAMESRV: namesrv, ...env } });
  const prefix = uniqueTopic();
  const names = (kind) => Array.from({ length: count }, (_, index) => `${prefix}-${kind}${index}`);
  const [topics, groups] = [names('t'), names('g')];
  const file = {
    topics: Object.fromEntries(
      topics.map((name, index) => [name, { type: TOPIC_TYPES[index % 4], queues: 2 }]),
    ),
    groups: Object.fromEntries(
      groups.map((name, index) => [name, { retries: index, ordered: index % 2 === 1 }]),
    ),
  };
  cli.write('rmqtx.yaml', JSON.stringify(file, null, 2));
  /** The exit code, and what differs as `action name: detail`. */
  const apply = async (...flags) => {
    const { code, json, stderr } = await cli.run(['apply', '--json', ...flags]);
    expect(json.changes, stderr).toHaveLength(2 * count);
    const differing = json.changes.filter(({ action }) => action !== 'none');
    return [
      code,
      differing.map(({ action, name, detail }) => `${action} ${name.slice(prefix.length + 1)}: ${detail}`),
    ];
  };
  return { cli, topics, groups, file, apply };
}

async function storedGroup({ address }, group) {
  const { body } = await ask(address, {}, ALL_GROUPS);
  return JSON.parse(body.toString()).subscriptionGroupTable[group];
}

test.concurrent('20 topics and 20 groups on two masters: applied, repeated, changed by mqadmin, mended', async (context) => {
  const cluster = await sharedCluster('twoMasters');
  const [a, b] = cluster.brokers;
  const { cli, topics, groups, file, apply } = provisioned(context, cluster, 20);
  const { direct } = client(context, cluster.namesrv);

  const planned = await apply('--dry-run');
  expect([planned[0], planned[1].length]).toEqual([4, 40]);
  expect([await direct.topics.config('broker-a', topics[0]), await storedGroup(a, groups[0])]).toEqual([
    undefined,
    undefined,
  ]);
  expect(await apply()).toEqual([0, planned[1]]);
  expect([...(await direct.topics.route(topics[19])).values()]).toEqual([2, 2]);
  expect(await direct.topics.config('broker-b', topics[19])).toMatchObject({ type: 'DELAY' });
  expect(await storedGroup(b, groups[19])).toMatchObject({ retryMaxTimes: 19, consumeMessageOrderly: true });

  const relay = await startRelay(context, a.address);
  expect(await apply('--address-map', relay.addressMap)).toEqual([0, []]);
  expect([relay.count(ALL_GROUPS), relay.count(PUT_TOPIC), relay.count(PUT_GROUP)]).toEqual([1, 0, 0]);
  expect(await apply('--dry-run')).toEqual([0, []]);

  await mqadmin(
    context,
    cluster.namesrv,
    `updateTopic -b ${b.address} -t ${topics[0]} -r 1 -w 1 -p 4 -a +reserve.time=600`,
    `updateTopic -c DefaultCluster -t ${topics[1]} -r 4 -w 4`,
    `updateTopic -b ${a.address} -t ${topics[2]} -r 2 -w 2 -a +message.type=NORMAL`,
    `updateSubGroup -b ${a.address} -g ${groups[2]} -r 9 -q 3 -s false --attributes +priority.factor=50`,
  );
  const drift = [
    'update t0: on broker-b: queues 1 to 2',
    'refused t1: has 4 queues; with 2, messages in the rest are unreadable',
    'refused t2: on broker-a: has type NORMAL, not FIFO',
    'update g2: on broker-a: retries 9 to 2',
  ];
  expect(await apply('--dry-run')).toEqual([4, drift]);
  expect(await apply()).toEqual([2, drift]);
  const { stdout } = await cli.run(['apply', '--dry-run']);
  expect(stdout).toMatch(/refused │ has 4 queues/);
  expect(Math.max(...stdout.split('\n').map(({ length }) => length))).toBeLessThanOrEqual(80);
  expect((await apply('--convert'))[0]).toBe(0);
  expect(await apply('--dry-run')).toEqual([0, []]);

  // What the file does not name is as mqadmin left it.
  expect(await direct.topics.config('broker-b', topics[0])).toMatchObject({
    writeQueues: 2,
    writable: false,
  });
  expect((await ask(b.address, {}, 351, { topic: topics[0] })).body.toString()).toContain(
    '"reserve.time":"600"',
  );
  expect(await storedGroup(a, groups[2])).toMatchObject({
    retryMaxTimes: 2,
    retryQueueNums: 3,
    consumeEnable: false,
    attributes: { 'priority.factor': '50' },
  });

  const exported = await Promise.all(['topic', 'group'].map((noun) => cli.ok([noun, 'list', '-o', 'yaml'])));
  expect(parseConfig('export', Buffer.from(exported.map(({ stdout }) => stdout).join('')))).toMatchObject(
    file,
  );
});

test.concurrent.for([PUT_TOPIC, PUT_GROUP])(
  'a kill during request %i is mended by a rerun',
  async (code, context) => {
    const cluster = await sharedCluster('twoMasters');
    const { cli, apply } = provisioned(context, cluster, 6);
    const relay = await startRelay(context, cluster.brokers[1].address);
    const lost = relay.drop({ code, skip: 3, times: 99 });
    const running = cli.start(['apply', '--address-map', relay.addressMap]);
    await lost.reached;
    await running.destroy();
    const [exitCode, left] = await apply();
    expect([exitCode, left.length > 0]).toEqual([0, true]);
    expect(await apply('--dry-run')).toEqual([0, []]);
  },
);

test.concurrent('4.9, which has no types or ordered groups, ends up with nothing to change', async (context) => {
  const cluster = await sharedCluster('4.9.7');
  const { cli, topics, groups, apply } = provisioned(context, cluster, 20);
  expect((await apply())[1]).toHaveLength(40);
  expect(await apply('--dry-run')).toEqual([0, []]);
  await mqadmin(context, cluster.namesrv, `updateSubGroup -c DefaultCluster -g ${groups[3]} -r 9 -q 3`);
  expect(await apply()).toEqual([0, ['update g3: retries 9 to 3']]);
  const { json } = await cli.ok(['topic', 'list', '--json']);
  expect(json.details).toContainEqual(expect.objectContaining({ topic: topics[0], type: null, queues: 2 }));
  expect((await cli.ok(['group', 'delete', groups[0], '--yes', '--json'])).json.result).toBe('deleted');
  expect(await apply('--dry-run')).toEqual([4, ['create g0: retries 0, ordered false']]);
});

test.concurrent('under access control, each command works with its least grants, and names the one it lacks', async (context) => {
  const cluster = await sharedCluster('acl');
  const { cli, topics, groups } = provisioned(context, cluster, 1);
  const [topic, group] = [`Topic:${topics[0]}`, `Group:${groups[0]}`];
  const as = async (grants, ...args) => {
    const user = uniqueTopic('user');
    const keys = await Promise.all(cluster.brokers.map(({ address }) => addUser(address, user, grants)));
    return cli.run([...args, '--json'], { env: signedAs(keys[0]) });
  };
  const lacking = (grant) => ({ code: 6, json: { error: { hint: expect.stringContaining(grant) } } });
  const listGroups = { 'Group:*': ['List'] };

  expect(await as({ [topic]: ['Get'] }, 'apply', '--dry-run')).toMatchObject(lacking('List on Group:*'));
  expect((await as({ [topic]: ['Get'], ...listGroups }, 'apply', '--dry-run')).code).toBe(4);
  expect(await as({ [topic]: ['Get'], ...listGroups }, 'apply')).toMatchObject(lacking(`Create on ${topic}`));
  expect((await as({ [topic]: ['Get', 'Create'], [group]: ['Create'], ...listGroups }, 'apply')).code).toBe(
    0,
  );
  expect(
    (await as({ [group]: ['Create'], ...listGroups }, 'group', 'create', groups[0], '--retries', '7')).code,
  ).toBe(0);
  expect((await as(listGroups, 'group', 'list')).json.groups).toContainEqual(
    expect.objectContaining({ group: groups[0], retries: 7 }),
  );
  for (const [grants, type] of [
    [{ 'Topic:*': ['List'] }, 'TRANSACTION'],
    [{ [topic]: ['Get'] }, 'TRANSACTION'],
    [listGroups, null],
  ]) {
    const { code, json } = await as(grants, 'topic', 'list');
    expect([code, json.details.find((each) => each.topic === topics[0])]).toMatchObject([
      0,
      { type, queues: 2 },
    ]);
  }
  expect((await as({ [topic]: ['Get'] }, 'topic', 'describe', topics[0])).code).toBe(0);
  const deletion = ['group', 'delete', groups[0], '--yes'];
  expect(await as({ [group]: ['Get'], ...listGroups }, ...deletion)).toMatchObject(
    lacking(`Delete on ${group}`),
  );
  expect((await as({ [group]: ['Get', 'Delete'], ...listGroups }, ...deletion)).json.result).toBe('deleted');
  const { json } = await cli.ok(['group', 'list', '--json'], { env: signedAs(ADMIN) });
  expect(json.groups.map((each) => each.group)).not.toContain(groups[0]);
});

test.concurrent('a group is deleted only once its consumers are gone, and then with its retry topic', async (context) => {
  const cluster = await sharedCluster('twoMasters');
  const { cli, groups, apply } = provisioned(context, cluster, 1);
  const { direct } = client(context, cluster.namesrv);
  const retries = () => direct.topics.route(`%RETRY%${groups[0]}`);
  await apply();
  const consumer = new Connection(cluster.brokers[0].address, {});
  context.onTestFinished(() => consumer.close());
  const member = { groupName: groups[0], consumeType: 'CONSUME_PASSIVELY', messageModel: 'CLUSTERING' };
  await consumer.request(
    REQUEST.heartbeat,
    {},
    JSON.stringify({ clientID: 'stock-1', consumerDataSet: [member] }),
  );
  await until(async () => (await retries()).size > 0);
  const deletion = ['group', 'delete', groups[0], '--yes', '--json'];
  expect(await cli.run(deletion)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('consumers online'),
  });
  consumer.close();
  expect((await until(() => cli.ok(deletion))).json).toMatchObject({ brokers: ['broker-a', 'broker-b'] });
  expect((await retries()).size).toBe(0);
  expect((await cli.ok(deletion)).json.result).toBe('absent');
  expect(await storedGroup(cluster.brokers[0], groups[0])).toBeUndefined();
});

test.concurrent('an account that can only read needs nothing on the cluster', async (context) => {
  const cluster = await sharedCluster('acl');
  const {
    cli,
    topics: [topic],
    apply,
  } = provisioned(context, cluster, 1, signedAs(ADMIN));
  await apply();
  await cli.ok(['send', topic, '--count', '2']);
  cli.write('keys.txt', 'order-1\norder-2\n');
  const halves = ['RMQ_SYS_TRANS_HALF_TOPIC', 'RMQ_SYS_TRANS_OP_HALF_TOPIC', 'TRANS_CHECK_MAX_TIME_TOPIC'];
  const user = uniqueTopic('reader');
  const key = await addUser(cluster.brokers[0].address, user, {
    ...Object.fromEntries([topic, ...halves].map((each) => [`Topic:${each}`, ['Sub', 'Get']])),
    'Group:TOOLS_CONSUMER': ['Sub'],
    'Group:CID_RMQ_SYS_TRANS': ['Get'],
  });
  const refused = [];
  for (const args of [
    ['reconcile'],
    ['reconcile', topic, '--keys-file', 'keys.txt'],
    ['trace', topic, 'order-1'],
    ['half', 'list', '--topic', topic],
    ['half', 'list', '--topic', topic, '--discarded'],
    ['status'],
    ['consume', topic, '--until-idle', '0s'],
  ]) {
    const { code, stdout, stderr } = await cli.run(args, { env: signedAs(key) });
    if (code !== 0) refused.push(`${args.join(' ')} exits ${code}: ${stdout}${stderr}`);
  }
  expect(refused).toEqual([]);
  const { json } = await cli.run(['doctor', '--json'], { env: signedAs(key) });
  expect(json.checks.filter(({ status }) => status === 'fail')).toEqual([]);
  expect(json.checks).toContainEqual(expect.objectContaining({ name: 'halves', status: 'ok' }));
});
