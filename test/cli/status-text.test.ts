import { expect, test } from 'vitest';
import { statusLine, statusLines } from '../../src/cli/status/text.js';
import { ratesBetween } from '../../src/jobs/status/status.js';
import { STATES } from '../../src/model/state.js';

function reading(atMs, some) {
  const counts = { ...Object.fromEntries(STATES.map((state) => [state, 0])), ...some };
  return {
    ledger: 'rmqtx.db',
    atMs,
    counts,
    unsettled: 0,
    total: Object.values(counts).reduce((a, b) => a + b),
  };
}

test('a commit counts once, however far it has got since', () => {
  const earlier = reading(0, { committed: 10, acknowledged: 10 });
  const later = reading(2000, { seen: 20, acknowledged: 6, 'rolled-back': 1, undecided: 3 });
  expect(ratesBetween(earlier, later)).toEqual({ started: 5, committed: 3, rolledBack: 0.5 });
});

test("a key and a stranger's client id stay text, also in the command to paste", () => {
  const status = {
    ...reading(0, { held: 1 }),
    oldestUnsettled: { topic: 'Orders', key: '$(date)', state: 'held', ageMs: 5 },
    coverage: { gaps: [], checkers: [{ clientId: '\x1b[2J', group: 'shop', brokers: ['broker-a'] }] },
  };
  const text = [...statusLines(status, (words) => words), statusLine(status)].join('\n');
  expect(text).toContain("trace Orders '$(date)'");
  expect(text).toContain('\\u001b[2J');
  expect(text).not.toContain('\x1b');
});
