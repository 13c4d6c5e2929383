import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Join, KeyTraces, SEEN } from '../../../src/jobs/reconcile/audit/join.js';
import { judge } from '../../../src/jobs/reconcile/audit/judge.js';
import { parseTime, wallText, zoneNamed } from '../../../src/jobs/reconcile/audit/zone.js';
import { systemClock } from '../../../src/util/clock.js';

async function joined(fill) {
  const join = new Join(systemClock, undefined);
  const all = new Map();
  try {
    fill(join);
    for await (const keys of join.keys()) for (const [key, traces] of keys) all.set(key, traces);
    return all;
  } finally {
    join.close();
  }
}

test('keys stay exact, whatever their text', async () => {
  const key = fc.oneof(
    fc.constantFrom('a', 'A', 'a ', 'á', 'Aa', 'BB', '\0'),
    fc.string({ unit: 'grapheme' }),
  );
  const property = fc.asyncProperty(fc.array(key), fc.array(key), async (rows, messages) => {
    const all = await joined((join) => {
      for (const each of rows) join.addRow(each, SEEN.row, 1);
      for (const each of messages) join.addMessage(each, SEEN.inWindow, 2);
    });
    expect(all.size).toBe(new Set([...rows, ...messages]).size);
    for (const [each, traces] of all) {
      const count = (list) => list.filter((other) => other === each).length;
      expect(traces).toMatchObject({ rows: count(rows), copies: count(messages) });
    }
  });
  await fc.assert(property, { seed: 8, numRuns: 15 });
});

test('keys beyond what memory holds come back from the scratch file', async () => {
  const keyOf = (index) => `订单-${index}`.padEnd(index % 1000 === 0 ? 40_000 : 400, 'x');
  const all = await joined((join) => {
    for (let index = 0; index < 30_000; index++) join.addRow(keyOf(index), SEEN.row, index);
  });
  expect(all.size).toBe(30_000);
  expect([...all].filter(([key, { rowMs }]) => key !== keyOf(rowMs))).toEqual([]);
});

const EVIDENCE = {
  topic: 'T',
  source: 'the query',
  scanned: true,
  brokers: ['broker-a'],
  halvesRead: true,
  unparsed: 0,
  reread: false,
  knownUntilMs: 9e12,
  rowsSinceMs: 0,
  keptSinceMs: 0,
  reachMs: 0,
};

test.each([
  ['lost', {}, {}],
  ['lost', { rowMs: 2e6 }, { keptSinceMs: 1e6 }],
  ['lost', {}, { keptSinceMs: 1e6, rowsSinceMs: 2e6 }],
  ['expired', {}, { keptSinceMs: 1e6 }],
  ['expired', { rowMs: 1e6 + 1 }, { keptSinceMs: 1e6 }],
  ['expired', { rowMs: 5 }, { reachMs: 6 }],
  ['discarded', { fate: 'discarded' }, {}],
  ['unverified', {}, { scanned: false }],
  ['unverified', {}, { halvesRead: false }],
  [undefined, {}, { reread: true }],
])('an absent row is %s given %j and %j', (verdict, traces, evidence) => {
  const row = Object.assign(new KeyTraces(), { seen: SEEN.row, rows: 1 }, traces);
  expect(judge('k', row, { ...EVIDENCE, ...evidence })?.verdict).toBe(verdict);
});

test.each([
  ['2027-01-02 15:04:05', 'Asia/Shanghai', '2027-01-02T07:04:05.000Z'],
  ['2027/1/2 3:04', '-03:30', '2027-01-02T06:34:00.000Z'],
  ['2027-07-02 12:00:00.123456', 'America/New_York', '2027-07-02T16:00:00.123Z'],
  ['2027-03-14 03:30:00', 'America/New_York', '2027-03-14T07:30:00.000Z'],
  ['2027-01-02 15:04:05+08', 'UTC', '2027-01-02T07:04:05.000Z'],
  ['2027-01-02T15:04:05.5Z', '+08:00', '2027-01-02T15:04:05.500Z'],
  ['1798902245', '+08:00', '2027-01-02T15:04:05.000Z'],
  ['1798902245001', '+08:00', '2027-01-02T15:04:05.001Z'],
  ['2028-02-29 00:00:00', 'UTC', '2028-02-29T00:00:00.000Z'],
  ['2027-02-31 10:00:00', 'UTC', null],
  ['0000-00-00 00:00:00', 'UTC', null],
  ['12.50', 'UTC', null],
  ['20270102150405', 'UTC', null],
  ['01/02/2027', 'UTC', null],
])('%s in %s is %s', (text, zone, expected) => {
  expect(new Date(parseTime(text, () => zoneNamed(zone))).toJSON()).toBe(expected);
});

test('bounds are written in the zone, and an abbreviation is no zone', () => {
  expect(wallText(Date.UTC(2027, 0, 2, 20), zoneNamed('Asia/Shanghai'))).toBe('2027-01-03 04:00:00');
  expect(() => zoneNamed('CST')).toThrow('is not a time zone');
});
