import { expect, test } from 'vitest';
import { parseKeyFrom } from '../../../src/inspect/key-from.js';
import { Judge } from '../../../src/jobs/check/stand-in/judge.js';
import { serviceHalf } from '../../../src/jobs/check/stand-in/service.js';
import { eventName, prepareTable, reasonForRows } from '../../../src/jobs/check/stand-in/table.js';
import { RmqtxError } from '../../../src/model/errors.js';
import { CLAIM_MS } from '../../../src/model/state.js';
import { systemClock } from '../../../src/util/clock.js';

const NOW_MS = 1_000_000_000;
const keyFrom = parseKeyFrom('keys');

function message(keys, more = {}) {
  return { topic: 'Orders', keys, messageId: 'half', body: Buffer.from('x'), bornMs: NOW_MS, ...more };
}

/** A table in which every `order…` key is committed, and a topic of one queue a broker. */
function world(policy = {}) {
  const state = { elapsedMs: 0, brokers: ['a', 'b'], copies: [], unreadable: [], min: 0, onRange: () => {} };
  const reader = {
    queues: async (topic) => state.brokers.map((broker) => ({ topic, broker, queueId: 0 })),
    dispatched: async () => void state.copies.push(...state.unreadable.splice(0)),
    range: async ({ broker }) => {
      await state.onRange();
      return { min: state.min, max: state.min + (broker === 'b' ? state.copies.length : 0) };
    },
    pull: async () => ({
      messages: state.copies.map((copy, i) => ({ ...copy, queueOffset: state.min + i })),
    }),
    offsetAt: async () => state.min,
    keptSinceMs: async () => (state.min === 0 ? 0 : NOW_MS),
  };
  const reasonOf = (key) => ({ order: 'committed', void: 'rolled-back' })[key.split('-')[0]] ?? 'no-row';
  const askTable = async (events) =>
    new Map(events.map(({ key, tag }) => [eventName(key, tag), { keys: [key], reason: reasonOf(key) }]));
  const brokers = { nowMs: async () => NOW_MS };
  const clock = {
    nowMs: () => NOW_MS + state.elapsedMs,
    elapsedMs: () => state.elapsedMs,
    sleep: systemClock.turn,
  };
  const judge = new Judge(
    { topic: 'Orders', keyFrom, reader, brokers, askTable, clock },
    { minAgeMs: 0, ...policy },
  );
  const rule = async (...messages) => {
    const halves = messages.map((half) => serviceHalf(half, keyFrom));
    const rulings = await judge.rule(halves);
    return halves.map((half) => rulings.get(half).reason);
  };
  return { state, judge, rule };
}

test.for([
  [[], 'no-row'],
  [[['a']], 'committed'],
  [[['a', 'commit']], 'committed'],
  [[['a', 'ROLLBACK']], 'rolled-back'],
  [[['a', null]], 'undecided'],
  [[['a', '1']], 'undecided'],
  [[['A']], 'other-key'],
  [[['a ', 'rollback']], 'other-key'],
  [[['0']], 'other-key'],
  [[[null]], 'other-key'],
  [[['a'], ['a']], 'several-rows'],
])('the rows %j for key a mean %s', ([rows, reason]) => {
  expect(reasonForRows('a', rows)).toBe(reason);
});

test.for([
  ['', 'no-key'],
  ['user-7 order-1', 'committed'],
  ['order-1 order-2', 'committed'],
  ['order-1 void-2', 'several-keys'],
  ['user-7 shop-3', 'no-row-in-time'],
])('a half with the keys %j is ruled %s', async ([keys, reason]) => {
  expect(await world({ rollbackAfterMs: 0 }).rule(message(keys))).toEqual([reason]);
});

test('a copy that the broker has stored, but not yet made readable, is not committed again', async () => {
  const { state, rule } = world();
  state.unreadable.push(message('order-1'));
  expect(await rule(message('order-1'))).toEqual(['already-delivered']);
});

test('--min-age holds back a rollback too', async () => {
  const { rule } = world({ minAgeMs: 1000, rollbackAfterMs: 0 });
  const halves = [999, 1000].map((ageMs) => message('user', { bornMs: NOW_MS - ageMs }));
  expect(await rule(...halves)).toEqual(['too-young', 'no-row-in-time']);
});

