import { expect, test } from 'vitest';
import { simulateMany } from '../../simulation/run.js';
import { FAULT_NAMES } from '../../simulation/world.js';

const SEEDS = 4350;

const RECOVERIES = {
  local: ['ledger', 'ask', 'external', 'caller'],
  send: ['committed', 'rolledBack', 'unknown', 'skipped', 'failed'],
  check: [
    'no-marker',
    'other-ledger',
    'never-issued',
    'ledger-unreadable',
    'held',
    'before-deadline',
    'abandoned',
    'rolled-back',
    'fenced',
    'claimed',
    'already-delivered',
    'committed',
    'committed-unverified',
    'cannot-settle',
  ],
  sweep: ['fenced', 'seen', 'resent', 'resolved-commit', 'resolved-rollback'],
  verdict: [
    'phantom',
    'mismatch',
    'duplicate',
    'delivered',
    'unverified',
    'rolled-back',
    'unsent',
    'abandoned',
    'pending',
    'expired',
    'discarded',
    'lost',
    'foreign',
  ],
  'stand-in': [
    'committed',
    'rolled-back',
    'already-delivered',
    'claimed',
    'no-row-in-time',
    'service-online',
    'topic-unreadable',
  ],
  consume: ['applied', 'duplicate', 'failed', 'outage', 'rewritten'],
  resume: ['resumed', 'pending', 'delivered'],
  audit: ['lost', 'discarded', 'duplicate', 'pending', 'unverified'],
  'audit-repair': ['resent', 'already-delivered', 'no-half'],
  repair: ['resent', 'in-progress', 'failed'],
};

test(`${SEEDS} further seeds keep every promise, and reach every fault and recovery`, async () => {
  const { failures, reached } = await simulateMany(10_000, SEEDS);
  expect(failures).toEqual([]);
  const recoveries = Object.entries(RECOVERIES).flatMap(([job, ways]) => ways.map((way) => `${job} ${way}`));
  expect(
    [...FAULT_NAMES, 'discard', 'stale end', ...recoveries].filter((what) => !reached.has(what)),
  ).toEqual([]);
});
