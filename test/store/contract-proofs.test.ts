import { expect, test } from 'vitest';
import { spansOf } from '../../src/store/sightings/proofs.js';
import { Sightings } from '../../src/store/sightings/sightings.js';
import { onEachDatabase } from '../support/databases.js';
import { freshLedger, moveOf, numbered } from './contract-support.js';

onEachDatabase('spans that were plain', (kind) => {
  test('are joined again only once their rows change', async (context) => {
    const { ledger, db, begin, move, find, writer, queues, topicId } = await freshLedger(context, kind);
    const keys = numbered('order-', 17_000);
    const begun = await begin(keys);
    await move(begun.map((each) => moveOf(each, 'commit')));
    await writer.write({ acknowledged: begun.map(({ id }) => id) });
    const events = await find(keys);
    const sightings = new Sightings(db);
    const [scan] = await sightings.scans([queues[0].ref]);
    const sight = (seen, first) =>
      sightings.record(
        seen.flatMap(({ attempt, contentDigest, key }, index) => [
          attempt,
          scan.ref,
          first + index,
          topicId,
          1,
          contentDigest,
          key,
        ]),
        [],
      );
    const plainness = async (full = false) =>
      (await spansOf(ledger, { topicIds: [topicId], sinceMs: 0 }, full)).map(
        ({ plain, delivered }) => plain && delivered,
      );

    await sight(events, 0);
    expect(await plainness()).toEqual([8192, 8192, 616]);
    expect(await plainness()).toEqual([16_384, 616]);
    expect(await plainness(true)).toEqual([8192, 8192, 616]);

    await sight([events[9000]], keys.length);
    expect(await plainness()).toEqual([8192, false, 616]);
    expect(await plainness()).toEqual([8192, false, 616]);

    // As many sightings as before, but one key is missing and another is there twice.
    await sightings.drop([{ scan, fromOffset: 0 }]);
    await sight([events[1], ...events.slice(1)], 0);
    expect(await plainness()).toEqual([false, 8192, 616]);
  });
});
