import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { actionForCheck } from '../../src/model/check-rule.js';
import { contentDigest, propertiesDigest } from '../../src/model/event.js';
import { attemptIn, markerFor } from '../../src/model/marker.js';
import { actionForSend } from '../../src/model/send-rule.js';
import { actionForSettle } from '../../src/model/settle-rule.js';
import { decisionIn, TRANSITIONS } from '../../src/model/state.js';
import { verdictFor } from '../../src/model/verdict.js';

const event = (state) => ({ state, attempt: 7, deadlineMs: 100, contentDigest: 1, propertiesDigest: 0 });

describe('a check', () => {
  test.each([
    ['undecided', 99, { kind: 'unknown', reason: 'before-deadline' }],
    ['undecided', 100, { kind: 'fence' }],
    ['held', 999, { kind: 'unknown', reason: 'held' }],
    ['working', 999, { kind: 'unknown', reason: 'held' }],
    ['committed', 0, { kind: 'settle' }],
    ['acknowledged', 0, { kind: 'settle' }],
    ['seen', 0, { kind: 'settle' }],
    ['rolled-back', 0, { kind: 'rollback', reason: 'rolled-back' }],
    ['abandoned', 0, { kind: 'rollback', reason: 'abandoned' }],
  ])('for the latest attempt, %s at %i', (state, nowMs, action) => {
    expect(actionForCheck({ attempt: 7, event: event(state), superseded: false }, nowMs)).toEqual(action);
  });

  test('for another attempt rolls back only one that the ledger remembers', () => {
    const kindFor = (row, superseded) => actionForCheck({ attempt: 6, event: row, superseded }, 0).kind;
    expect(kindFor(event('committed'), true)).toBe('rollback');
    expect(kindFor(event('committed'), false)).toBe('unknown');
    expect(kindFor(undefined, false)).toBe('unknown');
  });
});

test.each([
  ['undecided', 'renew'],
  ['committed', 'settle'],
  ['held', 'skip'],
  ['working', 'skip'],
  ['acknowledged', 'skip'],
  ['rolled-back', 'skip'],
])('sending a key that is %s: %s, unless its payload differs', (state, action) => {
  expect(actionForSend(event(state), { contentDigest: 1, propertiesDigest: 0 })).toBe(action);
  expect(actionForSend(event(state), { contentDigest: 2, propertiesDigest: 0 })).toBe('conflict');
  expect(actionForSend(event(state), { contentDigest: 1, propertiesDigest: 2 })).toBe('conflict');
});

test('an abandoned key takes any payload', () => {
  expect(actionForSend(event('abandoned'), { contentDigest: 1, propertiesDigest: 0 })).toBe('renew');
  expect(actionForSend(event('abandoned'), { contentDigest: 2, propertiesDigest: 2 })).toBe('renew');
});

test.each(['traceparent', 'TraceState', 'baggage', 'sw8', 'sw8-correlation', 'b3', 'X-B3-TraceId'])(
  'the property %s is no part of an event',
  (name) => {
    expect(propertiesDigest({ properties: { [name]: '1' } })).toBe(propertiesDigest({}));
    expect(propertiesDigest({ properties: { [name]: '1', a: '1' } })).toBe(
      propertiesDigest({ properties: { a: '1' } }),
    );
  },
);

test.each([
  ['found', {}, 'record-seen'],
  ['absent', { seen: true }, 'commit'],
  ['expired', {}, 'leave'],
  ['expired', { seen: true, lastChance: true }, 'record-seen'],
  ['expired', { lastChance: true }, 'commit-unverified'],
  ['unscannable', {}, 'commit-unverified'],
  ['error', {}, 'leave'],
  ['error', { lastChance: true }, 'leave'],
  ['error', { lastChance: true, everClaimed: false }, 'commit-unverified'],
])('settling with the attempt %s and %j: %s', (kind, facts, action) => {
  expect(actionForSettle({ kind }, { seen: false, everClaimed: true, lastChance: false, ...facts })).toBe(
    action,
  );
});

test.each([
  [{ strays: 1, copies: 2, altered: true }, 'phantom'],
  [{ copies: 2, altered: true }, 'mismatch'],
  [{ copies: 2 }, 'duplicate'],
  [{ copies: 1, scanned: false }, 'delivered'],
  [{ standing: 'rollback', scanned: false }, 'unverified'],
  [{ standing: 'rollback' }, 'rolled-back'],
  [{ standing: 'unsent' }, 'unsent'],
  [{ standing: 'open' }, 'pending'],
  [{ inFlight: true, half: 'discarded' }, 'pending'],
  [{ half: 'pending', beyondRetention: true }, 'pending'],
  [{ beyondRetention: true, half: 'discarded' }, 'expired'],
  [{ half: 'unknown' }, 'unverified'],
  [{ half: 'discarded' }, 'discarded'],
  [{}, 'lost'],
])('the verdict for %j is %s', (facts, verdict) => {
  const absent = { standing: 'commit', strays: 0, copies: 0, altered: false, scanned: true, half: 'none' };
  expect(verdictFor({ ...absent, inFlight: false, beyondRetention: false, ...facts })).toBe(verdict);
});

test('no transition changes a decision', () => {
  for (const { from, to } of Object.values(TRANSITIONS)) {
    for (const state of from) expect([undefined, decisionIn(to)]).toContain(decisionIn(state));
  }
});

test('a marker names its attempt to its own ledger only', () => {
  const property = fc.property(fc.maxSafeNat(), (attempt) => {
    const marker = markerFor('0123456789ABCDEF', attempt);
    expect(marker).toMatch(/^[\dA-F]{32}$/);
    expect(attemptIn(marker, '0123456789ABCDEF')).toBe(attempt);
    expect(attemptIn(marker, '0123456789ABCDE0')).toBeUndefined();
  });
  fc.assert(property, { seed: 1 });
});

test('digests tell payloads apart, and ignore the order of properties', () => {
  const body = Buffer.from('plumless');
  const payloads = [{ body }, { body: Buffer.from('buckeroo') }, { body, tag: 'a' }, { body, tag: 'b' }];
  expect(new Set(payloads.map(contentDigest)).size).toBe(4);
  expect(propertiesDigest({ properties: { a: '1', b: '2' } })).toBe(
    propertiesDigest({ properties: { b: '2', a: '1' } }),
  );
  expect(propertiesDigest({ properties: {} })).toBe(propertiesDigest({}));
  expect(propertiesDigest({ properties: { a: '1' } })).not.toBe(propertiesDigest({ properties: { a: '2' } }));
});