test('of two checks for one key, the later is committed', async () => {
  expect(await world().rule(message('order'), message('order'))).toEqual(['claimed', 'committed']);
});

test('a commit is repeated only after a look that began once its claim was over', async () => {
  const { state, judge, rule } = world();
  judge.claim(['order'], undefined);
  state.onRange = () => {
    state.elapsedMs = CLAIM_MS;
  };
  expect(await rule(message('order'))).toEqual(['claimed']);
  expect(await rule(message('order'))).toEqual(['committed']);
});

test.for([
  [{ body: Buffer.from('y') }, {}, 'already-delivered'],
  [{ messageId: 'other' }, {}, 'already-delivered'],
  [{ messageId: 'other', tag: 'paid' }, {}, 'committed'],
  [{ messageId: 'other', body: Buffer.from('y') }, {}, 'other-content'],
  [{ messageId: 'other', tag: 'paid' }, { retireOtherContent: true }, 'committed'],
  [{ messageId: 'other', body: Buffer.from('y') }, { retireOtherContent: true }, 'already-delivered'],
])('a copy that differs in %j, under %j, gives %s', async ([difference, policy, reason]) => {
  const { state, rule } = world(policy);
  state.copies = [message('order', difference)];
  expect(await rule(message('order'))).toEqual([reason]);
});

test('nothing is committed until a claim has passed since another producer was seen', async () => {
  const { state, judge, rule } = world();
  judge.claimAll();
  expect(await rule(message('order'))).toEqual(['claimed']);
  state.elapsedMs = CLAIM_MS;
  expect(await rule(message('order'))).toEqual(['committed']);
});

test.for([
  ['is slow', 1000, false],
  ['is paused', CLAIM_MS, true],
])('if a look at the topic %s, in steps of %i ms, its commit is stale: %s', async ([, stepMs, stale]) => {
  const { state, judge } = world();
  state.onRange = async () => {
    for (let step = 0; step < 10; step++) {
      state.elapsedMs += stepMs;
      await systemClock.turn();
    }
  };
  const [{ sendBy }] = (await judge.rule([serviceHalf(message('order'), keyFrom)])).values();
  expect(sendBy.passed()).toBe(stale);
});

test('a batch is not retired by a message that has only some of its keys', async () => {
  const { state, rule } = world({ retireOtherContent: true });
  state.copies = [message('order-1', { messageId: 'other', body: Buffer.from('y') })];
  expect(await rule(message('order-1 order-2'))).toEqual(['other-content']);
});

test('a broker that left before the look-back of a half cannot hold its copy', async () => {
  const { state, judge, rule } = world({ lookBackMs: 60_000 });
  await judge.learnRoute();
  Object.assign(state, { brokers: ['a'], elapsedMs: 600_000 });
  expect(await rule(message('order'))).toEqual(['topic-unreadable']);
  expect(await rule(message('order', { bornMs: NOW_MS + 600_000 }))).toEqual(['committed']);
});

test('nothing is committed while the topic cannot show that a key is absent', async () => {
  const { state, rule } = world();
  expect(await rule(message('order'))).toEqual(['committed']);
  state.brokers = ['a'];
  expect(await rule(message('order'))).toEqual(['topic-unreadable']);
  Object.assign(state, { brokers: ['a', 'b'], min: 5 });
  expect(await rule(message('order'))).toEqual(['topic-expired']);
  state.onRange = () => {
    throw new RmqtxError('PERMISSION_DENIED', 'no');
  };
  expect(await rule(message('order'))).toEqual(['topic-unreadable']);
});

test('a silent database costs three waits, and one locked row costs only its own', async () => {
  const asked = [];
  const db = {
    dialect: { name: 'postgres' },
    prepare: async () => {},
    execute: (_, [key]) =>
      asked.push(key) && key === 'free' ? Promise.resolve([[key]]) : new Promise(() => {}),
  };
  const clock = { ...systemClock, sleep: systemClock.turn };
  const ask = await prepareTable(db, 'select id from t where id = :key', clock);
  const rulings = await ask(['locked', 'free', 'a', 'b', 'c', 'd'].map((key) => ({ key })));
  expect(asked).toEqual(['locked', 'free', 'a', 'b', 'c']);
  expect([...rulings.values()].filter(({ reason }) => reason !== 'database-down')).toEqual([
    { keys: ['free'], reason: 'committed' },
  ]);
});
