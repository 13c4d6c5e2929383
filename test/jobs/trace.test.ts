import { expect, test } from 'vitest';
import { parseKeyFrom } from '../../src/inspect/key-from.js';
import { trace } from '../../src/jobs/trace/trace.js';
import { systemClock } from '../../src/util/clock.js';
import { message, refusing, stillCluster } from './still-cluster.js';

function traced(layout) {
  const cluster = stillCluster(layout);
  // The half log is empty.
  const { range } = cluster.direct.reader;
  cluster.direct.reader.range = async (queue) => (queue.topic === 'Orders' ? range() : { min: 0, max: 0 });
  cluster.direct.reader.lookUp = async () => undefined;
  return trace({ cluster, clock: systemClock }, { topic: 'Orders', key: 'k', keyFrom: parseKeyFrom('keys') });
}

test('copies are counted past the steps that are kept', async () => {
  const result = await traced({ topic: Array.from({ length: 1200 }, () => message('k')) });
  expect([result.copies, result.steps.length, result.omittedSteps]).toEqual([1200, 1000, 200]);
});

test('no copy on a topic that has lost its start is not proof of absence', async () => {
  expect(await traced({ expired: 5 })).toMatchObject({ copies: 0, expired: true });
});

test('halves that may not be read leave a gap beside the copies, and an error without any', async () => {
  const reader = {
    pendingHalves: () => ({ [Symbol.asyncIterator]: () => ({ next: refusing('PERMISSION_DENIED') }) }),
  };
  expect(await traced({ reader, topic: [message('k')] })).toMatchObject({
    copies: 1,
    gaps: [{ place: 'the halves on broker-a', code: 'PERMISSION_DENIED' }],
  });
  await expect(traced({ reader })).rejects.toMatchObject({ code: 'PERMISSION_DENIED' });
});
