import { expect, test } from 'vitest';
import { until } from '../support/cli.js';
import { startDaemon } from '../support/daemon.js';
import { freshDatabase, onEachServer, ownServer } from '../support/databases.js';
import { orders } from '../support/orders.js';

onEachServer('the daemon', (kind) => {
  test.concurrent('rides out a restart of its database, even one that it starts in', async (context) => {
    const server = await ownServer(context, kind);
    const { cli, cluster, send, keys } = await orders(context);
    cli.env.RMQTX_LEDGER = (await freshDatabase(context, kind, server.url)).location;
    const { group } = (await cli.ok(['ledger', 'init', '--json'])).json;
    const members = async () => (await cluster.direct.brokers.producers('broker-a', group)).length;
    const early = await startDaemon(cli);
    await early.ready();

    await server.kill();
    await early.unready(/the ledger is down/);
    await until(async () => (await members()) === 0);
    const late = await startDaemon(cli);
    await late.logged({ event: 'membership', level: 'warn' });
    expect((await cli.run(['check-daemon', '--until-settled'])).code).toBe(5);

    await server.start();
    await until(async () => (await members()) === 2);
    await send('--count', '2', '--script', 'unknown:commit,unknown:rollback');
    await until(() => [early, late].some((daemon) => daemon.entries({ reason: 'rolled-back' }).length > 0));
    expect(await until(async () => (await keys()).join())).toBe('order-1');
    for (const daemon of [early, late]) expect((await daemon.process.kill()).code).toBe(0);
  });
});
