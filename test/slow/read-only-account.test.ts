import { expect, test } from 'vitest';
import { createTopic } from '../../src/jobs/topic/topic.js';
import { client } from '../broker/remoting/client.js';
import { ADMIN, addUser, signedAs } from '../support/acl.js';
import { until, workspace } from '../support/cli.js';
import { sharedCluster, uniqueTopic } from '../support/cluster.js';
import { verdicts } from '../support/orders.js';
import { service } from '../support/service.js';

const HALF_TOPICS = ['RMQ_SYS_TRANS_HALF_TOPIC', 'RMQ_SYS_TRANS_OP_HALF_TOPIC', 'TRANS_CHECK_MAX_TIME_TOPIC'];
const DELAY_TOPICS = ['SCHEDULE_TOPIC_XXXX', 'rmq_sys_wheel_timer'];

test('an account without Get on the cluster traces, lists halves and audits', async (context) => {
  const { namesrv, brokers } = await sharedCluster('acl');
  const topic = uniqueTopic();
  const asAdmin = { credentials: ADMIN };
  await createTopic(client(context, namesrv, asAdmin), topic, { queues: 1 });
  const producer = await service(context, topic, namesrv, asAdmin);
  const account = async (topics, more = {}) => {
    const key = await addUser(brokers[0].address, uniqueTopic('reader'), {
      ...Object.fromEntries([topic, ...topics].map((each) => [`Topic:${each}`, ['Sub', 'Get']])),
      'Group:TOOLS_CONSUMER': ['Sub'],
      'Group:CID_RMQ_SYS_TRANS': ['Get'],
      ...more,
    });
    const cli = workspace(context, { env: { RMQTX_NAMESRV: namesrv, ...signedAs(key) } });
    cli.write('keys.txt', 'key\ndone\nopen\nunsent\n');
    return (...args) => cli.run([...args, '--json']);
  };
  const reader = await account([...HALF_TOPICS, ...DELAY_TOPICS]);
  const withoutDelays = await account(HALF_TOPICS);
  await producer.decide('done', 'commit');
  await producer.half('open');
  await until(async () => (await producer.mq.pending(topic)).includes('open pending'));

  const audit = ['reconcile', topic, '--keys-file', 'keys.txt'];
  const [done, open, listed, audited, partly] = await Promise.all([
    withoutDelays('trace', topic, 'done'),
    reader('trace', topic, 'open'),
    reader('half', 'list', '--topic', topic),
    reader(...audit),
    withoutDelays(...audit),
  ]);
  expect(done).toMatchObject({ code: 0, json: { copies: 1 } });
  expect([open.code, open.json.timeline.at(-1).detail]).toEqual([
    0,
    expect.stringContaining('unknown without Get'),
  ]);
  expect(listed).toMatchObject({ code: 0, stderr: expect.stringContaining('Without Get on the cluster') });
  expect(listed.json.halves.find(({ key }) => key === 'open')).toMatchObject({
    checkMax: null,
    timeLeftMs: null,
  });
  expect(verdicts(audited)).toEqual({ open: 'pending', unsent: 'lost' });
  expect([partly.code, verdicts(partly)]).toEqual([6, { open: 'pending', unsent: 'unverified' }]);

  await producer.discard({ key: 'dropped' });
  await producer.check(() => undefined);
  const resumer = await account(HALF_TOPICS, { [`Topic:${topic}`]: ['Sub', 'Get', 'Update'] });
  expect(await resumer('half', 'resume', '--topic', topic, 'dropped', '--yes')).toMatchObject({
    code: 0,
    json: { resumed: 1 },
  });
});
