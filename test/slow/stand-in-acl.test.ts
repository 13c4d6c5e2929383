import { randomUUID } from 'node:crypto';
import { expect, test } from 'vitest';
import { openCluster } from '../../src/broker/open.js';
import { createTopic } from '../../src/jobs/topic/topic.js';
import { ADMIN, addUser, signedAs } from '../support/acl.js';
import { until, workspace } from '../support/cli.js';
import { sharedCluster, uniqueTopic } from '../support/cluster.js';
import { freshDatabase } from '../support/databases.js';

test("with a checker's grants in a context, a stand-in commits, and leaves for the service", async (context) => {
  const { namesrv, brokers } = await sharedCluster('acl');
  const topic = uniqueTopic();
  const cluster = await openCluster({ namesrv: [namesrv], credentials: ADMIN });
  context.onTestFinished(() => cluster.close());
  await createTopic(cluster, topic, {});
  const [broker] = await cluster.direct.brokers.list();
  const user = await addUser(brokers[0].address, uniqueTopic('checker'), {
    [`Topic:${topic}`]: ['Pub', 'Sub', 'Get'],
    'Group:TOOLS_CONSUMER': ['Sub'],
    [`Cluster:${broker.cluster}`]: ['Get'],
  });
  const db = await freshDatabase(context, 'sqlite');
  await db.query("create table t_order (id text); insert into t_order values ('1')");

  const cli = workspace(context, { env: { RMQTX_NAMESRV: namesrv } });
  const add = (credentials) =>
    cli.run(['context', 'add', 'shop', '--db', db.location, '--use'], { env: signedAs(credentials) });
  expect((await add({ ...user, secretKey: 'mistyped' })).code).toBe(6);
  expect((await add(user)).code).toBe(0);

  const [queue] = await cluster.producer.queues(topic);
  const event = { topic, key: '1', body: Buffer.from('order 1') };
  await new Promise((resolve) =>
    cluster.producer.sendHalf({ event, messageId: randomUUID(), group: 'shop', queue }, resolve),
  );
  const standIn = cli.start([
    ...['check-daemon', '--group', 'shop', '--topic', topic, '--min-age', '0s'],
    ...['--check-sql', 'select id from t_order where id = :key'],
  ]);
  await standIn.waitFor(`${topic} 1: commit`);
  await until(async () => (await cluster.direct.reader.range(queue)).max === 1);

  const service = cluster.producer.openChecks(() => {});
  await service.register([{ topic, group: 'shop' }]);
  const members = async () =>
    (await cluster.direct.brokers.producers(broker.name, 'shop')).map((each) => each.clientId);
  await until(async () => (await members()).join() === service.clientId);
  const { code, stderr } = await standIn.kill();
  expect([code, stderr.includes(user.secretKey)]).toEqual([0, false]);
});
