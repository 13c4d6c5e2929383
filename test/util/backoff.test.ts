import { expect, test } from 'vitest';
import { RmqtxError } from '../../src/model/errors.js';
import { backoffAfter } from '../../src/util/backoff.js';
import { patienceOf, retryUntilStopped } from '../../src/util/retry.js';

test('the wait doubles up to a limit, and the last try parks', () => {
  expect([1, 2, 3, 4, 5].map((tries) => backoffAfter(tries, {}))).toEqual([
    1000,
    2000,
    4000,
    8000,
    undefined,
  ]);
  expect(backoffAfter(5000, { maxTries: 1e6 })).toBe(300_000);
  expect(backoffAfter(5000, { maxTries: 1e6, backoffMs: 0 })).toBe(0);
});

function outage(lastsMs, givesUp, code = 'DATABASE_UNREACHABLE') {
  let nowMs = 0;
  const told = [];
  const clock = {
    elapsedMs: () => nowMs,
    sleep: async (ms) => {
      nowMs += ms;
    },
  };
  const retrying = {
    clock,
    patienceMs: patienceOf(givesUp),
    signal: new AbortController().signal,
    onOutage: (error) => told.push(error),
  };
  return retryUntilStopped(retrying, async () =>
    nowMs < lastsMs ? Promise.reject(new RmqtxError(code, 'away')) : told.length,
  );
}

test('a service waits out any outage and tells of it once; a bounded run gives up', async () => {
  expect(await outage(3_600_000, false)).toBe(1);
  expect(await outage(10_000, true)).toBe(1);
  await expect(outage(60_000, true)).rejects.toThrow('away');
  await expect(outage(1, false, 'PERMISSION_DENIED')).rejects.toThrow('away');
});
