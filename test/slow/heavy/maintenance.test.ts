import { expect, test } from 'vitest';
import { deadlineIn, systemClock } from '../../../src/util/clock.js';
import { suiteCluster } from '../../support/cluster.js';
import { setBroker } from '../../support/faults.js';
import { startTraffic, trafficCluster } from '../../support/traffic.js';

const READ_ONLY = 4;
const ROUTE_LIFE_MS = 30_000;
const local = suiteCluster({ masters: 2, ...trafficCluster(['Cut', 'Retired']) });

test('cutting queues loses and repeats nothing', async (context) => {
  const traffic = await startTraffic(context, local(), 'Cut');
  const { topics } = traffic.cluster.direct;
  const change = async (counts) => {
    for (const topic of [traffic.topic, traffic.service]) {
      for (const { name } of local().brokers) {
        await topics.put(name, topic, { ...(await topics.config(name, topic)), ...counts });
      }
    }
  };
  await change({ writeQueues: 2 });
  await traffic.emptied(({ queueId }) => queueId >= 2);
  await change({ readQueues: 2 });
  await traffic.flows();
  await traffic.reconcile('--adopt-cluster');
  await traffic.flows();
  expect(await traffic.finish({ everyOrder: false })).toEqual([]);
});

test('draining a broker, and then retiring it, loses and repeats nothing', async (context) => {
  const traffic = await startTraffic(context, local(), 'Retired');
  const [, retiring] = local().brokers;
  await setBroker(retiring, { brokerPermission: READ_ONLY });
  const routesRenewed = deadlineIn(systemClock, ROUTE_LIFE_MS);
  await traffic.eventually(routesRenewed.passed);
  await traffic.emptied(({ broker }) => broker === retiring.name);
  await traffic.standIn.ready();
  await retiring.kill();
  await traffic.flows();
  expect((await traffic.reconcile()).stdout).toContain('--adopt-cluster');
  await traffic.reconcile('--adopt-cluster');
  await traffic.flows();
  expect(await traffic.finish({ everyOrder: false })).toEqual([]);
});
