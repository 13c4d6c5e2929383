import { copyFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { contentDigest, propertiesDigest } from '../../src/model/event.js';
import { openLedger } from '../../src/store/ledger/ledger.js';
import { spansOf } from '../../src/store/sightings/proofs.js';
import { workspace } from '../support/cli.js';

// The fixture stands for ledgers that users already have. Never make it again: write a migration.
test('a ledger of format 1 opens whole', async (context) => {
  const path = workspace(context).path('rmqtx.db');
  copyFileSync('fixtures/ledgers/format-1.db', path);
  const ledger = await openLedger(path, false);
  context.onTestFinished(() => ledger.db.close());

  const events = await ledger.events.select('ORDER BY id', []);
  expect(events.map(({ key, state }) => `${key} ${state}`)).toEqual([
    'order-1 acknowledged',
    'order-2 rolled-back',
    'order-3 held',
    '订单-4 acknowledged',
    'order-5 abandoned',
    'order-6 committed',
  ]);
  const payloads = await ledger.events.payloads(events.map(({ id }) => id));
  expect(payloads.get(events[3].id)).toEqual({
    body: Buffer.from('已支付'),
    tag: 'paid',
    properties: { region: 'east' },
  });
  for (const event of events) {
    const payload = payloads.get(event.id);
    expect(event).toMatchObject({
      contentDigest: contentDigest(payload),
      propertiesDigest: propertiesDigest(payload),
    });
  }
  expect(await ledger.events.history([events[4].id])).toMatchObject([{ reason: 'fence' }]);
  expect(await ledger.catalog.groups()).toEqual([{ topic: 'FixtureOrders', group: ledger.group }]);
  expect(await spansOf(ledger, { topicIds: [1], sinceMs: 0 }, false)).toMatchObject([
    { delivered: 2, rolledBack: 1 },
  ]);
  expect(await ledger.db.rows('SELECT COUNT(*) FROM rmqtx_sightings')).toEqual([[2]]);
  expect(await ledger.db.rows('SELECT business_key FROM rmqtx_inbox_keys ORDER BY 1')).toEqual([
    ['order-1'],
    ['订单-4'],
  ]);
});
