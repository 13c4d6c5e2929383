import { expect, test } from 'vitest';
import { until } from '../../support/cli.js';
import { ownCluster } from '../../support/cluster.js';
import { startDaemon } from '../../support/daemon.js';
import { orders } from '../../support/orders.js';

const CHECK_MAX = 15;

test("20,000 pending halves settle within two passes of a broker's own timers", async (context) => {
  const { namesrv } = await ownCluster(context, { quickChecks: false });
  const { cli, send, messages } = await orders(context, namesrv);
  await cli.ok(['ledger', 'init']);
  // Online first, so that no pass goes by unanswered while a slow machine sends.
  const daemon = await startDaemon(cli);
  await daemon.ready();
  expect((await send('--count', '20000', '--script', 'unknown:commit')).json).toMatchObject({
    unknown: 20_000,
  });
  const settled = async () => (await daemon.metrics())['rmqtx_unsettled_events{state="committed"}'] === 0;
  await until(settled, { timeoutMs: 300_000, intervalMs: 1000 });
  const answers = daemon.entries({ event: 'answer' });

  const delivered = await until(async () => {
    const found = await messages();
    return found.length >= 20_000 && found;
  });
  expect(delivered).toHaveLength(20_000);
  expect(new Set(delivered.map(({ keys }) => keys)).size).toBe(20_000);
  // On a slow machine a pass outlasts the sweep's patience, so some copies come from the sweep and have no count.
  const passes = new Set(delivered.map(({ properties }) => Number(properties.TRANSACTION_CHECK_TIMES ?? 0)));
  expect([1, 2]).toContain(Math.max(...passes));
  // Nor did the sweep cover for checks that went unanswered: no half had needed a third.
  expect(answers.filter(({ checksLeft }) => CHECK_MAX - checksLeft > 2)).toEqual([]);
  expect(
    answers.filter(({ reason }) => !['committed', 'already-delivered', 'claimed'].includes(reason)),
  ).toEqual([]);
  expect(daemon.entries({ event: 'dropped' })).toEqual([]);
});
