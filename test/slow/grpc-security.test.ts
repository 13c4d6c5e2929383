import { describe, expect, test } from 'vitest';
import { needDirect } from '../../src/broker/cluster.js';
import type { ClusterOptions } from '../../src/broker/options.js';
import { BROKER, collectChecks, newTopic, open } from '../broker/grpc/real-cluster.js';
import { end, outgoing, sendHalf, storeHalf } from '../broker/grpc/sending.js';
import { ADMIN, addUser } from '../support/acl.js';
import { makeCertificates } from '../support/certificates.js';
import { until } from '../support/cli.js';
import { sharedCluster, uniqueTopic } from '../support/cluster.js';

const local = await sharedCluster('secure');
const { tls } = local;

describe('a proxy with access control and TLS', () => {
  async function setUp(context) {
    const admin = await open(context, { namesrv: [local.namesrv], credentials: ADMIN, tls });
    const userWith = (grants: Record<string, string>) => {
      const actions = Object.entries(grants).map(([resource, action]) => [resource, [action]]);
      return addUser(local.brokers[0].address, uniqueTopic('user'), Object.fromEntries(actions), { tls });
    };
    const connect = (options: ClusterOptions) =>
      open(context, { endpoints: local.endpoints, tls, ...options });
    return { ...(await newTopic(admin)), direct: needDirect(admin, 'this test'), userWith, connect };
  }

  test('Pub on the topic is enough to send and to answer checks', async (context) => {
    const { topic, keys, userWith, connect } = await setUp(context);
    const { producer } = await connect({ credentials: await userWith({ [`Topic:${topic}`]: 'Pub' }) });
    await producer.queues(topic);
    await end(await storeHalf(producer, outgoing(topic, { key: 'sent' })), 'commit');
    await keys(1);
    const { register, checkFor } = collectChecks(producer);
    expect(await register(topic, 'NotGranted')).toMatchObject({
      joined: [local.endpoints],
      failures: [{ code: 'PERMISSION_DENIED', hint: expect.stringContaining('Pub on Topic:NotGranted') }],
    });
    const half = outgoing(topic, { key: 'checked' });
    await storeHalf(producer, half);
    await end((await checkFor(half.messageId)).handle, 'commit');
    expect(await keys(2)).toEqual(['sent', 'checked']);
  });

  test('reading needs Sub on the topic and the group', async (context) => {
    const { topic, direct, userWith, connect } = await setUp(context);
    const group = uniqueTopic('Audit');
    await direct.groups.ensure(BROKER, group);
    await end(await storeHalf((await connect({ credentials: ADMIN })).producer, outgoing(topic)), 'commit');
    const receiverWith = async (grants) =>
      (await connect({ credentials: await userWith(grants) })).openReceiver?.(topic, group);

    await expect(receiverWith({ [`Topic:${topic}`]: 'Sub' })).rejects.toMatchObject({
      code: 'PERMISSION_DENIED',
      hint: expect.stringContaining(`Group:${group}`),
    });
    const receiver = await receiverWith({ [`Topic:${topic}`]: 'Sub', [`Group:${group}`]: 'Sub' });
    const delivery = await until(async () => (await receiver?.receive(1))?.[0]);
    expect(delivery.message.keys).toBe('order-1');
    await delivery.acknowledge();
  });

  test.for([
    ['no credentials', () => undefined],
    ['a wrong secret', (user) => ({ ...user, secretKey: 'hush-wrong' })],
    ['an unknown user', (user) => ({ ...user, accessKey: 'nobody' })],
    ['a grant for another topic', (user) => user],
  ] as const)('%s: every request is refused, naming the grant and no secret', async ([, alter], context) => {
    const { topic, userWith, connect } = await setUp(context);
    const { producer } = await connect({ credentials: alter(await userWith({ 'Topic:Other': 'Pub' })) });
    const error = {
      code: 'PERMISSION_DENIED',
      message: expect.not.stringContaining('hush-'),
      hint: expect.stringContaining(`Pub on Topic:${topic}`),
    };
    await expect(producer.queues(topic)).rejects.toMatchObject(error);
    expect(await sendHalf(producer, outgoing(topic))).toMatchObject({ kind: 'refused', error });
    expect(await collectChecks(producer).register(topic)).toMatchObject({ joined: [], failures: [error] });
  });

  test.for([
    ['another CA', async () => ({ tls: { ca: (await makeCertificates()).ca } }), /not trusted/, '--tls-ca'],
    ["the system's CAs", () => ({ tls: {} }), /not trusted/, '--tls-ca'],
    [
      'another host name',
      () => ({ endpoints: local.endpoints?.replace('127.0.0.1', 'localhost') }),
      /does not match/,
      'host name',
    ],
    ['no TLS', () => ({ tls: undefined }), /requires TLS/, '--tls'],
  ] as const)('%s: nothing is sent', async ([, options, reason, hint], context) => {
    const { producer } = await open(context, {
      endpoints: local.endpoints,
      credentials: ADMIN,
      tls,
      ...(await options()),
    });
    expect(await sendHalf(producer, outgoing('Orders'))).toMatchObject({
      kind: 'refused',
      error: {
        code: 'BROKER_UNREACHABLE',
        message: expect.stringMatching(reason),
        hint: expect.stringContaining(hint),
      },
    });
  });
});
