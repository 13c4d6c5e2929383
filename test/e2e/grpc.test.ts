import { existsSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { needDirect } from '../../src/broker/cluster.js';
import type { Delivery } from '../../src/broker/receiver.js';
import { BROKER, collectChecks, newTopic, open } from '../broker/grpc/real-cluster.js';
import { end, outgoing, sendHalf, storeHalf } from '../broker/grpc/sending.js';
import { until, workspace } from '../support/cli.js';
import { shared, uniqueTopic } from '../support/cluster.js';

async function setUp(context, type?: string, name?: string) {
  const remoting = await open(context, { namesrv: [shared.namesrv] });
  const grpc = await open(context, { endpoints: shared.endpoints });
  return {
    ...(await newTopic(remoting, type, name)),
    remoting,
    grpc,
    ...needDirect(remoting, 'this test'),
  };
}

describe.concurrent('the transport', () => {
  test('alone, it has no direct ports, and leaves the queue to the proxy', async (context) => {
    const { grpc, reader, topic } = await setUp(context);
    expect(Object.keys(grpc).sort()).toEqual(['addresses', 'close', 'openReceiver', 'producer', 'transport']);
    expect(grpc.transport).toBe('grpc');
    expect(grpc.producer.groupFor(topic, 'wanted')).toBe(topic);
    expect(await grpc.producer.queues(topic)).toEqual(await reader.queues(topic));
    await expect(grpc.producer.requireTransactional?.(topic)).resolves.toBeUndefined();
  });

  test('a topic of another type is refused with the fix, before and on sending', async (context) => {
    const { grpc, topic } = await setUp(context, 'NORMAL');
    const error = {
      code: 'TOPIC_MISMATCH',
      hint: expect.stringContaining(`topic create ${topic} --convert`),
    };
    await expect(grpc.producer.requireTransactional?.(topic)).rejects.toMatchObject({
      ...error,
      message: expect.stringContaining('has type NORMAL'),
    });
    expect(await sendHalf(grpc.producer, outgoing(topic))).toMatchObject({ kind: 'refused', error });
  });

  test("a name server's port is told from a proxy's", async (context) => {
    const { producer } = await open(context, { endpoints: shared.namesrv });
    await expect(producer.queues('Orders')).rejects.toMatchObject({
      code: 'BROKER_UNREACHABLE',
      hint: expect.stringContaining('--namesrv'),
    });
  });

  test('a missing topic does not keep the others from their checks', async (context) => {
    const { grpc, topic } = await setUp(context, 'TRANSACTION', uniqueTopic('shop%Orders'));
    const { register, checkFor } = collectChecks(grpc.producer);
    expect((await register(uniqueTopic('Missing'), topic)).joined).toEqual([shared.endpoints]);
    const half = outgoing(topic);
    await storeHalf(grpc.producer, half);
    const check = await checkFor(half.messageId);
    expect(check.half.topic).toBe(topic);
    expect(await end(check.handle, 'rollback')).toEqual({ kind: 'acknowledged' });
  });

  test('it commits a half that was sent over remoting', async (context) => {
    const { grpc, remoting, topic, keys } = await setUp(context);
    const { register, checkFor } = collectChecks(grpc.producer);
    await register(topic);
    const half = outgoing(topic, {}, (await remoting.producer.queues(topic))[0]);
    await storeHalf(remoting.producer, half);
    await end((await checkFor(half.messageId)).handle, 'commit');
    expect(await keys(1)).toEqual(['order-1']);
  });

  test('a new group receives earlier commits, no rollback, and moves on by acknowledging', async (context) => {
    const { grpc, groups, reader, topic, visible } = await setUp(context);
    for (const key of ['commit-1', 'rollback', 'commit-2', 'commit-3']) {
      const handle = await storeHalf(grpc.producer, outgoing(topic, { key }));
      await end(handle, key === 'rollback' ? 'rollback' : 'commit');
    }
    await visible(3);
    const group = uniqueTopic('Audit');
    await groups.ensure(BROKER, group);
    const receiver = await grpc.openReceiver?.(topic, group);
    const deliveries: Delivery[] = [];
    await until(async () => deliveries.push(...((await receiver?.receive(2)) ?? [])) >= 3);
    expect(deliveries.map(({ message }) => [message.topic, message.keys, `${message.body}`]).sort()).toEqual(
      ['commit-1', 'commit-2', 'commit-3'].map((key) => [topic, key, 'hello world']),
    );
    await Promise.all(deliveries.map((delivery) => delivery.acknowledge()));
    await until(async () => (await reader.groupOffset(group, { topic, broker: BROKER, queueId: 0 })) === 3);
  });

  test('a missing group or topic is an error, not a hang', async (context) => {
    const { grpc, topic } = await setUp(context);
    const group = uniqueTopic('Missing');
    await expect(grpc.openReceiver?.(topic, group)).rejects.toMatchObject({
      code: 'BAD_INPUT',
      hint: expect.stringContaining(`consumer group ${group}`),
    });
    await expect(grpc.openReceiver?.(uniqueTopic(), group)).rejects.toMatchObject({
      code: 'TOPIC_NOT_FOUND',
    });
  });
});

describe.concurrent('the commands', () => {
  const overGrpc = (context) =>
    workspace(context, { env: { RMQTX_NAMESRV: undefined, RMQTX_ENDPOINTS: shared.endpoints } });

  test('every script word works with --endpoints alone, and only the proxy is dialled', async (context) => {
    const { topic, keys } = await setUp(context);
    const cli = overGrpc(context);
    const spy = cli.write(
      'spy.cjs',
      `require('node:diagnostics_channel').subscribe('net.client.socket', ({ socket }) =>
         socket.on('connectionAttempt', (ip, port) => require('node:fs').appendFileSync('dialled', ip + ':' + port + ' ')));`,
    );
    cli.env.NODE_OPTIONS = `--require ${spy}`;
    const script = 'commit,rollback,unknown:commit,unknown:rollback,unknown,unknown';
    const sent = await cli.ok(['send', topic, '--count', '6', '--script', script, '--json']);
    expect(sent.json).toMatchObject({ total: 6, committed: 1, rolledBack: 1, unknown: 4, failed: 0 });
    await cli.ok(['resolve', topic, 'order-6', '--rollback']);
    await cli.ok(['check-daemon', '--until-settled', '--on-unknown', 'commit']);

    // A check that overtakes a commit leaves a spare half. A proxy alone shows no copy, so that is committed too.
    const delivered = await until(async () => {
      const distinct = new Set(await keys(3));
      return distinct.size >= 3 && distinct;
    });
    expect([...delivered].sort()).toEqual(['order-1', 'order-3', 'order-5']);
    expect(new Set(cli.read('dialled').trim().split(' '))).toEqual(new Set([shared.endpoints]));
    expect(existsSync(cli.path('logs'))).toBe(false);
  });

  test('resolve --commit with --endpoints alone delivers once', async (context) => {
    const { topic, keys, noHalfLeft } = await setUp(context);
    const cli = overGrpc(context);
    await cli.ok(['send', topic, '--count', '1', '--script', 'unknown']);
    await cli.run(['resolve', topic, 'order-1', '--commit']);
    cli.start(['check-daemon']);
    await noHalfLeft();
    expect(await keys(1)).toEqual(['order-1']);
  });

  test('a remoting daemon settles halves that were sent over gRPC', async (context) => {
    const { topic, keys } = await setUp(context);
    const cli = workspace(context);
    const script = 'unknown:commit,unknown:rollback';
    await cli.ok(['send', topic, '--count', '4', '--script', script, '--endpoints', shared.endpoints]);
    await cli.ok(['check-daemon', '--until-settled']);
    expect((await keys(2)).sort()).toEqual(['order-1', 'order-3']);
    const { json } = await cli.ok(['reconcile', '--json']);
    expect(json).toMatchObject({ complete: true, counts: { delivered: 2, 'rolled-back': 2, duplicate: 0 } });
  });

  test('commands that need remoting say so', async (context) => {
    const { topic } = await setUp(context);
    const cli = overGrpc(context);
    await cli.ok(['send', topic, '--count', '1']);
    for (const command of [
      ['topic', 'create', topic],
      ['reconcile', topic],
    ]) {
      const { code, json } = await cli.run([...command, '--json']);
      expect([code, json.error.code]).toEqual([2, 'UNSUPPORTED']);
      expect(json.error.hint).toMatch(/--namesrv|--audit-group/);
    }
    await cli.ok(['topic', 'describe', topic, '--namesrv', shared.namesrv]);
  });

  test('send refuses a topic of another type, with the fix', async (context) => {
    const { topic } = await setUp(context, 'NORMAL');
    const { code, stderr } = await overGrpc(context).run(['send', topic, '--count', '1']);
    expect(stderr).toContain(`topic create ${topic} --convert`);
    expect(code).toBe(2);
  });
});
