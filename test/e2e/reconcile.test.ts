import { copyFileSync } from 'node:fs';
import { describe, test } from 'vitest';
import { until } from '../support/cli.js';
import { orders, verdicts } from '../support/orders.js';
import { loseCommit, settledOrders } from './reconcile-cases.js';

describe.concurrent('reconcile', () => {
  test('names each planted fault, in every format', async (context) => {
    const { expect } = context;
    const shop = await settledOrders(context, 8, 'commit,rollback');
    const { cli, topic, plant, reconcile } = shop;
    await plant('order-1', 'created');
    await plant('order-2', 'created');
    await plant('order-3', 'tampered');
    await loseCommit(shop, 'order-4');
    await plant('order-5', 'theirs', 'AC110001000000000000000000000001');
    await plant('other', 'theirs', 'AC110001000000000000000000000002');

    const report = await until(async () => {
      const result = await reconcile();
      return result.json.counts.pending === 0 && result;
    });
    const expected = {
      'order-1': 'duplicate',
      'order-2': 'phantom',
      'order-3': 'mismatch',
      'order-4': 'lost',
      'order-5': 'foreign',
    };
    expect([report.code, report.json.complete, verdicts(report)]).toEqual([3, true, expected]);
    expect(report.json.counts).toMatchObject({ delivered: 2, 'rolled-back': 2, foreign: 2, duplicate: 1 });
    expect((await reconcile('--full')).json.counts).toEqual(report.json.counts);
    expect((await reconcile('--since', '1h')).json.counts).toEqual(report.json.counts);

    const as = async (format) => (await cli.run(['reconcile', topic, '-o', format])).stdout;
    expect(
      (await as('jsonl'))
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line)),
    ).toEqual(report.json.findings);
    expect(await as('csv')).toContain(`${topic},order-1,duplicate,2,`);
    expect(await as('table')).toMatch(/order-4 +│ lost[\s\S]*--repair/);
  });

  test('counts 100 copies exactly, and an accepted finding matters again once it changes', async (context) => {
    const { expect } = context;
    const { plant, reconcile } = await settledOrders(context, 1, 'commit');
    for (let copies = 1; copies < 100; copies++) await plant('order-1', 'created');
    const accepted = await reconcile('--accept', 'order-1');
    expect([accepted.code, accepted.json.findings]).toMatchObject([
      0,
      [{ verdict: 'duplicate', copies: 100, accepted: true }],
    ]);
    expect((await reconcile()).code).toBe(0);
    await plant('order-1', 'created');
    expect((await reconcile()).code).toBe(3);
  });

  test('a key that is rolled back here and committed from another ledger is a phantom', async (context) => {
    const { expect } = context;
    const { send, reconcile } = await orders(context);
    await send('--count', '3', '--tag', 'paid', '--ledger', 'other.db');
    await send('--key', 'order-1', '--body', 'b', '--tag', 'paid', '--script', 'rollback');
    expect(verdicts(await reconcile())).toEqual({ 'order-1': 'phantom' });
    // The scan has passed these two by now, and another tag is another event.
    await send('--key', 'order-2', '--body', 'b', '--tag', 'paid', '--script', 'rollback');
    await send('--key', 'order-3', '--body', 'b', '--tag', 'refunded', '--script', 'rollback');
    const report = await reconcile();
    expect([report.code, report.json.findings]).toMatchObject([
      3,
      [
        { key: 'order-1', verdict: 'phantom', cause: 'other-producer' },
        { key: 'order-2', verdict: 'phantom', copies: 1 },
        { key: 'order-3', verdict: 'foreign' },
      ],
    ]);
    expect(report.json.counts).toMatchObject({ phantom: 2, 'rolled-back': 1 });
  });

  test('after a restore it says that the ledger is older than the topic', async (context) => {
    const { expect } = context;
    const { cli, topic, send, reconcile } = await orders(context);
    await send('--key', 'before', '--body', 'b');
    copyFileSync(cli.path('rmqtx.db'), cli.path('backup.db'));
    await send('--key', 'after', '--body', 'b');
    const restored = ['--ledger', 'backup.db'];
    const { json } = await until(async () => {
      const report = await reconcile(...restored);
      return report.code === 3 && report;
    });
    expect(json.findings).toMatchObject([{ key: 'after', verdict: 'phantom', cause: 'ledger-older' }]);
    const { stdout } = await cli.run(['reconcile', topic, ...restored]);
    expect(stdout).toContain('The ledger is older than the topic');
    expect(stdout).not.toContain('Undo its effect');
  });

  test('refuses a missing ledger, and a ledger of another cluster', async (context) => {
    const { expect } = context;
    const { reconcile, withLedger } = await settledOrders(context, 1, 'commit');
    expect((await reconcile('--ledger', 'typo.db')).json.error.code).toBe('LEDGER_NOT_FOUND');
    await withLedger(({ db }) => db.run("UPDATE rmqtx_cluster SET address = 'old-' || address"));
    const refused = await reconcile();
    expect([refused.code, refused.json.error.code]).toEqual([2, 'WRONG_CLUSTER']);
    expect((await reconcile('--adopt-cluster')).code).toBe(0);
    expect((await reconcile()).code).toBe(0);
  });
});
