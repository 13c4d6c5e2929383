import { expect, test } from 'vitest';
import { parseKeyFrom } from '../../src/inspect/key-from.js';
import { findKeys } from '../../src/inspect/topic/search.js';
import { listHalves } from '../../src/jobs/halves/list.js';
import { resumeHalves } from '../../src/jobs/halves/resume.js';
import { systemClock } from '../../src/util/clock.js';
import { HOUR_MS, message, refusing, stillCluster } from './still-cluster.js';

const keyFrom = parseKeyFrom('keys');
const hoursAgo = (hours) => Date.now() - hours * HOUR_MS;

function resumeOn(cluster, options = {}) {
  cluster.direct.groups = { takeTurn: async () => ({ held: true, release: async () => {} }) };
  return resumeHalves(cluster, { topic: 'Orders', keyFrom, ...options });
}

async function resume(cluster, options = {}) {
  const { halves } = await resumeOn(cluster, options);
  return halves.map(({ outcome }) => outcome);
}

test('a key is absent only if the topic reaches back to its time and was read whole', async () => {
  const keys = new Map([
    ['id-there', 0],
    ['id-recent', Date.now()],
    ['id-old', hoursAgo(2)],
  ]);
  const kinds = async (cluster) => {
    const { presence } = await findKeys(
      { ...cluster.direct, clock: systemClock },
      {
        topic: 'Orders',
        keys,
        keyFrom: ({ messageId }) => [messageId],
      },
    );
    return [...presence.values()].map(({ kind }) => kind);
  };
  const topic = [message('there')];
  expect(await kinds(stillCluster({ topic }))).toEqual(['found', 'absent', 'absent']);
  expect(await kinds(stillCluster({ topic, expired: 5 }))).toEqual(['found', 'absent', 'expired']);
  const reader = { pull: refusing('PERMISSION_DENIED') };
  expect(await kinds(stillCluster({ topic, reader }))).toEqual(['error', 'error', 'error']);
});

test('a half that the topic cannot vouch for is resumed only on request, and an over-age one never', async () => {
  const discarded = [message('ancient', { bornMs: hoursAgo(80) }), message('old', { bornMs: hoursAgo(2) })];
  const cluster = stillCluster({ discarded, expired: 5 });
  expect(await resume(cluster)).toEqual(['too-old', 'unverified']);
  expect(await resume(cluster, { unverified: true })).toEqual(['too-old', 'resumed']);
  expect(cluster.resumed).toEqual(['old']);
});

test("a broker's slow clock doesn't make an expired copy look absent", async () => {
  const cluster = stillCluster({
    discarded: [message('old', { bornMs: hoursAgo(2) })],
    expired: 5,
    brokers: { nowMs: async () => hoursAgo(8) },
    reader: { keptSinceMs: async () => hoursAgo(9) },
  });
  expect(await resume(cluster)).toEqual(['unverified']);
});

test('a message that cannot be parsed may be the delivery of a half with its tag', async () => {
  const json = (text, tag) => message(text, { keys: '', tag });
  const cluster = stillCluster({
    topic: [json('{"id":', 'paid')],
    discarded: [json('{"id":1}', 'paid'), json('{"id":2}', 'created')],
  });
  expect(await resume(cluster, { keyFrom: parseKeyFrom('json:/id') })).toEqual(['unverified', 'resumed']);
});

test('nothing is resumed when the topic cannot be read', async () => {
  const cluster = stillCluster({
    discarded: [message('a')],
    reader: { range: refusing('PERMISSION_DENIED') },
  });
  await expect(resume(cluster)).rejects.toMatchObject({ code: 'PERMISSION_DENIED' });
  expect(cluster.resumed).toEqual([]);
});

test('what happens while the question is open is noticed', async () => {
  const [topic, pending] = [[], []];
  const cluster = stillCluster({ topic, pending, discarded: ['a', 'b', 'c'].map((key) => message(key)) });
  const approve = async () => {
    topic.push(message('a'));
    pending.push(message('b'));
  };
  expect(await resume(cluster, { approve })).toEqual(['delivered', 'pending', 'resumed']);
});

test('a half that was discarded twice is resumed once, also without a message id', async () => {
  const half = message('', { messageId: '', body: Buffer.from('x') });
  expect(await resume(stillCluster({ discarded: [half, half] }))).toEqual(['resumed']);
});

test('sharing one of several keys does not make two halves one event', async () => {
  const layout = () => ({
    topic: [message('order-1 customer-7')],
    discarded: [message('order-2 customer-7'), message('customer-7 order-1')],
  });
  expect(await resume(stillCluster(layout()))).toEqual(['resumed', 'key-delivered']);
  expect(await resume(stillCluster(layout()), { eachHalf: true })).toEqual(['resumed', 'resumed']);
});

test('a refused resume is reported and not retried', async () => {
  let requests = 0;
  const resumeHalf = () => refusing(++requests && 'BROKER_UNREACHABLE')();
  const cluster = stillCluster({ discarded: [message('a')], brokers: { resumeHalf } });
  expect(await resumeOn(cluster)).toMatchObject({
    halves: [{ outcome: 'failed' }],
    error: { code: 'BROKER_UNREACHABLE' },
  });
  expect(requests).toBe(1);
});

test('a broker in RocksDB mode is named, and its checks and time left are unknown', async () => {
  const pending = [message('a', { record: { state: 'possibly-pending', checks: undefined } })];
  const cluster = stillCluster({ pending, settings: { rocksDbTransactions: true } });
  expect(await listHalves(cluster, { keyFrom })).toMatchObject({
    halves: [{ state: 'possibly-pending', checks: null, timeLeftMs: null }],
    blindSpots: { onRocksDb: ['broker-a'] },
  });
});

test('no broker at all is an error, not an empty list', async () => {
  const cluster = stillCluster({ brokers: { list: async () => [] } });
  await expect(listHalves(cluster, { keyFrom })).rejects.toMatchObject({ code: 'BROKER_UNREACHABLE' });
});
