import { expect, test } from 'vitest';
import { until, workspace } from '../support/cli.js';
import { orders } from '../support/orders.js';
import { startRelay } from '../support/relay.js';

test.concurrent('status counts by state, and finds the checker once it runs', async (context) => {
  const { cli, topic, send } = await orders(context);
  await send('--count', '5', '--key-prefix', 'o', '--script', 'commit,rollback,unknown');
  const { code, json } = await cli.run(['status', '--json']);
  expect(code).toBe(0);
  expect(json).toMatchObject({
    total: 5,
    unsettled: 1,
    counts: { acknowledged: 2, 'rolled-back': 2, held: 1, undecided: 0 },
    oldestUnsettled: { topic, key: 'o3', state: 'held' },
    checkers: [],
    withoutChecker: [{ brokers: ['broker-a'] }],
  });

  const watch = cli.start(['status', '--watch', '--interval', '200ms']);
  await watch.waitFor('5 events, 1 unsettled');
  const daemon = cli.start(['check-daemon']);
  await watch.waitFor('checkers 1');
  await send('--count', '50', '--key-prefix', 'more');
  await watch.waitFor(/ [1-9][\d.,]*\/s committed/);
  expect(await watch.kill()).toMatchObject({ code: 0, stdout: expect.not.stringContaining('\x1b') });
  expect((await cli.ok(['status'])).stdout).toContain(`@rmqtx-${daemon.pid}-`);
});

test.concurrent('with the broker down, status still shows the ledger', async (context) => {
  const { cli, cluster, send } = await orders(context);
  await send('--count', '2');
  const relay = await startRelay(context, (await cluster.direct.brokers.list())[0].address);
  const through = ['--address-map', relay.addressMap];
  relay.refuse();
  const down = await cli.run(['status', '--json', ...through]);
  expect(down).toMatchObject({
    code: 5,
    json: { total: 2, checkers: null, brokerError: { code: 'BROKER_UNREACHABLE' } },
  });

  const watch = cli.start(['status', '--watch', '-o', 'jsonl', '--interval', '200ms', ...through]);
  await watch.waitFor('BROKER_UNREACHABLE');
  relay.restore();
  await until(() => watch.stdout.includes('"checkers":[]'));
});

test.concurrent('status refuses a folder without a ledger, and an endless JSON document', async (context) => {
  const cli = workspace(context);
  expect(await cli.run(['status'])).toMatchObject({ code: 2, stderr: expect.stringContaining('no ledger') });
  expect((await cli.run(['status', '--watch', '--json'])).json.error.hint).toContain('jsonl');
});

test.concurrent('status agrees with the report on what is seen and what is unsettled', async (context) => {
  const { cli, send, reconcile, withLedger } = await orders(context);
  await send('--count', '4', '--key-prefix', 'o', '--script', 'commit,commit,rollback,unknown');
  await send(
    '--key',
    'failed',
    '--body',
    'b',
    '--sql',
    'insert into rmqtx_topics (id, name) values (1, :key)',
  );
  const { json: report } = await reconcile();
  expect(report.counts).toMatchObject({ delivered: 2, pending: 1, unsent: 1 });
  const { json } = await cli.ok(['status', '--json']);
  expect(json).toMatchObject({ unsettled: 2, unsent: 1, counts: { seen: 2, acknowledged: 0 } });

  await withLedger(({ db }) => db.run('UPDATE rmqtx_events SET by_library = 1'));
  expect((await cli.ok(['status', '--json'])).json).toMatchObject({ unsettled: 1, unsent: 0 });
});
