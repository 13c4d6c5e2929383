import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import Sqlite from 'better-sqlite3';
import { expect, test } from 'vitest';
import { openCluster } from '../../src/broker/open.js';
import { retryTopicOf } from '../../src/broker/retries.js';
import { createTopic } from '../../src/jobs/topic/topic.js';
import { ADMIN, addUser, signedAs } from '../support/acl.js';
import { until, workspace } from '../support/cli.js';
import { shared, sharedCluster, uniqueTopic } from '../support/cluster.js';
import { startFailingConsumer } from '../support/java-consumer.js';
import { verdicts } from '../support/orders.js';
import { DEDUCT, order, shop, times } from '../support/shop.js';

test.concurrent('--exec gets the event as data, is retried, and runs again after a kill', async (context) => {
  const { publish, consume, cli } = await shop(context);
  const hostile = '$(id);`id`';
  await publish([hostile, 'flaky', 'slow', hostile].map((key) => ({ key, body: `body of ${key}` })));
  const exec = `case "$RMQTX_KEY" in
    flaky) test -e tried || { touch tried; exit 3; } ;;
    slow) sleep 600 ;;
    fatal) test -e killed || { touch killed; kill -9 $PPID; exit 0; } ;;
  esac; echo "$RMQTX_KEY $(cat)" >> log`;
  const flags = ['--exec', exec, '--exec-timeout', '3s', '--backoff', '10ms', '--max-tries', '2'];
  const first = await consume(...flags);
  expect(first).toMatchObject({ code: 1, json: { applied: 2, duplicates: 1, parked: 1 } });
  expect(first.stderr).toMatch(/flaky: failed.*exited with 3.*slow: parked.*timeout/s);

  await publish([{ key: 'fatal', body: 'again' }]);
  expect((await consume(...flags)).signal).toBe('SIGKILL');
  expect((await consume(...flags)).json).toMatchObject({ applied: 1 });
  expect(cli.read('log').trim().split('\n').sort()).toEqual([
    `${hostile} body of ${hostile}`,
    'fatal again',
    'flaky body of flaky',
  ]);
});

test.concurrent('over gRPC it applies each key once, and parks what fails', async (context) => {
  const { publish, consume, number, consumeArgs, cli } = await shop(context);
  const grpc = ['--endpoints', shared.endpoints];
  await publish([...times(50, (index) => order(`k${index % 40}`, 'tea', 1)), order('bad', 'pot', 3)]);
  const { json } = await consume(...DEDUCT, ...grpc, '--max-tries', '2', '--backoff', '10ms');
  expect(json).toMatchObject({ received: 51, applied: 40, duplicates: 10, parked: 1 });
  await publish([order('k1', 'tea', 1), order('new', 'tea', 1)]);
  const alone = await cli.ok(consumeArgs(...DEDUCT, ...grpc, '--max', '2'), {
    env: { RMQTX_NAMESRV: undefined },
  });
  expect(alone.json).toMatchObject({ applied: 1, duplicates: 1 });
  expect(await number("SELECT quantity FROM stock WHERE sku = 'tea'")).toBe(59);
});

/** Puts a message in the group's retry topic, as a pull consumer of `topic` would. */
function leaveRetry({ cluster, group }, topic, key) {
  const message = { keys: key, messageId: key, bornMs: Date.now(), body: Buffer.from('x'), properties: {} };
  return cluster.direct.groups.handBack('broker-a', group, [{ message, topic, to: 'pull', letterId: key }]);
}

test.concurrent('a command that hangs holds up only its own queue', async (context) => {
  const { publish, consumeArgs, cli } = await shop(context);
  const exec = 'echo $RMQTX_KEY >> log; while test $RMQTX_KEY = slow -a ! -e go; do sleep 0.1; done';
  await publish(['slow', 'behind'].map((key) => ({ key, body: 'x', queueId: 0 })));
  await publish(times(100, (index) => ({ key: `k${index}`, body: 'x', queueId: 1 })));
  const running = cli.start(consumeArgs('--exec', exec, '--exec-timeout', '10m', '--until-idle', '0s'));
  await until(() => cli.read('log').includes('k99'));
  expect(cli.read('log')).not.toContain('behind');
  cli.write('go', '');
  expect((await running.exit).json).toMatchObject({ applied: 102 });
});

