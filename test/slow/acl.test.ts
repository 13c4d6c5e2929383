import { describe, expect, test } from 'vitest';
import { createTopic, requireTransactional } from '../../src/jobs/topic/topic.js';
import { client, collect, end } from '../broker/remoting/client.js';
import { ACL_2, ADMIN, addUser, keyOf } from '../support/acl.js';
import { until, workspace } from '../support/cli.js';
import { sharedCluster, suiteCluster } from '../support/cluster.js';

const SYSTEM = ['RMQ_SYS_TRANS_HALF_TOPIC', 'RMQ_SYS_TRANS_OP_HALF_TOPIC', 'TRANS_CHECK_MAX_TIME_TOPIC'];

/** The grants that docs/clusters.md lists. */
const GRANTS = {
  producer: { 'Topic:Orders': ['Pub'] },
  checker: {
    'Topic:Orders': ['Pub', 'Sub', 'Get'],
    'Group:TOOLS_CONSUMER': ['Sub'],
    'Cluster:DefaultCluster': ['Get'],
  },
  reconciler: {
    ...Object.fromEntries(['Orders', ...SYSTEM].map((topic) => [`Topic:${topic}`, ['Sub', 'Get']])),
    'Group:TOOLS_CONSUMER': ['Sub'],
    'Group:CID_RMQ_SYS_TRANS': ['Get'],
    'Cluster:DefaultCluster': ['Get'],
  },
};

async function addUsers(address) {
  for (const [username, grants] of Object.entries(GRANTS)) await addUser(address, username, grants);
}

const account = (name, topicPerms, groupPerms) => ({
  ...keyOf(name),
  defaultTopicPerm: 'DENY',
  defaultGroupPerm: 'DENY',
  topicPerms,
  groupPerms,
});

const ACL_1 = {
  credentials: ADMIN,
  brokerSettings: { aclEnable: true },
  files: {
    'conf/plain_acl.yml': JSON.stringify({
      accounts: [
        { ...ADMIN, admin: true },
        account('producer', ['Orders=PUB'], []),
        account('checker', ['Orders=PUB|SUB'], ['TOOLS_CONSUMER=SUB']),
        account(
          'reconciler',
          ['Orders', ...SYSTEM].map((topic) => `${topic}=SUB`),
          ['TOOLS_CONSUMER=SUB', 'CID_RMQ_SYS_TRANS=SUB'],
        ),
      ],
    }),
  },
};

const sharedAcl = await sharedCluster('acl');

describe.for([
  ['2.0', '5.5.1'],
  ['2.0', '5.3.3', ACL_2],
  ['1.0', '4.9.7', ACL_1],
])('ACL %s on %s', ([acl, version, options]) => {
  const cluster = options === undefined ? () => sharedAcl : suiteCluster({ version, ...options });
  const queue = { topic: 'Orders', broker: 'broker-a', queueId: 0 };
  const as = (context, name, extra = {}) =>
    client(context, cluster().namesrv, { credentials: { ...keyOf(name), ...extra } });
  const denied = (text) => ({ code: 'PERMISSION_DENIED', message: expect.stringContaining(text) });

  test('an administrator creates the topic, and reads settings without the password', async (context) => {
    if (acl === '2.0') await addUsers(cluster().brokers[0].address);
    const mq = as(context, 'administrator');
    await createTopic(mq, 'Orders', { queues: 1 });
    await createTopic(mq, 'Other', { queues: 1 });
    const settings = await mq.direct.brokers.settings('broker-a');
    expect(settings.version).toBe(version);
    expect(JSON.stringify(settings)).not.toContain('hush');
  });

  test('Pub alone sends, commits and answers checks, also with a session token', async (context) => {
    const mq = as(context, 'producer', { sessionToken: 'token' });
    await requireTransactional(mq, 'Orders');
    expect(await mq.producer.queues('Orders')).toEqual([queue]);
    await mq.decide(queue, '订单', 'commit');
    await mq.half(queue, 'asked');
    expect(await end((await mq.nextCheck('Orders')).handle, 'rollback')).toEqual({ kind: 'acknowledged' });
  });

  test.for(['checker', 'reconciler'])('a %s can look at the topic', async (name, context) => {
    const { direct } = as(context, name);
    const { reader } = direct;
    await until(async () => (await reader.findByKey('broker-a', 'Orders', '订单')).length === 1);
    expect((await reader.pull(queue, await reader.offsetAt(queue, 0), 32)).messages[0].keys).toBe('订单');
    expect(await reader.keptSinceMs(queue)).toBe(0);
    expect((await direct.brokers.settings('broker-a')).checkMax).toBe(60);
    expect(await direct.brokers.nowMs('broker-a')).toBeCloseTo(Date.now(), -5);
  });

  test('a reconciler lists halves; without its grants that is an error, not an empty list', async (context) => {
    await as(context, 'producer').half(queue, 'open');
    const mq = as(context, 'reconciler');
    await mq.pending('Orders');
    await until(async () => (await mq.pending('Orders')).includes('open pending'));
    expect(await collect(mq.direct.reader.discardedHalves('broker-a', 'Orders'))).toEqual([]);
    await expect(as(context, 'checker').pending('Orders')).rejects.toMatchObject(
      denied(' on Topic:RMQ_SYS_TRANS_'),
    );
  });

  test('a missing grant is named', async (context) => {
    const mq = as(context, 'producer');
    expect(await mq.trySend({ ...queue, topic: 'Other' }, 'k')).toMatchObject({
      kind: 'refused',
      error: denied('Pub on Topic:Other'),
    });
    await expect(mq.direct.reader.pull(queue, 0, 1)).rejects.toMatchObject(denied('Sub on Topic:Orders'));
    await expect(createTopic(mq, 'New')).rejects.toMatchObject(denied('on Topic:New'));
  });

  test('a wrong secret is found before any send', async (context) => {
    const mq = as(context, 'producer', { secretKey: 'hush-wrong' });
    await expect(mq.producer.queues('Orders')).rejects.toMatchObject(denied('refused the credentials'));
  });

  test.for([
    ['administrator', 'hush-administrator', 0, 'broker-a'],
    ['administrator', 'hush-wrong', 6, 'refused the credentials'],
    ['stranger', 'hush-wrong', 6, 'refused the credentials'],
    [undefined, undefined, 6, 'requires credentials'],
  ])(
    'the command shows no secret: %s, %s',
    async ([RMQTX_ACCESS_KEY, RMQTX_SECRET_KEY, code, text], context) => {
      const env = { RMQTX_NAMESRV: cluster().namesrv, RMQTX_ACCESS_KEY, RMQTX_SECRET_KEY };
      const result = await workspace(context, { env }).run(['topic', 'describe', 'Orders', '--json']);
      expect(result).toMatchObject({ code, stdout: expect.stringContaining(text) });
      expect(result.stdout + result.stderr).not.toContain('hush');
    },
  );
});
