import { existsSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { needDirect } from '../../src/broker/cluster.js';
import { BROKER, collectChecks, newTopic, open } from '../broker/grpc/real-cluster.js';
import { end, outgoing, sendHalf, storeHalf } from '../broker/grpc/sending.js';
import { until, workspace } from '../support/cli.js';
import { ownCluster, shared, suiteCluster, uniqueTopic } from '../support/cluster.js';
import { startRelay } from '../support/relay.js';

test('a silent connection is noticed and replaced, and leaves no ghost in the group', async (context) => {
  const relay = await startRelay(context, shared.endpoints, { raw: true });
  const cluster = await open(context, { namesrv: [shared.namesrv], endpoints: relay.address });
  const { topic, keys } = await newTopic(cluster);
  const { register, checkFor } = collectChecks(cluster.producer);
  await register(topic);
  const half = outgoing(topic);
  const handle = await storeHalf(cluster.producer, half);

  relay.silence();
  expect(await register(topic)).toMatchObject({ joined: [], failures: [{ code: 'BROKER_UNREACHABLE' }] });
  expect(handle.alive).toBe(false);
  relay.restore();
  expect(await register(topic)).toEqual({ joined: [relay.address], failures: [] });

  expect(relay.connections).toBe(2);
  expect(await needDirect(cluster, 'this test').brokers.producers(BROKER, topic)).toHaveLength(1);
  await end((await checkFor(half.messageId)).handle, 'commit');
  expect(await keys(1)).toEqual(['order-1']);
});

test('a half that missed its replica is unsafe, and its check can roll it back', async (context) => {
  const brokerSettings = {
    brokerRole: 'SYNC_MASTER',
    totalReplicas: 2,
    inSyncReplicas: 2,
    slaveTimeout: 100,
  };
  const { namesrv, endpoints } = await ownCluster(context, { proxy: 'local', brokerSettings });
  const cluster = await open(context, { namesrv: [namesrv], endpoints });
  const { topic } = await newTopic(cluster);
  const { register, checkFor } = collectChecks(cluster.producer);
  await register(topic);
  const half = outgoing(topic);
  expect(await sendHalf(cluster.producer, half)).toMatchObject({ kind: 'unsafe', handle: { alive: false } });
  expect(await end((await checkFor(half.messageId)).handle, 'rollback')).toEqual({ kind: 'acknowledged' });
});

describe('a proxy in cluster mode', () => {
  // Such a proxy joins a group at the broker only every 20 s, and checks are used up meanwhile.
  const local = suiteCluster({
    proxy: 'cluster',
    brokerSettings: { transactionCheckMax: 1000 },
    proxySettings: { transactionHeartbeatPeriodSecond: 1 },
  });
  const connect = (context) => open(context, { namesrv: [local().namesrv], endpoints: local().endpoints });

  /** A sender whose half is stored, and whose local work lasts until `commit` is called. */
  async function senderAtWork(context, topic: string) {
    const cli = workspace(context, {
      env: { RMQTX_NAMESRV: local().namesrv, RMQTX_ENDPOINTS: local().endpoints },
    });
    const work = ['--exec', 'touch working; until [ -e go ]; do sleep 0.1; done', '--exec-timeout', '5m'];
    const sender = cli.start(['send', topic, '--key', 'order-1', '--body', 'paid', ...work, '--json']);
    await until(() => existsSync(cli.path('working')));
    const commit = () => {
      cli.write('go', '');
      return sender.exit;
    };
    return { cli, commit };
  }

  test('commits, rolls back, relays checks and delivers to a group', async (context) => {
    const cluster = await connect(context);
    const { topic, keys } = await newTopic(cluster);
    const store = (key: string) => storeHalf(cluster.producer, outgoing(topic, { key }));
    await end(await store('dropped'), 'rollback');
    await end(await store('committed'), 'commit');
    expect(await keys(1)).toEqual(['committed']);

    const { register, checkFor } = collectChecks(cluster.producer);
    const half = outgoing(topic, { key: 'checked' });
    await storeHalf(cluster.producer, half);
    await register(topic);
    await end((await checkFor(half.messageId)).handle, 'commit');
    expect(await keys(2)).toEqual(['committed', 'checked']);

    const group = uniqueTopic('Billing');
    await needDirect(cluster, 'this test').groups.ensure(BROKER, group);
    const receiver = await cluster.openReceiver?.(topic, group);
    const delivery = await until(async () => (await receiver?.receive(1))?.[0]);
    expect(delivery.message.keys).toBe('committed');
    await delivery.acknowledge();
  });

  test('names a missing topic and a topic of another type', async (context) => {
    const cluster = await connect(context);
    await expect(cluster.producer.queues(uniqueTopic())).rejects.toMatchObject({ code: 'TOPIC_NOT_FOUND' });
    const { topic } = await newTopic(cluster, 'NORMAL');
    const result = await sendHalf(cluster.producer, outgoing(topic));
    expect(result).toMatchObject({ kind: 'refused', error: { code: 'TOPIC_MISMATCH' } });
  });

  test('restarted between half and commit, it still delivers the key once', async (context) => {
    const cluster = await connect(context);
    const { topic, keys, noHalfLeft } = await newTopic(cluster);
    const { register } = collectChecks(cluster.producer);
    const idle = (await newTopic(cluster)).topic;
    await register(idle);
    const handle = await storeHalf(cluster.producer, outgoing(idle));
    const { cli, commit } = await senderAtWork(context, topic);

    await local().proxy?.kill();
    expect(await register(idle)).toMatchObject({ joined: [], failures: [{ code: 'BROKER_UNREACHABLE' }] });
    await local().proxy?.start();
    await until(async () => (await register(idle)).joined.length > 0);
    expect((await end(handle, 'commit')).kind).toBe('failed');

    expect((await commit()).json).toMatchObject({ committed: 1, failed: 0 });
    await cli.ok(['check-daemon', '--until-settled']);
    // The first half is still pending, and answering its check must not deliver it again.
    const daemon = cli.start(['check-daemon']);
    await noHalfLeft();
    await daemon.kill();
    expect(await keys(1)).toEqual(['order-1']);
    expect((await cli.ok(['reconcile', '--json'])).json.counts).toMatchObject({ delivered: 1, duplicate: 0 });
  });

  test('its OK to a commit that no broker got is not taken for delivery', async (context) => {
    const { topic, keys } = await newTopic(await connect(context));
    const { cli, commit } = await senderAtWork(context, topic);
    await local().brokers[0].kill();
    expect(await commit()).toMatchObject({ code: 0, json: { committed: 1 } });
    await local().brokers[0].start();

    const counts = async () => (await cli.run(['reconcile', '--json'])).json.counts;
    expect(await until(counts)).toMatchObject({ delivered: 0 });
    cli.start(['check-daemon']);
    expect(await keys(1)).toEqual(['order-1']);
    expect(await counts()).toMatchObject({ delivered: 1, duplicate: 0 });
  });
});
