import { expect, test } from 'vitest';
import { suiteCluster } from '../../support/cluster.js';
import { roles, successorOf, switchMaster } from '../../support/replicas.js';
import { startTraffic, trafficCluster } from '../../support/traffic.js';

const local = suiteCluster({
  replicas: 'controller',
  masters: 2,
  ...trafficCluster(['Switched', 'Stalled', 'Killed', 'Paused']),
});

test('a planned switch of masters loses and repeats nothing', async (context) => {
  const traffic = await startTraffic(context, local(), 'Switched');
  await switchMaster(local());
  await traffic.flows();
  expect(await traffic.finish()).toEqual([]);
});

test('a stalled slave, which hides commits, loses and repeats nothing', async (context) => {
  const traffic = await startTraffic(context, local(), 'Stalled');
  const [slave] = (await roles(local(), 1)).slaves;
  context.onTestFinished(() => slave.resume());
  slave.pause();
  // The master shows what it stored only once it has given up on the slave, well after any claim.
  await traffic.eventually(async () => (await roles(local())).slaves.length === 0);
  await traffic.flows();
  slave.resume();
  expect(await traffic.finish()).toEqual([]);
});

test('a killed master loses and repeats nothing', async (context) => {
  const traffic = await startTraffic(context, local(), 'Killed');
  const { master } = await roles(local(), 1);
  await master.kill();
  await successorOf(local(), master);
  await traffic.flows();
  await master.start();
  expect(await traffic.finish()).toEqual([]);
});

// Last, since a paused master takes a minute to rejoin.
test('a paused master, which wakes up deposed, loses and repeats nothing', async (context) => {
  const traffic = await startTraffic(context, local(), 'Paused');
  const { master } = await roles(local(), 1);
  master.pause();
  await successorOf(local(), master);
  await traffic.flows();
  master.resume();
  await traffic.flows();
  expect(await traffic.finish()).toEqual([]);
});
