import { expect, test } from 'vitest';
import { countByState } from '../../src/store/ledger/counts.js';
import { contradictedIds, contradictions, foreignUsesOfKeys } from '../../src/store/sightings/foreign.js';
import { anyEventBetween, eventsIn, straysIn, unknownKeysIn } from '../../src/store/sightings/join.js';
import { spansOf } from '../../src/store/sightings/proofs.js';
import { Sightings } from '../../src/store/sightings/sightings.js';
import { collect } from '../broker/remoting/client.js';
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

onEachDatabase('a ledger', (kind) => {
  test('joins sightings with events, and drops them with their queue', async (context) => {
    const { ledger, db, begin, move, find, writer, queues, topicId, states } = await freshLedger(
      context,
      kind,
    );
    const keys = ['a', 'A', 'undone'];
    const begun = await begin(keys);
    await move(begun.map((each, index) => moveOf(each, index < 2 ? 'commit' : 'rollback')));
    await writer.write({ acknowledged: [begun[0].id, begun[1].id] });
    const [a, upperA, undone] = await find(keys);
    const sightings = new Sightings(db);
    const [scan] = await sightings.scans([queues[0].ref]);
    const sight = ({ attempt, contentDigest, key }, offset: number) =>
      sightings.record(
        [attempt, scan.ref, offset, topicId, a.changedMs, contentDigest, key],
        [{ ...scan, position: { first: 0, next: offset + 1, foreign: 0 } }],
      );
    const scope = { topicIds: [topicId], sinceMs: 0 };

    await sight(a, 0);
    expect(await spansOf(ledger, scope, false)).toMatchObject([{ plain: false, short: true }]);
    await sight(upperA, 1);
    await sight(upperA, 1);
    expect(await spansOf(ledger, scope, false)).toMatchObject([{ plain: true, delivered: 2, rolledBack: 1 }]);
    await sight(undone, 2);
    const foreign = ['a', 'undone'].flatMap((key) => [topicId, key, scan.ref, 3, a.changedMs, '']);
    await sightings.record([], [{ ...scan, position: { first: 0, next: 4, foreign: 1 } }], foreign);
    await sight({ ...a, key: 'unknown' }, 3);
    const [span] = await spansOf(ledger, scope, false);
    expect(await straysIn(ledger, scope, span)).toEqual(
      expect.arrayContaining([
        { topicId, key: 'undone', eventId: undone.id, count: 1, unissued: 0 },
        { topicId, key: null, eventId: null, count: 1, unissued: 1 },
      ]),
    );
    expect(await collect(unknownKeysIn(ledger, scope, span))).toEqual([
      [{ topicId, key: 'unknown', count: 1 }],
    ]);
    expect(await contradictedIds(ledger, scope)).toEqual([undone.id, undone.id]);
    expect(await contradictions(ledger, [a.id, undone.id])).toEqual(new Map([[undone.id, 1]]));
    expect(await countByState(db)).toMatchObject({ counts: { acknowledged: 0, seen: 2 }, unsent: 0 });
    expect(await collect(foreignUsesOfKeys(ledger, scope))).toEqual([[{ topicId, key: 'a', count: 1 }]]);
    for await (const page of eventsIn(ledger, scope, span)) expect(page).toEqual([a, upperA, undone]);
    expect(await anyEventBetween(ledger, topicId, 0, a.changedMs + 1)).toBe(true);
    expect(await sightings.scans([scan.ref])).toMatchObject([{ position: { next: 4 } }]);

    await sightings.rememberSeen([scan.ref]);
    expect(await states(keys)).toEqual(['seen', 'seen', 'rolled-back']);
    await sightings.drop([{ scan: { ...scan }, fromOffset: 1 }]);
    expect([...(await sightings.of([a.attempt, upperA.attempt])).keys()]).toEqual([a.attempt]);
    expect(await contradictedIds(ledger, scope)).toBeUndefined();
    await expect(sight(a, 9)).rejects.toThrow('another reconcile');
  });
});
