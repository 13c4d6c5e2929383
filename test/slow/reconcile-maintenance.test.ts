import { readdirSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { until } from '../support/cli.js';
import { ownCluster } from '../support/cluster.js';
import { faultScene, numbered } from '../support/faults.js';
import { roles } from '../support/replicas.js';

test('on DLedger, an owed commit is finished after a commit-log file has expired', async (context) => {
  const everyHour = Array.from({ length: 24 }, (_, hour) => hour).join(';');
  const local = await ownCluster(context, {
    replicas: 'dledger',
    brokerSettings: { mappedFileSizeCommitLog: 2 ** 20, deleteWhen: everyHour, cleanResourceInterval: 1000 },
  });
  const { cluster, topic, send, daemon, keys, reconcile } = await faultScene(context, local.namesrv);
  const { reader } = cluster.direct;
  const queues = await reader.queues(topic);
  // One at a time, so that the first file holds commits and not only halves.
  for (const key of numbered(4)) await send('--key', key, '--body', 'b');
  await send('--count', '24', '--key-prefix', 'big-', '--body', 'x'.repeat(60_000));
  const sentMs = Date.now();
  const longAgo = new Date(0);
  const stores = join(local.home, 'stores');
  const firstFiles = readdirSync(stores, { recursive: true }).filter((file) =>
    /dledger-.*\/data\/0+$/.test(file),
  );
  expect(firstFiles).toHaveLength(3);
  for (const file of firstFiles) utimesSync(join(stores, file), longAgo, longAgo);
  const anyExpired = async () =>
    (await Promise.all(queues.map((queue) => reader.range(queue)))).some(({ min }) => min > 0);
  await until(anyExpired, { timeoutMs: 120_000, intervalMs: 1000 });
  await until(() => Date.now() > sentMs + 31_000, { timeoutMs: 60_000 });

  await send('--count', '4', '--key-prefix', 'owed-', '--script', 'unknown:commit');
  await daemon();
  const owed = async () => (await keys()).filter((key) => key.startsWith('owed-'));
  await until(async () => (await owed()).length >= 4, { intervalMs: 500 });
  expect(await owed()).toEqual(numbered(4, 'owed-'));
  expect((await reconcile()).json.counts).toMatchObject({
    expired: 4,
    lost: 0,
    unverified: 0,
    delivered: 28,
  });
}, 300_000);

test('a broker that is retired gives expired keys, and a slave that acts for its master proves nothing', async (context) => {
  const local = await ownCluster(context, {
    replicas: 'acting-master',
    masters: 2,
    brokerSettings: { flushDiskType: 'SYNC_FLUSH' },
  });
  const { cluster, topic, send, reconcile, reportWhen, keys } = await faultScene(context, local.namesrv);
  await send('--count', '16');
  await local.brokers.find(({ brokerName }) => brokerName === 'broker-b').kill();
  await until(async () => (await cluster.direct.reader.queues(topic)).length === 4);
  const left = await keys();
  const retired = 16 - left.length;
  const before = await reconcile();
  expect([before.code, before.json.counts.unverified]).toEqual([4, retired]);
  expect(before.json.gaps[0].hint).toContain('--adopt-cluster');

  await reconcile('--adopt-cluster');
  await reportWhen(({ json }) => json.complete && json.counts.expired === retired);
  expect([(await reconcile('--repair')).json.repairs, await keys()]).toEqual([
    { 'needs-yes': retired },
    left,
  ]);
  expect((await reconcile('--repair', '--yes')).code).toBe(0);
  expect(await keys()).toEqual(numbered(16));

  const { master, slaves } = await roles(local, 1);
  slaves[0].pause();
  await send('--count', '4', '--key-prefix', 'late-');
  await master.kill();
  slaves[0].resume();
  const { json } = await reconcile('--repair');
  expect(json).toMatchObject({ complete: false, repairs: {}, counts: { lost: 0, unverified: 4 } });
}, 300_000);
