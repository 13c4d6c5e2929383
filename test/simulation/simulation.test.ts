import { expect, test } from 'vitest';
import { simulate, simulateMany } from './run.js';

const SEEDS = 150;

test(`${SEEDS} seeds keep every promise`, async () => {
  expect((await simulateMany(1, SEEDS)).failures).toEqual([]);
});

test('a seed replays exactly, whatever ran before it, and traced or not', async () => {
  const seeds = [11, 12, 13, 14, 15, 16, 17, 18];
  const first = new Map();
  for (const seed of seeds) first.set(seed, await simulate(seed, true));
  for (const seed of seeds.toReversed()) {
    expect(await simulate(seed, true)).toEqual(first.get(seed));
    expect((await simulate(seed)).reached).toEqual(first.get(seed).reached);
  }
  expect(new Set([...first.values()].map(({ trace }) => trace.join())).size).toBe(seeds.length);
});
