import { describe, expect, test } from 'vitest';
import { until } from '../support/cli.js';
import { suiteCluster } from '../support/cluster.js';
import { mockWebhook, startDaemon } from '../support/daemon.js';
import { orders } from '../support/orders.js';

describe('on two masters that give up after ten checks', () => {
  const local = suiteCluster({ masters: 2, brokerSettings: { transactionCheckMax: 10 } });

  test('alerts once as halves near the limit, and once when they are discarded', async (context) => {
    const { cli, send } = await orders(context, local().namesrv);
    const stranger = await orders(context, local().namesrv);
    const hook = await mockWebhook(context, { status: 500 }, {});
    const { group } = (await cli.ok(['ledger', 'init', '--json'])).json;
    const daemon = await startDaemon(cli, [], { env: { RMQTX_ALERT_URL: hook.url } });
    await daemon.ready();
    await stranger.send('--key', 'theirs', '--body', 'b', '--script', 'unknown', '--group', group);
    await send('--count', '40', '--script', 'unknown');

    await daemon.logged({ key: 'theirs', answer: 'unknown', reason: 'other-ledger', level: 'warn' });
    await daemon.logged({ key: 'order-1', answer: 'unknown', checksLeft: 0, level: 'warn' });
    await until(async () => (await daemon.metrics()).rmqtx_discarded_halves_total === 40);
    await until(() => daemon.entries({ event: 'alert-failed' }).length === 1 && hook.requests.length >= 2);
    const { code, stderr } = await daemon.process.kill();
    expect(code).toBe(0);
    expect(stderr).not.toContain('s3cret');
    const accepted = hook.requests.slice(1).map(({ body }) => body);
    for (const kind of ['near-limit', 'discarded']) {
      const alerts = accepted.filter((alert) => alert.kind === kind);
      expect(alerts.reduce((sum, { count }) => sum + count, 0)).toBe(40);
      expect(alerts.length).toBeLessThanOrEqual(3);
    }

    // A daemon that was down at the time still reports the discards that matter.
    await cli.ok(['resolve', accepted[0].events[0].topic, 'order-1', '--rollback']);
    const next = await startDaemon(cli);
    await until(() => next.entries({ event: 'discarded' }).length === 39);
    expect(next.entries({ key: 'order-1' })).toEqual([]);
  });

  test('rides out restarts of the name server and a master, and finds a new master', async (context) => {
    const { nameServer, brokers, namesrv } = local();
    const { cli, send, reconcile } = await orders(context, namesrv);
    await cli.ok(['ledger', 'init']);
    await brokers[1].kill();
    const daemon = await startDaemon(cli);
    const registeredOn = (names) =>
      until(() => daemon.entries({ event: 'membership' }).at(-1).joined.join() === names);
    await registeredOn('broker-a');

    await send('--count', '8', '--key-prefix', 'before-', '--script', 'unknown:commit,unknown:rollback');
    await nameServer.kill();
    await daemon.unready(/name server/);
    await until(() => new Set(daemon.entries({ reason: 'rolled-back' }).map(({ key }) => key)).size === 4);

    await brokers[0].kill();
    await until(async () => (await daemon.metrics()).rmqtx_registered_brokers === 0);
    expect((await daemon.get('/healthz')).status).toBe(200);
    await nameServer.start();
    await Promise.all(brokers.map((broker) => broker.start()));
    await registeredOn('broker-a,broker-b');
    await daemon.ready();

    await send('--count', '16', '--key-prefix', 'after-', '--script', 'unknown:commit');
    await until(async () => (await reconcile()).json.counts.delivered === 20);
    expect((await reconcile('--full')).code).toBe(0);
    expect((await daemon.process.kill()).code).toBe(0);
  });
});
