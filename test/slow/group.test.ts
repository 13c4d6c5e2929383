import { expect, test } from 'vitest';
import { openCluster } from '../../src/broker/open.js';
import { ask } from '../../src/dev/probe.js';
import { readDeadLetters } from '../../src/inspect/group-failures.js';
import { collect } from '../broker/remoting/client.js';
import { until } from '../support/cli.js';
import { shared, sharedCluster } from '../support/cluster.js';
import { startFailingConsumer } from '../support/java-consumer.js';
import { verdicts } from '../support/orders.js';
import { shop, times } from '../support/shop.js';

const SET_REQUEST_MODE = 401;

async function incident(context, namesrv = undefined) {
  const made = await shop(context, 'sqlite', namesrv);
  const { cli, cluster, topic, group } = made;
  const { reader, groups } = cluster.direct;
  const brokers = [...new Set((await reader.queues(topic)).map(({ broker }) => broker))];
  const letters = () => collect(readDeadLetters(cluster.direct, { group, brokers }));
  const replayArgs = (...args) => ['group', 'replay', group, '--json', ...args];
  return {
    ...made,
    letters,
    replayArgs,
    replay: (...args) => cli.run(replayArgs(...args)),
    deadLetters: (count) => until(async () => (await letters()).length === count, { timeoutMs: 90_000 }),
    /** As a consumer that has since stopped would have left it. */
    async leaveDeadLetter(key) {
      const message = { keys: key, tag: 'paid', messageId: key, bornMs: Date.now(), body: Buffer.from('x') };
      const letter = { message: { ...message, properties: { region: 'eu' } }, topic, letterId: key };
      await groups.handBack(brokers[0], group, [{ ...letter, to: 'dead-letters' }]);
      await until(async () => (await letters()).length === 1);
    },
  };
}

test.concurrent.for(['twoMasters', '4.9.7'])(
  "on %s, a Java consumer's dead letters are listed, and replayed to it once",
  async (kind, context) => {
    const made = await incident(context, (await sharedCluster(kind)).namesrv);
    const { cli, topic, group, send, reconcile, replay, replayArgs, letters, messages, consume } = made;
    const flags = ['--tag', 'paid', '--property', 'region=eu'];
    await send('--count', '100', '--key-prefix', 'bad', '--body', 'x', ...flags);
    await send('--key', 'bad-big', '--body', 'x'.repeat(9000), ...flags);
    await send('--key', 'good', '--body', 'x');
    const java = await startFailingConsumer(context, made);
    await made.deadLetters(101);
    const described = () => cli.ok(['group', 'describe', group, '--json']).then(({ json }) => json);
    expect(await until(async () => described().then((json) => json.lag === 0 && json))).toMatchObject({
      topics: [{ topic, lag: 0, retrying: 0, deadLetters: 101 }],
      clients: [{ language: 'JAVA' }],
      subscriptions: [{ topic, filter: '*' }],
    });
    const { stdout } = await cli.ok(['group', 'describe', group]);
    expect(Math.max(...stdout.split('\n').map(({ length }) => length))).toBeLessThanOrEqual(80);
    expect((await cli.ok(['consume', `%DLQ%${group}`, '--key', 'bad7', '--json'])).json.events).toMatchObject(
      [{ topic, key: 'bad7', tag: 'paid', body: 'x', properties: { region: 'eu' } }],
    );
    expect((await reconcile('--consumer-group', group)).json.counts).toMatchObject({ 'dead-lettered': 101 });
    expect(await consume('--exec', 'true')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('1 other client'),
    });

    expect((await replay('bad7')).json.error.hint).toContain('--yes');
    expect(await replay('bad7', 'good', '--dry-run')).toMatchObject({
      code: 1,
      json: { letters: [{ key: 'bad7', outcome: 'to-replay' }], notFound: ['good'] },
    });
    // One that fails again is a new dead letter.
    expect((await replay('bad7', '--yes')).json.counts).toMatchObject({ replayed: 1 });
    await made.deadLetters(102);

    java.mend();
    const killed = cli.start(replayArgs('--all', '--yes'));
    await killed.waitFor('"replayed"');
    await killed.kill('SIGKILL');
    const pair = await Promise.all(times(2, () => replay('--all', '--yes')));
    expect(pair.map(({ code }) => code)).toEqual([0, 0]);
    expect(Math.min(...pair.map(({ json }) => json.counts.replayed))).toBe(0);
    await until(async () => (await reconcile('--consumer-group', group)).code === 0, { intervalMs: 1000 });
    expect(java.lines('consumed')).toEqual(
      [...times(100, (index) => `bad${index + 1} paid eu 1`), 'bad-big paid eu 9000', 'good null null 1']
        .map((line) => `${topic} ${line}`)
        .sort(),
    );
    expect(await messages()).toHaveLength(102);
    expect((await letters()).filter(({ replayed }) => !replayed)).toEqual([]);
    expect(await described()).toMatchObject({ deadLetters: 0, retrying: 0 });
    const { json } = await cli.run(['trace', topic, 'bad7', '--consumer-group', group, '--json']);
    expect(json.timeline.filter(({ source }) => source === 'consumer').map(({ step }) => step)).toEqual([
      ...['dead-letter', 'replay', 'dead-letter', 'replay', 'consumed'],
    ]);
  },
);

