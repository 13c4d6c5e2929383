import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { CheckMonitor } from '../../src/jobs/check/monitoring.js';
import { Monitor } from '../../src/monitor/monitor.js';
import { systemClock } from '../../src/util/clock.js';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function collect() {
  const raised = [];
  const log = ({ event, fields }) =>
    event === 'alert' && raised.push([fields.kind, fields.count, fields.events.length]);
  const monitor = new Monitor({ log, alertUrl: '' }, systemClock);
  const alerts = new CheckMonitor(monitor);
  const check = (key, checksLeft, reason = 'held', answer = 'unknown') =>
    alerts.observe({ kind: 'answer', topic: 'T', key, answer, reason, checksLeft, latencyMs: 0 });
  return { raised, monitor, alerts, check };
}

test('a storm is one alert a minute, and an event counts once', async () => {
  const { raised, alerts, check } = collect();
  for (const left of [2, 1, 0]) {
    for (let key = 0; key < 20_000; key++) check(`k${key}`, left);
    await vi.advanceTimersByTimeAsync(10_000);
  }
  check('late', 0);
  alerts.observe({ kind: 'discarded', topic: 'T', key: 'k1', broker: 'a' });
  await vi.advanceTimersByTimeAsync(10_000);
  expect(raised).toEqual([
    ['near-limit', 20_000, 5],
    ['discarded', 1, 1],
  ]);
  await vi.advanceTimersByTimeAsync(300_000);
  expect(raised.slice(2)).toEqual([['near-limit', 1, 1]]);
});

test('only our own unanswered halves on their last checks count, and closing raises them', async () => {
  const { raised, monitor, check } = collect();
  check('early', 3);
  check('uncounted', undefined);
  check('theirs', 0, 'other-ledger');
  check('answered', 0, 'committed', 'commit');
  check('ours', 2);
  await monitor.close();
  expect(raised).toEqual([['near-limit', 1, 1]]);
});
