import { test } from 'vitest';
import { ownCluster } from '../support/cluster.js';
import { roles, successorOf, switchMaster, withTopics } from '../support/replicas.js';
import { startSteadySender } from '../support/steady-sender.js';

test('send goes on through a planned switch, a killed master and a paused one', async (context) => {
  const cluster = await ownCluster(context, { replicas: 'controller', ...withTopics(['Orders']) });
  const sender = await startSteadySender(context, cluster.namesrv, 'Orders');
  await sender.catchUp();
  await switchMaster(cluster);
  await sender.catchUp();

  const { master: killed } = await roles(cluster, 1);
  await killed.kill();
  await successorOf(cluster, killed);
  await sender.catchUp();
  await killed.start();

  const { master: paused } = await roles(cluster, 1);
  paused.pause();
  await successorOf(cluster, paused);
  await sender.catchUp();
  await paused.kill();
  await sender.finish();
});

test('send goes on when the DLedger leader is killed', async (context) => {
  const cluster = await ownCluster(context, { replicas: 'dledger', ...withTopics(['Orders']) });
  const sender = await startSteadySender(context, cluster.namesrv, 'Orders');
  await sender.catchUp();
  const { master } = await roles(cluster, 2);
  await master.kill();
  await successorOf(cluster, master);
  await sender.catchUp();
  await sender.finish();
});
