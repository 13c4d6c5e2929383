import { describe, test } from 'vitest';
import { settledOrders } from '../../e2e/reconcile-cases.js';
import { until } from '../../support/cli.js';

describe('reconcile', () => {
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

  test("lists half a million of another producer's records with our keys in a small heap", async (context) => {
    const { cli, topic, withLedger } = await settledOrders(context, 1, 'commit');
    const numbers = 'WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 500000)';
    await withLedger(async ({ db }) => {
      await db.run(`${numbers} INSERT INTO rmqtx_events (id, topic_id, state, attempt, updated_ms, claim_ms,
        content_digest, business_key, properties_digest, started_ms, deadline_ms)
        SELECT i, 1, 6, i, 1, 0, 0, 'an-order-with-a-long-key-' || i, 0, 1, 1 FROM n`);
      await db.run(`${numbers} INSERT INTO rmqtx_payloads (event_id, body) SELECT i, x'00' FROM n`);
      await db.run(
        `${numbers} INSERT INTO rmqtx_foreign SELECT 1, 'an-order-with-a-long-key-' || i, 1, i, 1, 'other' FROM n`,
      );
    });
    const { code, stdout } = await cli.run(['reconcile', topic], {
      env: { NODE_OPTIONS: '--max-old-space-size=48' },
    });
    context.expect([code, stdout]).toEqual([0, context.expect.stringContaining('499,980 more')]);
  });
});
