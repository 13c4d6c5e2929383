import { expect, test } from 'vitest';
import { ask } from '../../src/dev/probe.js';
import { diagnose } from '../../src/jobs/doctor/doctor.js';
import { client } from '../broker/remoting/client.js';
import { until } from '../support/cli.js';
import { ownCluster } from '../support/cluster.js';
import { roles, withTopics } from '../support/replicas.js';

const UPDATE_CONFIG = 25;
const WIPE_WRITE_PERMISSION = 205;
const ADD_WRITE_PERMISSION = 327;
const ABOUT_LOSS = ['replication', 'slave', 'flush', 'drained'];

/** Waits until doctor's findings on what the cluster can lose are these, and no others. */
function findsOnly({ namesrv }, ...expected) {
  return until(async () => {
    const checks = await diagnose({ namesrv: [namesrv], ledger: 'none.db' });
    const found = checks.filter(({ name }) => ABOUT_LOSS.includes(name));
    const problems = found.filter(({ status }) => status !== 'ok');
    expect(
      problems.map(({ status, name, detail, hint }) => `${status} ${name}: ${detail} | ${hint}`),
    ).toEqual(expected.map((each) => expect.stringMatching(each)));
    return found.length > 0;
  });
}

const FLUSH = /^warn flush: .*power cut.*SYNC_FLUSH/;

test('a pair: synchronous or not, drained, with a slave that is stalled or gone', async (context) => {
  const cluster = await ownCluster(context, { replicas: 'sync', ...withTopics(['Orders']) });
  const {
    master,
    slaves: [slave],
  } = await roles(cluster, 1);
  const configure = ({ address }, lines) => ask(address, {}, UPDATE_CONFIG, {}, lines);
  await findsOnly(cluster);

  await ask(cluster.namesrv, {}, WIPE_WRITE_PERMISSION, { brokerName: 'broker-a' });
  await findsOnly(cluster, /^warn drained: broker-a .*addWritePerm/).finally(() =>
    ask(cluster.namesrv, {}, ADD_WRITE_PERMISSION, { brokerName: 'broker-a' }),
  );
  await configure(master, 'brokerPermission=4');
  await findsOnly(cluster, /^warn drained: broker-a .*brokerPermission=6/);

  // A SYNC_MASTER of 5.x that is left at this default waits for no slave.
  await configure(master, 'brokerPermission=6\ninSyncReplicas=1');
  const asynchronous = /^warn replication: .*asynchronously.*inSyncReplicas=2/;
  await findsOnly(cluster, asynchronous, FLUSH);

  slave.pause();
  const mq = client(context, cluster.namesrv);
  await mq.decide((await mq.producer.queues('Orders'))[0], 'k', 'commit');
  await findsOnly(cluster, asynchronous, /^warn slave: a slave of broker-a .*may be behind/, FLUSH);

  await slave.kill();
  await configure(master, 'inSyncReplicas=2');
  await findsOnly(cluster, /^fail replication: .*1 of its 2 replicas.*a send needs 2/, FLUSH);
});

test.for([
  ['controller', 1, /^warn replication: .*1 of its 2 replicas.*one disk/, [FLUSH]],
  ['dledger', 2, /^warn replication: .*2 of its 3 replicas/, []],
])(
  'a sound %s cluster loses nothing, until a slave is gone',
  async ([replicas, count, missing, others], context) => {
    const cluster = await ownCluster(context, { replicas, ...withTopics(['Orders']) });
    const { slaves } = await roles(cluster, count);
    const mq = client(context, cluster.namesrv);
    await until(
      async () => (await mq.decide((await mq.producer.queues('Orders'))[0], 'k', 'commit')) ?? true,
    );
    await findsOnly(cluster);
    await slaves[0].kill();
    await findsOnly(cluster, missing, ...others);
  },
);