test.concurrent("the retries of a group's other topic are left for it, also over gRPC", async (context) => {
  const made = await shop(context);
  const { cli, cluster, topic, group, consume } = made;
  const other = uniqueTopic();
  await createTopic(cluster, other, { queues: 1 });
  await leaveRetry(made, other, 'theirs');
  await leaveRetry(made, topic, 'ours');
  const retries = { topic: retryTopicOf(group), broker: 'broker-a', queueId: 0 };
  const { reader } = cluster.direct;
  await until(async () => (await reader.range(retries)).max === 2);
  const exec = ['--exec', 'echo $RMQTX_TOPIC $RMQTX_KEY >> log'];
  expect((await consume(...exec, '--endpoints', shared.endpoints)).json).toMatchObject({ applied: 1 });
  expect(await reader.groupOffset(group, retries)).toBe(0);
  await cli.ok(['consume', other, '--group', group, '--until-idle', '0s', ...exec]);
  expect(await reader.groupOffset(group, retries)).toBe(2);
  expect(cli.read('log')).toBe(`${topic} ours\n${other} theirs\n`);
});

test.concurrent('a running consumer stands back while a Java client is in its group', async (context) => {
  const made = await shop(context);
  const running = made.cli.start(made.consumeArgs('--exec', 'echo $RMQTX_KEY >> log'));
  await running.waitFor('reading 4 of 4');
  const java = await startFailingConsumer(context, made);
  await running.waitFor(/other clients have joined.*reading 0 of 4/s);
  await made.publish([{ key: 'theirs', body: 'x' }]);
  await until(() => java.lines('consumed').length === 1);
  await java.stop();
  await made.publish([{ key: 'ours', body: 'x' }]);
  await until(() => made.cli.read('log').includes('ours'));
  expect(made.cli.read('log')).toBe('ours\n');
});

