import { expect, test } from 'vitest';
import { audit } from '../../../src/jobs/reconcile/audit/audit.js';
import { zoneNamed } from '../../../src/jobs/reconcile/audit/zone.js';
import { Report } from '../../../src/jobs/reconcile/report.js';
import { systemClock } from '../../../src/util/clock.js';
import { message, stillCluster } from '../still-cluster.js';

test('the halves of a broker that joins the route during an audit are read', async () => {
  const routed = ['broker-a'];
  const cluster = stillCluster({
    reader: {
      queues: async (topic) => routed.map((broker) => ({ topic, broker, queueId: 0 })),
      async *pendingHalves(broker) {
        if (broker === 'broker-a') routed.push('broker-b');
        else yield { half: message('waiting'), broker, state: 'pending' };
      },
    },
  });
  const source = {
    name: 'the query',
    live: true,
    applies: { since: false, until: false },
    usualZone: async () => zoneNamed('UTC'),
    async *read() {
      yield [['waiting']];
    },
  };
  const clock = { ...systemClock, sleep: async () => {} };

  const findings = [];
  for await (const page of audit({ cluster, clock }, { topic: 'Orders', source }, new Report()))
    findings.push(...page);
  expect(findings).toMatchObject([{ key: 'waiting', verdict: 'pending' }]);
});
