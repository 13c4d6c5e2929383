import { poll } from '../../dist/dev/poll.js';
import { quantile } from './statistics.js';

const QUEUES = 8;
const SAMPLES_PER_QUEUE = 50;
const PATIENCE_MS = 30_000;

export async function createTopic({ direct }, topic) {
  const config = {
    type: 'TRANSACTION',
    readQueues: QUEUES,
    writeQueues: QUEUES,
    readable: true,
    writable: true,
  };
  const brokers = await direct.brokers.list();
  for (const { name } of brokers) await direct.topics.put(name, topic, config);
  const isRouted = async () => (await direct.topics.route(topic)).size === brokers.length;
  if (!(await poll(isRouted, PATIENCE_MS))) throw new Error(`${topic} has no route`);
}

/** Where each queue ends now. */
export async function endsOf({ direct: { reader } }, topic) {
  const queues = await reader.queues(topic);
  return Promise.all(queues.map(async (queue) => ({ queue, end: (await reader.range(queue)).max })));
}

/** Throws unless `expected` messages were added since `before`, less at most `mayDrop`. Returns their stretches. */
export async function expectAdded({ direct: { reader } }, before, expected, mayDrop = 0) {
  let stretches;
  const added = () => stretches.reduce((sum, { from, to }) => sum + to - from, 0);
  // The broker fills its queues a moment after it answers, and some peers don't wait for an answer.
  await poll(async () => {
    stretches = await Promise.all(
      before.map(async ({ queue, end }) => ({ queue, from: end, to: (await reader.range(queue)).max })),
    );
    return added() >= expected;
  }, PATIENCE_MS);
  if (added() > expected || added() < expected - mayDrop)
    throw new Error(`the topic gained ${added()} messages for ${expected} commits`);
  return stretches;
}

/** From a half's birth in the client to the commit's place in the topic, on an even sample. */
export async function latencyOf({ direct: { reader } }, stretches) {
  const latencies = [];
  for (const { queue, from, to } of stretches) {
    const step = Math.max(4, Math.ceil((to - from) / SAMPLES_PER_QUEUE));
    for (let offset = from; offset < to; offset += step) {
      const { messages } = await reader.pull(queue, offset, Math.min(4, to - offset));
      latencies.push(...messages.map(({ storedMs, bornMs }) => storedMs - bornMs));
    }
  }
  return { p50Ms: quantile(latencies, 0.5), p99Ms: quantile(latencies, 0.99) };
}

export async function* messagesOf({ direct: { reader } }, topic) {
  for (const queue of await reader.queues(topic)) {
    for (let { min: offset, max } = await reader.range(queue); offset < max; ) {
      const page = await reader.pull(queue, offset, 32);
      yield* page.messages;
      offset += page.messages.length;
    }
  }
}