test.concurrent('it serves metrics, and alerts on a parked message', async (context) => {
  const { publish, consumeArgs, cli, topic } = await shop(context);
  const alerts = [];
  const hook = createServer(async (request, response) => response.end(void alerts.push(await text(request))));
  await once(hook.listen(0, '127.0.0.1'), 'listening');
  context.onTestFinished(() => void hook.close());
  await publish([order('good', 'tea', 1), order('bad', 'pot', 3)]);
  const flags = [
    '--max-tries',
    '1',
    '--listen',
    '0',
    '--alert-url',
    `http://127.0.0.1:${hook.address().port}`,
  ];
  const running = cli.start(consumeArgs(...DEDUCT, ...flags));
  await until(() => alerts.length > 0);
  expect(JSON.parse(alerts[0])).toMatchObject({ kind: 'parked', events: [{ topic, key: 'bad' }] });
  const [, url] = /listening on ([^"]+)/.exec(running.stderr);
  const metrics = () => fetch(new URL('/metrics', url)).then((response) => response.text());
  await until(async () => /^rmqtx_consume_applied_total 1$/m.test(await metrics()));
  expect(await metrics()).toMatch(/^rmqtx_consume_parked_messages 1$/m);
  expect((await fetch(new URL('/readyz', url))).status).toBe(200);
});

test.concurrent('the documented grants are enough to consume, describe, look and replay', async (context) => {
  const { namesrv, brokers } = await sharedCluster('acl');
  const [topic, group] = [uniqueTopic(), uniqueTopic('stock')];
  const cli = workspace(context, { env: { RMQTX_NAMESRV: namesrv, ...signedAs(ADMIN) } });
  const admin = await openCluster({ namesrv: [namesrv], credentials: ADMIN });
  context.onTestFinished(() => admin.close());
  await createTopic(admin, topic, { queues: 1 });
  await admin.direct.groups.ensure('broker-a', group);
  await cli.ok(['send', topic, '--key', 'k', '--body', 'x', '--ledger', 'sender.db']);
  const reads = (...resources) => Object.fromEntries(resources.map((resource) => [resource, ['Sub', 'Get']]));
  const user = async (name, grants) => {
    const env = signedAs(await addUser(brokers[0].address, uniqueTopic(name), grants));
    return (...args) => cli.run([...args, '--json'], { env });
  };
  const basic = reads(`Topic:${topic}`, `Group:${group}`, 'Group:TOOLS_CONSUMER');
  const consumer = await user('consumer', basic);
  const operator = await user('operator', {
    ...basic,
    ...reads(
      `Topic:%DLQ%${group}`,
      `Topic:%RETRY%${group}*`,
      'Topic:SCHEDULE_TOPIC_XXXX',
      'Topic:rmq_sys_wheel_timer',
    ),
  });
  const consume = (exec) =>
    consumer('consume', topic, '--group', group, '--max', '1', '--max-tries', '1', '--exec', exec);
  expect(await consume('false')).toMatchObject({
    json: { parked: 1 },
    stderr: expect.not.stringContaining('"warn"'),
  });
  expect(await operator('group', 'describe', group)).toMatchObject({
    code: 0,
    json: { lag: 0, deadLetters: 1, retries: null },
  });
  expect(await consumer('group', 'describe', group)).toMatchObject({
    code: 4,
    json: { lag: 0, deadLetters: null },
  });
  expect((await operator('consume', `%DLQ%${group}`)).json.events).toMatchObject([{ key: 'k' }]);
  expect(await operator('group', 'replay', group, '--all', '--yes')).toMatchObject({
    code: 0,
    json: { counts: { replayed: 1 } },
  });
  expect((await operator('group', 'describe', group)).json).toMatchObject({
    gaps: [],
    retrying: 1,
    deadLetters: 0,
  });
  expect(await consume('true')).toMatchObject({ code: 0, json: { applied: 1 } });
  expect((await consumer('consume', topic, '--group', group, '--parked')).json.parked).toEqual([]);
});

test.concurrent("a parked message is a fault until it is applied, whatever the consumer's ledger", async (context) => {
  const { send, visible, consume, reconcile, cli, topic, group } = await shop(context);
  await send('--count', '2', '--key-prefix', 'k');
  await visible(2);
  const exec = ['--ledger', 'other.db', '--exec', 'test $RMQTX_KEY = k2 -o -e mended'];
  const findings = async () => verdicts(await reconcile('--consumer-group', group));
  expect((await consume(...exec, '--max', '2', '--max-tries', '2', '--backoff', '1h')).json).toMatchObject({
    retrying: 1,
  });
  expect(await findings()).toMatchObject({ k1: 'unconsumed' });
  new Sqlite(cli.path('other.db')).exec('UPDATE rmqtx_inbox_failures SET due_ms = 0').close();

  expect((await consume(...exec, '--max-tries', '2')).json).toMatchObject({ parked: 1 });
  expect(await findings()).toEqual({ k1: 'dead-lettered' });
  const traced = await cli.run(['trace', topic, 'k1', '--consumer-group', group]);
  expect(traced.stdout).toMatch(/dead-letter .*gave up on it.*dead-lettered/s);

  cli.write('mended', '');
  expect((await consume(...exec, '--retry-parked')).json).toMatchObject({
    received: 0,
    applied: 1,
    duplicates: 0,
  });
  expect(await findings()).toEqual({});
});

test.concurrent('over gRPC alone, a parked message reaches the dead-letter topic too', async (context) => {
  const { send, visible, consumeArgs, reconcile, cli, cluster, group } = await shop(context);
  await send('--count', '2', '--key-prefix', 'k');
  await visible(2);
  await cluster.direct.groups.ensure('broker-a', group);
  const flags = [
    '--endpoints',
    shared.endpoints,
    '--ledger',
    'other.db',
    '--until-idle',
    '0s',
    '--max-tries',
    '2',
  ];
  const consume = (exec) =>
    cli.run(consumeArgs(...flags, '--exec', exec), { env: { RMQTX_NAMESRV: undefined } });
  const findings = async () => verdicts(await reconcile('--consumer-group', group));
  expect((await consume('test $RMQTX_KEY = k2')).json).toMatchObject({ applied: 1, parked: 1 });
  expect(await findings()).toEqual({ k1: 'dead-lettered' });
  await cli.ok(['group', 'replay', group, 'k1', '--yes']);
  expect((await consume('true')).json).toMatchObject({ applied: 1 });
  expect(await findings()).toEqual({});
});
