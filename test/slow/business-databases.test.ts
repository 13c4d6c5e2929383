import { expect, test } from 'vitest';
import { consumeCases } from '../e2e/consume-cases.js';
import { relayCases } from '../e2e/relay-cases.js';
import { until } from '../support/cli.js';
import { onEachServer } from '../support/databases.js';
import { shop } from '../support/shop.js';

onEachServer('business work', (kind) => {
  consumeCases(kind);
  relayCases(kind);

  test.concurrent('a row in an open transaction holds up no later row, and follows when it commits', async (context) => {
    const { db, cli, topic, outbox, keys, visible } = await shop(context, kind);
    const relay = cli.start(['relay']);
    await relay.waitFor('publishing');
    await (await db.open()).transaction(async (tx) => {
      await tx.run("INSERT INTO message_record (biz_id, topic, content) VALUES ('slow', ?, 'x')", [topic]);
      await outbox([['quick', 'x']]);
      await until(async () => (await db.query('SELECT 1 FROM message_record WHERE status = 1')).length);
    });
    await visible(2);
    expect(await keys()).toEqual(['quick:2', 'slow:1']);
  });
});
