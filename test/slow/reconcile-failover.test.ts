import { writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { findKeys } from '../../src/inspect/topic/search.js';
import { createTopic } from '../../src/jobs/topic/topic.js';
import { systemClock } from '../../src/util/clock.js';
import { until } from '../support/cli.js';
import { suiteCluster } from '../support/cluster.js';
import { faultScene, numbered, setBroker } from '../support/faults.js';
import { verdicts } from '../support/orders.js';
import { roles, successorOf, switchMaster } from '../support/replicas.js';

// A stalled slave stays in the in-sync set for as long as a test needs, and no half is discarded meanwhile.
const local = suiteCluster({
  replicas: 'controller',
  brokerSettings: {
    haMaxTimeSlaveNotCatchup: 600_000,
    haHousekeepingInterval: 600_000,
    transactionCheckMax: 600,
  },
});

async function scene(context) {
  const found = await faultScene(context, local().namesrv);
  // Quicker than waiting until the slave has copied the topic's settings.
  const recreate = () => until(() => createTopic(found.cluster, found.topic, { queues: 4 }));
  return { ...found, recreate, ...(await roles(local(), 1)) };
}

test('commits that a stalled slave hides are not lost, and no repair sends them again', async (context) => {
  const { cli, topic, db, slaves, pendingHalves, reconcile, keys, daemon, finalKeys } = await scene(context);
  const work = ['--exec', 'until test -e go; do sleep 0.1; done'];
  const sender = cli.start(['send', topic, '--count', '3', ...work]);
  await until(async () => (await pendingHalves()).length === 3);
  slaves[0].pause();
  try {
    writeFileSync(cli.path('go'), '');
    await sender.exit;
    const [[claimMs]] = await db.rows('SELECT MAX(claim_ms) FROM rmqtx_events');
    await until(() => Date.now() > claimMs);
    expect(await keys()).toEqual([]);

    writeFileSync(cli.path('keys.txt'), numbered(3).join('\n'));
    const [repair, audit] = await Promise.all([reconcile('--repair'), reconcile('--keys-file', 'keys.txt')]);
    for (const { json } of [repair, audit]) {
      expect(json).toMatchObject({ complete: false, counts: { lost: 0, unverified: 3 } });
      expect(json.gaps[0].message).toContain('a slave has stalled');
    }
    expect(repair.json.repairs).toEqual({ failed: 3 });
  } finally {
    slaves[0].resume();
  }
  await daemon();
  expect(await finalKeys()).toEqual(numbered(3));
});

test('a search that was connected to the old master follows a planned switch', async (context) => {
  const { cluster, topic, send, event, recreate } = await scene(context);
  await cluster.direct.reader.dispatched('broker-a');
  await switchMaster(local());
  await recreate();
  await send('--key', 'after', '--body', 'b');
  const { queue: only, startedMs } = await event('after');
  const keys = new Map([
    ['after', startedMs],
    ['never', startedMs],
  ]);
  const ports = { ...cluster.direct, clock: systemClock };
  const { presence } = await until(async () => {
    const found = await findKeys(ports, { topic, keys, keyFrom: (message) => [message.keys], only });
    return found.error === undefined && found;
  });
  expect([...presence.values()]).toEqual([{ kind: 'found' }, { kind: 'absent' }]);
});

test('what a failover cuts from the log is exactly what is lost, and is repaired once', async (context) => {
  const { master, slaves, recreate, send, reconcile, reportWhen, keys, daemon, finalKeys } =
    await scene(context);
  for (const replica of [master, ...slaves]) await setBroker(replica, { allAckInSyncStateSet: false });
  await send('--count', '5', '--key-prefix', 'copied-');
  slaves[0].pause();
  // More than the sockets between them can buffer.
  await send('--count', '200', '--key-prefix', 'sighted-', '--body', 'x'.repeat(60_000));
  await reportWhen(({ code }) => code === 0);
  await send('--count', '5', '--key-prefix', 'unseen-');
  await master.kill();
  slaves[0].resume();
  await successorOf(local(), master);
  await recreate();

  await daemon();
  const report = await reportWhen(({ json }) => json.complete && json.counts.pending === 0);
  const all = [...numbered(5, 'copied-'), ...numbered(200, 'sighted-'), ...numbered(5, 'unseen-')];
  const kept = await keys();
  const missing = all.filter((key) => !kept.includes(key));
  expect(missing).toEqual(expect.arrayContaining(['sighted-200', 'unseen-1']));
  expect(verdicts(report)).toEqual(Object.fromEntries(missing.map((key) => [key, 'lost'])));
  expect(new Set(report.json.findings.map(({ cause }) => cause))).toEqual(new Set(['broker-lost']));

  expect((await reconcile('--repair')).json.repairs).toEqual({ resent: 5, 'needs-yes': missing.length - 5 });
  await Promise.all([reconcile('--repair', '--yes'), reconcile('--repair', '--yes')]);
  expect(await finalKeys()).toEqual(all);
});
