import { expect, test } from 'vitest';
import { ownCluster } from '../../support/cluster.js';
import { roles, successorOf } from '../../support/replicas.js';
import { startTraffic, trafficCluster } from '../../support/traffic.js';

test('what a forced truncation loses is exactly what reconcile calls lost', async (context) => {
  const options = trafficCluster(['Orders'], { allAckInSyncStateSet: false });
  const local = await ownCluster(context, { replicas: 'controller', ...options });
  const traffic = await startTraffic(context, local, 'Orders');
  const { master, slaves } = await roles(local, 1);
  // Or the loss would be repaired before it is counted.
  await traffic.stopRepairs();
  slaves[0].pause();
  // What is already in the slave's socket still reaches it, so more must be written than that holds.
  await traffic.sent(100);
  await master.kill();
  slaves[0].resume();
  await successorOf(local, master);
  expect(await traffic.finish({ everyOrder: false })).not.toEqual([]);
});

test("the death of DLedger's leader loses and repeats nothing", async (context) => {
  const local = await ownCluster(context, { replicas: 'dledger', ...trafficCluster(['Orders']) });
  const traffic = await startTraffic(context, local, 'Orders');
  const { master } = await roles(local, 2);
  await master.kill();
  await successorOf(local, master);
  await traffic.flows();
  expect(await traffic.finish()).toEqual([]);
});

test('a slave that acts for its master until it is back loses and repeats nothing', async (context) => {
  const local = await ownCluster(context, {
    replicas: 'acting-master',
    masters: 2,
    ...trafficCluster(['Orders']),
  });
  const traffic = await startTraffic(context, local, 'Orders');
  const { master } = await roles(local, 1);
  await master.kill();
  await traffic.daemons[0].unready(/no master for broker broker-a/);
  await traffic.standIn.unready(/no master for broker broker-a/);
  await traffic.flows('broker-b');
  await master.start();
  await traffic.flows();
  expect(await traffic.finish()).toEqual([]);
});
