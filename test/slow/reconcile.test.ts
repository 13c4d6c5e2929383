import { describe, test } from 'vitest';
import { repairAndReconcile } from '../../src/jobs/reconcile/ledger/repair.js';
import { Report } from '../../src/jobs/reconcile/report.js';
import { systemClock } from '../../src/util/clock.js';
import { collect } from '../broker/remoting/client.js';
import { loseCommit, settledOrders } from '../e2e/reconcile-cases.js';
import { until } from '../support/cli.js';
import { uniqueTopic } from '../support/cluster.js';
import { freshDatabase, onEachServer } from '../support/databases.js';
import { orders, verdicts } from '../support/orders.js';

describe.concurrent('reconcile', () => {
  test('repairs a lost key once, however often it runs', async (context) => {
    const { expect } = context;
    const shop = await settledOrders(context, 2, 'commit,rollback');
    const { reconcile, keys } = shop;
    await loseCommit(shop, 'order-2');
    await until(async () => verdicts(await reconcile())['order-2'] === 'lost');
    const preview = await reconcile('--repair', '--dry-run');
    expect([preview.code, preview.json.repairs, await keys()]).toEqual([
      3,
      { 'would-resend': 1 },
      ['order-1'],
    ]);
    await Promise.all([reconcile('--repair'), reconcile('--repair')]);
    const again = await reconcile('--repair');
    expect([again.code, again.json.repairs, await keys()]).toEqual([0, {}, ['order-1', 'order-2']]);
  });

  test('a repair tells its phase and total, and a signal stops it or a scan', async (context) => {
    const { expect } = context;
    const shop = await settledOrders(context, 3, 'commit,rollback,rollback');
    for (const key of ['order-2', 'order-3']) await loseCommit(shop, key);
    await shop.withLedger(async (ledger) => {
      const job = { ledger, cluster: shop.cluster, clock: systemClock };
      const stopped = new Report();
      const scan = repairAndReconcile(job, { full: true, signal: AbortSignal.abort() }, stopped);
      await expect(collect(scan)).rejects.toMatchObject({ code: 'ABORTED' });
      expect(stopped.phase.done).toBe(0);

      const report = new Report();
      const phases = [];
      await collect(repairAndReconcile(job, { onRepairs: () => phases.push({ ...report.phase }) }, report));
      expect([phases.at(-1), report.clean]).toEqual([
        { name: 'Sending lost keys again', done: 2, total: 2 },
        true,
      ]);
    });
  });

  test('notices a topic that was deleted and made again, and asks before sending its keys twice', async (context) => {
    const { expect } = context;
    const { cli, topic, reconcile, keys } = await settledOrders(context, 3, 'commit');
    await cli.ok(['topic', 'delete', topic, '--yes']);
    await cli.ok(['topic', 'create', topic, '--queues', '4']);
    await until(async () => (await reconcile()).json.counts.lost === 3, { intervalMs: 2000 });
    expect((await reconcile('--repair')).json.repairs).toEqual({ 'needs-yes': 3 });
    expect((await reconcile('--repair', '--yes')).code).toBe(0);
    expect(await keys()).toEqual(['order-1', 'order-2', 'order-3']);
  });

  test('leaves out a deleted topic, and gives a hint that works if someone else deleted it', async (context) => {
    const { expect } = context;
    const { cli, topic } = await settledOrders(context, 1, 'commit');
    const other = uniqueTopic();
    await cli.ok(['topic', 'create', other]);
    await cli.ok(['send', other, '--count', '1']);
    await cli.ok(['topic', 'delete', topic, '--yes']);
    const { json } = await cli.ok(['reconcile', '--json']);
    expect([json.counts.delivered, json.notes[0]]).toEqual([
      1,
      expect.stringContaining(`${topic} was deleted`),
    ]);

    await cli.ok(['topic', 'delete', other, '--yes'], { env: { RMQTX_LEDGER: 'elsewhere.db' } });
    const stuck = await cli.run(['reconcile', '--json']);
    expect([stuck.code, stuck.json.gaps[0].hint]).toEqual([4, expect.stringContaining('--adopt-cluster')]);
    await cli.ok(['reconcile', '--adopt-cluster']);
    await cli.ok(['reconcile']);
  });

  test('calls the keys of queues that were cut expired, and sends them again only when told to', async (context) => {
    const { expect } = context;
    const { cli, cluster, topic, send, reconcile, keys } = await orders(context);
    const { topics, reader } = cluster.direct;
    await send('--count', '8');
    const config = await topics.config('broker-a', topic);
    await topics.put('broker-a', topic, { ...config, readQueues: 2, writeQueues: 2 });
    await until(async () => (await reader.queues(topic)).length === 2);
    const left = await keys();
    const cut = 8 - left.length;
    const before = await reconcile();
    expect([before.code, before.json.counts.unverified]).toEqual([4, cut]);
    expect(before.json.gaps[0].hint).toContain('--adopt-cluster');

    const adopted = await until(
      async () => {
        const report = await reconcile('--adopt-cluster');
        return report.json.counts.pending === 0 && report;
      },
      { intervalMs: 2000 },
    );
    expect(adopted.json).toMatchObject({ complete: true, counts: { expired: cut, lost: 0 } });
    expect((await cli.run(['reconcile', topic])).stdout).toContain('--repair --yes');
    expect([(await reconcile('--repair')).json.repairs, await keys()]).toEqual([{ 'needs-yes': cut }, left]);
    expect((await reconcile('--repair', '--yes')).code).toBe(0);
    expect(new Set(await keys()).size).toBe(8);
  });

  test('still knows that a group never reached the keys of queues that were cut', async (context) => {
    const { expect } = context;
    const { cli, cluster, topic, reconcile, keys } = await settledOrders(context, 8, 'commit');
    const { topics, reader } = cluster.direct;
    const config = await topics.config('broker-a', topic);
    await topics.put('broker-a', topic, { ...config, readQueues: 2, writeQueues: 2 });
    await until(async () => (await reader.queues(topic)).length === 2);
    const left = (await keys()).length;
    const group = uniqueTopic('stock');
    await cli.ok(['consume', topic, '--group', group, '--exec', 'true', '--max', String(left)]);
    const { code, json } = await reconcile('--adopt-cluster', '--consumer-group', group);
    expect([code, json.counts]).toMatchObject([4, { delivered: left, unconsumed: 8 - left }]);
  });

  test('follows every consumer group, and counts a parked message as a fault', async (context) => {
    const { expect } = context;
    const { cli, topic, reconcile } = await settledOrders(context, 2, 'commit');
    const [stock, mail] = [uniqueTopic('stock'), uniqueTopic('mail')];
    const consume = (group, program) =>
      cli.run(['consume', topic, '--group', group, '--exec', program, '--max-tries', '1', '--max', '2']);
    await consume(stock, 'test "$RMQTX_KEY" != order-1');
    await consume(mail, 'true');
    expect((await reconcile('--consumer-group', mail)).code).toBe(0);
    const both = await reconcile('--consumer-group', stock, '--consumer-group', mail);
    expect([both.code, verdicts(both)]).toEqual([3, { 'order-1': 'dead-lettered' }]);
  });
});

onEachServer('a shared ledger', (kind) => {
  test.concurrent('is read by status, trace and doctor', async (context) => {
    const { expect } = context;
    const { cli, topic, send } = await orders(context);
    const ledger = ['--ledger', (await freshDatabase(context, kind)).location];
    await send('--count', '3', '--key-prefix', 'o', '--script', 'commit,rollback,unknown', ...ledger);
    const [status, trace, doctor] = await Promise.all(
      [['status'], ['trace', topic, 'o3'], ['doctor']].map((args) => cli.run([...args, '--json', ...ledger])),
    );
    expect(status.json).toMatchObject({
      total: 3,
      counts: { 'rolled-back': 1, held: 1 },
      oldestUnsettled: { key: 'o3' },
    });
    expect(trace.json).toMatchObject({ state: 'held', copies: 0 });
    const statuses = Object.fromEntries(doctor.json.checks.map(({ name, status }) => [name, status]));
    expect(statuses).toMatchObject({ ledger: 'ok', clock: 'ok', backlog: 'warn' });
  });
});
