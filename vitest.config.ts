import { defineConfig } from 'vitest/config';
import { LongestFirst } from './test/support/sequencer.js';

const onRealBroker = { globalSetup: 'test/support/shared-cluster.ts', hookTimeout: 300_000 };
const slow = { ...onRealBroker, testTimeout: 600_000 };

export default defineConfig({
  test: {
    // Tests on a broker mostly wait for it, so more of them can run than there are cores.
    maxWorkers: 4,
    sequence: { sequencer: LongestFirst },
    projects: [
      {
        test: {
          name: 'unit',
          include: ['test/**/*.test.ts'],
          exclude: ['test/e2e/**', 'test/slow/**'],
          testTimeout: 120_000,
        },
      },
      { test: { name: 'e2e', include: ['test/e2e/**/*.test.ts'], testTimeout: 180_000, ...onRealBroker } },
      { test: { name: 'slow', include: ['test/slow/*.test.ts'], ...slow } },
      // Each of these keeps a core busy, and would starve the others into timeouts.
      {
        test: {
          name: 'heavy',
          include: ['test/slow/heavy/*.test.ts'],
          maxWorkers: 2,
          sequence: { groupOrder: 1 },
          ...slow,
        },
      },
    ],
  },
});
