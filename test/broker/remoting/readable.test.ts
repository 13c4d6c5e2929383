import { expect, test } from 'vitest';
import { untilReadable } from '../../../src/broker/remoting/readable.js';

const CONTROLLER = { enableControllerMode: 'true', allAckInSyncStateSet: 'true' };
const SYNC_FLUSH = { flushDiskType: 'SYNC_FLUSH' };
const slaves = (...offsets) => ({
  inSyncSlaveNums: 1,
  haConnectionInfo: offsets.map((slaveAckOffset, index) => ({ inSync: index === 0, slaveAckOffset })),
});

test.for([
  ['a plain master', {}, {}, {}, undefined],
  ['a backlog', {}, { dispatchBehindBytes: '1' }, {}, 'seconds behind'],
  ['unflushed records that are shown', {}, { remainHowManyDataToFlush: '1.2 KiB' }, {}, undefined],
  [
    'unflushed records that are hidden',
    SYNC_FLUSH,
    { remainHowManyDataToFlush: '1.2 KiB' },
    {},
    'disk is slow',
  ],
  ['a flushed log', SYNC_FLUSH, { remainHowManyDataToFlush: '0 B' }, {}, undefined],
  ['a stalled slave', CONTROLLER, {}, slaves(4999), 'slave has stalled'],
  ['an in-sync slave without a connection', CONTROLLER, {}, slaves(), 'slave has stalled'],
  ['a slave that was dropped from the in-sync set', CONTROLLER, {}, slaves(5000, 10), undefined],
  ['a replaced master', { ...CONTROLLER, brokerRole: 'SLAVE' }, {}, {}, 'is now a slave'],
])('waiting for a log with %s', async ([, config, runtime, replicas, failure]) => {
  let elapsedMs = 0;
  const clock = {
    elapsedMs: () => elapsedMs,
    sleep: async (ms) => {
      elapsedMs += ms;
    },
  };
  const source = {
    broker: 'a',
    config: async () => config,
    runtime: async () => ({ commitLogMaxOffset: '5000', dispatchBehindBytes: '0', ...runtime }),
    replicas: async () => replicas,
    relocate: async () => {},
  };
  const outcome = await untilReadable(source, clock).catch(({ message }) => message);
  expect(outcome).toEqual(failure && expect.stringContaining(failure));
});
