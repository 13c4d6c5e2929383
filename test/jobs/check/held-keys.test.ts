import { expect, test } from 'vitest';
import { HeldKeys } from '../../../src/jobs/check/held-keys.js';
import { HELD } from '../../../src/model/state.js';
import { openLedger } from '../../../src/store/ledger/ledger.js';
import { systemClock } from '../../../src/util/clock.js';
import { freshDatabase } from '../../support/databases.js';

/** `count` events that have taken these transitions, with a deadline at 30 s. */
async function holding(context, count, transitions, options) {
  let nowMs = 1000;
  const clock = { ...systemClock, nowMs: () => nowMs };
  const ledger = await openLedger((await freshDatabase(context, 'sqlite')).location, true, clock);
  context.onTestFinished(() => ledger.db.close());
  await ledger.catalog.remember('T', []);
  const events = Array.from({ length: count }, (_, at) => ({
    topic: 'T',
    key: `k${at}`,
    body: Buffer.from('b'),
  }));
  const intents = events.map((event) => ({ event, topicId: 1, contentDigest: 1, propertiesDigest: 0 }));
  const { begun } = await ledger.writer.write({ begin: { intents, decideWithinMs: 30_000 } });
  for (const transition of transitions) {
    await ledger.writer.write({ moves: begun.map(({ id, attempt }) => ({ id, attempt, transition })) });
  }
  const decider = new HeldKeys({ ledger, clock }, HELD, { concurrency: 3, ...options }, () => {});
  /** Runs a round at that time, and gives the first event's state. */
  const at = async (seconds) => {
    nowMs = 1000 + seconds * 1000;
    await decider.round(new AbortController().signal);
    return (await ledger.events.find(events))[0].state;
  };
  return { decider, at };
}

const rollback = async () => 'rollback';

test('work that was never seen to end is not rolled back', async (context) => {
  const { at, decider } = await holding(context, 1, ['work'], { ask: rollback });
  expect([await at(0), await at(31), await at(86_400)]).toEqual(['working', 'working', 'working']);
  expect(decider.exhausted).toBe(true);
});

test("it is, once the user's bound has passed", async (context) => {
  const { at, decider } = await holding(context, 1, ['work'], { ask: rollback, rollbackAfterMs: 60_000 });
  expect([await at(31), await at(59), decider.exhausted]).toEqual(['working', 'working', false]);
  expect(await at(60)).toBe('rolled-back');
});

test('work that has ended is rolled back at once', async (context) => {
  expect(await (await holding(context, 1, ['work', 'work-ended'], { ask: rollback })).at(0)).toBe(
    'rolled-back',
  );
});

test('running work is left to its sender until its deadline', async (context) => {
  const { at } = await holding(context, 1, ['work'], { ask: async () => 'commit' });
  expect([await at(29), await at(30)]).toEqual(['working', 'committed']);
});

test('an unknown key is asked about less and less often', async (context) => {
  const asked = [];
  let second = 0;
  const ask = () => Promise.reject(new Error(`unknown ${asked.push(second)}`));
  const { at } = await holding(context, 1, ['unknown'], { ask });
  for (; second < 1000; second += 5) await at(second);
  expect(asked).toEqual([0, 5, 15, 35, 75, 155, 315, 615, 915]);
});

test('no more commands run at once than allowed', async (context) => {
  let running = 0;
  const peaks = [];
  const ask = async () => {
    peaks.push(++running);
    await systemClock.turn();
    running--;
    return 'commit';
  };
  await (await holding(context, 20, ['unknown'], { ask })).at(0);
  expect([peaks.length, Math.max(...peaks)]).toEqual([20, 3]);
});
