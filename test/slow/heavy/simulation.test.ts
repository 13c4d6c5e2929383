import { expect, test } from 'vitest';
import { simulateMany } from '../../simulation/run.js';

const SEEDS = 4000;

test(`${SEEDS} further seeds keep every promise`, async () => {
  expect((await simulateMany(10_000, SEEDS)).failures).toEqual([]);
});
