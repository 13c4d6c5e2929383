import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { CheckMonitor } from '../../src/jobs/check/monitoring.js';
import { Monitor, withMonitor } from '../../src/monitor/monitor.js';
import { listenAddress } from '../../src/monitor/options.js';
import { systemClock } from '../../src/util/clock.js';

test.for([
  ['9464', '127.0.0.1', 9464],
  [':9464', '127.0.0.1', 9464],
  ['0', '127.0.0.1', 0],
  ['[::1]:80', '::1', 80],
])('--listen %s', ([text, host, port]) => {
  expect(listenAddress(text)).toEqual({ host, port });
});

test.for(['', 'localhost', '65536', 'http://localhost:1'])('--listen refuses %j', (text) => {
  expect(() => listenAddress(text)).toThrow(/cannot listen on/);
});

test('a daemon that stops trying to register is unhealthy', () => {
  let nowMs = 0;
  const health = new Monitor({}, { ...systemClock, elapsedMs: () => nowMs });
  new CheckMonitor(health).observe({ kind: 'membership', groups: ['g'], joined: ['broker-a'], failures: [] });
  expect(health.problems()).toEqual([]);
  nowMs = 121_000;
  expect(health.faults()).toHaveLength(1);
});

test('the rules and the manual name the metrics that exist', async () => {
  const namesIn = (text) => new Set(text.match(/rmqtx_[a-z_]+/g));
  const read = (path) => namesIn(readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8'));
  let url = '';
  const log = ({ fields }) => {
    url ||= fields.url;
  };
  const text = await withMonitor({ listen: 0, log }, systemClock, async (monitor) => {
    new CheckMonitor(monitor).watchLedger({ db: {}, events: {} });
    return (await fetch(`${url}/metrics`)).text();
  });
  const served = [...namesIn(text.match(/^# TYPE .*/gm).join())];
  expect(served).toEqual(expect.arrayContaining([...read('fixtures/deploy/prometheus-rules.yml')]));
  expect([...read('docs/operations.md')]).toEqual(expect.arrayContaining(served));
});
