import { expect, test } from 'vitest';
import { tooLate } from '../../../src/broker/producer.js';
import { parseKeyFrom } from '../../../src/inspect/key-from.js';
import { runStandIn } from '../../../src/jobs/check/stand-in/stand-in.js';
import { eventName } from '../../../src/jobs/check/stand-in/table.js';
import { systemClock } from '../../../src/util/clock.js';
import { message, stillCluster } from '../still-cluster.js';

test('a commit that a suspend has made stale is dropped, and made afresh at the next check', async () => {
  let suspendedMs = 0;
  const clock = { ...systemClock, nowMs: () => Date.now() + suspendedMs };
  const written = [];
  const handle = {
    end(decision, done, sendBy) {
      suspendedMs = 60_000;
      if (sendBy?.passed()) return done({ kind: 'failed', error: tooLate(), unsent: true });
      written.push(decision);
      done({ kind: 'acknowledged' });
    },
  };
  let check = () => {};
  const openChecks = (onCheck) => {
    check = () => onCheck({ half: message('1'), broker: 'broker-a', handle });
    return { clientId: 'shop-1', register: async () => ({ joined: ['broker-a'], failures: [] }), close() {} };
  };
  const cluster = { ...stillCluster(), producer: { openChecks, groupFor: (_, group) => group } };
  const service = {
    ...cluster.direct,
    ...{
      cluster,
      clock,
      topic: 'Orders',
      group: 'shop',
      keyFrom: parseKeyFrom('keys'),
      db: { nowMs: async () => 0 },
    },
    askTable: async () => new Map([[eventName('1'), { keys: ['1'], reason: 'committed' }]]),
  };
  const reasons = [];
  const stop = new AbortController();
  const observe = ({ kind, reason }) => {
    if (kind === 'answer' && reasons.push(reason) === 2) stop.abort();
    else if (kind === 'answer' || kind === 'membership') check();
  };
  await runStandIn(service, { minAgeMs: 0, observe, signal: stop.signal });
  expect([reasons, written]).toEqual([['too-late', 'committed'], ['commit']]);
});
