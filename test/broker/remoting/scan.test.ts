import fc from 'fast-check';
import { expect, test } from 'vitest';
import { pendingHalves } from '../../../src/broker/remoting/halves.js';
import { decodeRecord } from '../../../src/broker/remoting/record.js';
import { scanQueue } from '../../../src/broker/scan.js';
import { collect } from './client.js';
import { record } from './wire.js';

const queue = { topic: 'Orders', broker: 'a', queueId: 0 };

/** Holds offsets `min` to `max`, and cuts each page to the next of `limits`. */
function source({ min = 0, max = 1000, limits = [32], missing = -1 }) {
  const stats = { pulls: 0, unread: 0, mostUnread: 0 };
  const pull = async (_, offset, count) => {
    const length = offset < min ? 0 : Math.min(count, max - offset, limits[stats.pulls++ % limits.length]);
    const messages = Array.from({ length }, (_, i) => ({ queueOffset: offset + i }));
    stats.unread += messages.length;
    stats.mostUnread = Math.max(stats.mostUnread, stats.unread);
    return {
      messages: messages.filter((each) => each.queueOffset !== missing),
      min,
      max,
    };
  };
  return { pull, stats };
}

async function offsets(reader, from, to, signal?) {
  const all = [];
  for await (const page of scanQueue(reader, queue, from, to, signal)) {
    reader.stats.unread -= page.length;
    all.push(...page.map((each) => each.queueOffset));
  }
  return all;
}

test('every offset comes once and in order, whatever the page sizes', async () => {
  const limits = fc.array(fc.integer({ min: 1, max: 32 }), { minLength: 1 });
  await fc.assert(
    fc.asyncProperty(fc.nat(100), fc.nat(900), limits, async (from, length, limits) => {
      const reader = source({ limits });
      expect(await offsets(reader, from, from + length)).toEqual(Array.from({ length }, (_, i) => from + i));
      expect(reader.stats.mostUnread).toBeLessThanOrEqual(512);
    }),
    { seed: 11, numRuns: 200 },
  );
});

test('pulls overlap, but few of them when records are large', async () => {
  const [small, large] = [source({}), source({ limits: [1] })];
  await offsets(small, 0, 1000);
  await offsets(large, 0, 1000);
  expect(small.stats).toMatchObject({ pulls: 32, mostUnread: 256 });
  expect(large.stats.mostUnread).toBeLessThanOrEqual(4);
});

test.for([
  [{ min: 5 }, /offset 0 of Orders\/a\/0 has expired/],
  [{ max: 50 }, /offset 50 .* is missing/],
  [{ missing: 40 }, /offset 40 .* is missing/],
])('a gap is an error: %j', async ([shape, message]) => {
  await expect(offsets(source(shape), 0, 100)).rejects.toThrow(message);
});

test('a scan stops on its signal', async () => {
  await expect(offsets(source({}), 0, 100, AbortSignal.abort())).rejects.toMatchObject({ code: 'ABORTED' });
});

test.for([
  ['an ended half', [['a', 0]], '0,', []],
  [
    're-appended copies',
    [
      ['a', 0],
      ['a', 1],
      ['a', 2],
    ],
    '',
    ['a 2'],
  ],
  [
    'an ended copy',
    [
      ['a', 0],
      ['a', 1],
    ],
    '1',
    [],
  ],
  [
    'an ended original whose copy lives',
    [
      ['a', 0],
      ['a', 1],
    ],
    '0,',
    ['a 1'],
  ],
  [
    'two live copies, one ended',
    [
      ['a', 1],
      ['a', 1],
    ],
    '1,',
    ['a 1'],
  ],
  [
    'ops outside the range',
    [
      ['a', 0],
      ['b', 0],
    ],
    '1,900,',
    ['a 0'],
  ],
])('pending halves with %s', async ([, halves, ended, expected]) => {
  const stored = {
    RMQ_SYS_TRANS_HALF_TOPIC: halves.map(([id, checks], queueOffset) =>
      record({
        queueOffset,
        properties: [
          ['UNIQ_KEY', id],
          ['TRANSACTION_CHECK_TIMES', checks || ''],
        ],
      }),
    ),
    RMQ_SYS_TRANS_OP_HALF_TOPIC: [record({ body: Buffer.from(ended), properties: [['TAGS', 'd']] })],
  };
  const broker = {
    dispatched: async () => {},
    groupOffset: async () => undefined,
    range: async ({ topic }) => ({ min: 0, max: stored[topic].length }),
    pull: async ({ topic }, offset, count) => ({
      messages: stored[topic].slice(offset, offset + count).map(decodeRecord),
    }),
  };
  const found = await collect(pendingHalves(broker, () => broker, 'a'));
  expect(found.map(({ half, checks }) => `${half.messageId} ${checks}`)).toEqual(expected);
});

test('an empty list of halves is not trusted if the connection broke while it was read', async () => {
  let connection = {};
  const broker = {
    groupOffset: async () => 1,
    dispatched: async () => {
      connection = {};
    },
    range: async () => ({ min: 0, max: 1 }),
  };
  await expect(collect(pendingHalves(broker, () => connection, 'a'))).rejects.toMatchObject({
    code: 'BROKER_UNREACHABLE',
  });
});

test('a half that expires while its next copy is unreadable fails the listing', async () => {
  const halves = { min: 0, max: 1 };
  const broker = {
    groupOffset: async () => 0,
    dispatched: async () => {
      halves.min = 1;
    },
    range: async ({ topic }) => (topic === 'RMQ_SYS_TRANS_HALF_TOPIC' ? { ...halves } : { min: 0, max: 0 }),
    pull: async () => ({ ...halves, messages: [] }),
  };
  await expect(collect(pendingHalves(broker, () => broker, 'a'))).rejects.toThrow('has expired');
});