test.concurrent('rmqtx takes over the delayed retry and the dead letter that a Java consumer left', async (context) => {
  const made = await incident(context);
  const { send, consume, reconcile, replay, group, column, db } = made;
  await send('--key', 'good', '--body', 'x');
  await send('--key', 'bad', '--body', 'x');
  const java = await startFailingConsumer(context, made, { retries: 16 });
  await until(() => java.lines('(?:failed|consumed)').length === 2, { timeoutMs: 90_000 });
  await until(async () => /will retry/.test((await reconcile('--consumer-group', group)).stdout));
  await java.stop();
  await db.query('CREATE TABLE effects (what TEXT)');
  const sql = ['--sql', 'INSERT INTO effects VALUES (:key)'];
  expect(await consume(...sql)).toMatchObject({ code: 0, json: { applied: 1 } });
  await made.leaveDeadLetter('dead');
  await replay('--all', '--yes');
  expect((await consume(...sql)).json).toMatchObject({ applied: 1 });
  expect(await column('SELECT what FROM effects ORDER BY 1')).toEqual(['bad', 'dead']);
  expect((await reconcile('--consumer-group', group)).code).toBe(0);
});

test.concurrent('a Java consumer that pops gets a replay, and what it fails on is not consumed', async (context) => {
  const made = await incident(context);
  const { cluster, topic, group, send, reconcile, replay } = made;
  const [{ address }] = await cluster.direct.brokers.list();
  const mode = { topic, consumerGroup: group, mode: 'POP', popShareQueueNum: 8 };
  await ask(address, {}, SET_REQUEST_MODE, {}, JSON.stringify(mode));
  await send('--key', 'good', '--body', 'x');
  await send('--key', 'bad', '--body', 'x');
  const java = await startFailingConsumer(context, made, { mode: 'pop', retries: 16 });
  await until(() => java.lines('(?:failed|consumed)').length >= 2, { timeoutMs: 90_000 });
  const findings = async () => verdicts(await reconcile('--consumer-group', group));
  expect(await until(() => findings().then((found) => !found.good && found))).toEqual({ bad: 'unconsumed' });
  await made.leaveDeadLetter('dead');
  await replay('--all', '--yes');
  java.mend();
  await until(() => java.lines('consumed').length === 3, { timeoutMs: 90_000 });
  expect(java.lines('consumed')).toContain(`${topic} dead paid eu 1`);
  await until(async () => Object.keys(await findings()).length === 0);
});

test.concurrent("a gRPC consumer's unacknowledged message is not consumed, and its dead letter comes back", async (context) => {
  const { cluster, topic, group, send, visible, reconcile, replay, deadLetters } = await incident(context);
  const { direct } = cluster;
  await direct.groupConfigs.put('broker-a', new Map([[group, { retries: 0 }]]));
  await send('--count', '2', '--key-prefix', 'k', '--tag', 'paid', '--property', 'region=eu');
  await visible(2);
  const grpc = await openCluster({ endpoints: shared.endpoints });
  context.onTestFinished(() => grpc.close());
  let receiver = await grpc.openReceiver(topic, group);
  const received = [];
  await until(async () => received.push(...(await receiver.receive(32))) === 2);
  await received.find(({ message }) => message.keys === 'k2').acknowledge();
  const report = () => reconcile('--consumer-group', group).then(({ json }) => json.findings);
  expect(await until(() => report().then((found) => found.length < 2 && found))).toMatchObject([
    { key: 'k1', verdict: 'unconsumed', detail: expect.stringContaining('not acknowledged') },
  ]);

  // The proxy gives up on it when it comes round again.
  let dead = false;
  const polling = until(async () => (await receiver.receive(32)).length > 0 || dead, { timeoutMs: 100_000 });
  dead = await deadLetters(1);
  await polling;
  await receiver.close();
  expect(await report()).toMatchObject([{ key: 'k1', verdict: 'dead-lettered' }]);
  expect((await replay('k1', '--topic', topic, '--yes')).json.counts).toMatchObject({ replayed: 1 });
  expect((await direct.groupConfigs.list('broker-a')).has(`${group}_${topic}`)).toBe(false);
  receiver = await grpc.openReceiver(topic, group);
  const again = await until(async () => (await receiver.receive(32))[0]);
  expect(again.message).toMatchObject({ topic, keys: 'k1', tag: 'paid', properties: { region: 'eu' } });
  await again.acknowledge();
  await receiver.close();
  await until(async () => (await report()).length === 0);
});

test.concurrent('a replay that an orderly consumer would never get is named, and loses nothing', async (context) => {
  const made = await incident(context);
  await made.send('--key', 'bad', '--body', 'x');
  await startFailingConsumer(context, made, { mode: 'orderly' });
  await made.deadLetters(1);
  expect(await made.replay('--all', '--yes')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('in order'),
  });
  expect((await made.letters()).filter(({ replayed }) => !replayed)).toHaveLength(1);
});
