import { describe, test } from 'vitest';
import { until } from '../support/cli.js';
import { orders, verdicts } from '../support/orders.js';

/** Records a commit and its acknowledgement, as if the broker had then lost the message. */
function loseCommit({ withLedger }, key) {
  return withLedger(({ db }) =>
    db.run(
      'UPDATE rmqtx_events SET state = 4, claim_ms = 1, updated_ms = updated_ms - 5000 WHERE business_key = ?',
      [key],
    ),
  );
}

async function settledOrders(context, count, script) {
  const shop = await orders(context);
  await shop.send('--count', String(count), '--body', 'created', '--script', script);
  await until(async () => (await shop.reconcile()).code === 0);
  return shop;
}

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

  test('raises no false alarm while a sender and a daemon run', async (context) => {
    const { expect } = context;
    const { cli, topic, reconcile } = await settledOrders(context, 1, 'commit');
    cli.start(['check-daemon']);
    const sender = cli.start(['send', topic, '--file', '-', '--script', 'commit,rollback,unknown:commit']);
    let sent = 0;
    const feed = setInterval(() => sender.stdin.write(`{"key":"live-${++sent}"}\n`), 5);
    context.onTestFinished(() => clearInterval(feed));
    for (let sightings = 0; sightings < 3; ) {
      const { code, json } = await reconcile();
      expect([0, 4], JSON.stringify(json)).toContain(code);
      if (json.counts.pending > 0) sightings++;
    }
    clearInterval(feed);
    sender.stdin.end();
    expect((await sender.exit).code).toBe(0);
    await until(async () => (await reconcile()).code === 0, { intervalMs: 1000 });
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
