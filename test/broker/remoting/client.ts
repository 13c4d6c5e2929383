import { randomUUID } from 'node:crypto';
import type { ClusterOptions } from '../../../src/broker/options.js';
import type { Check, EndResult, HalfResult, Handle } from '../../../src/broker/producer.js';
import { openRemoting } from '../../../src/broker/remoting/index.js';
import type { Payload } from '../../../src/model/event.js';
import type { Queue } from '../../../src/model/queue.js';
import type { Decision } from '../../../src/model/script.js';
import type { Scope } from '../../support/cluster.js';

export function end(handle: Handle, decision: Decision): Promise<EndResult> {
  return new Promise((resolve) => handle.end(decision, resolve));
}

export async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}

/** The remoting ports, with promises in place of callbacks. A half's group is its topic's name. */
export function client(scope: Scope, namesrv: string | string[], options: ClusterOptions = {}) {
  const cluster = openRemoting({ ...options, namesrv: [namesrv].flat() });
  scope.onTestFinished(() => cluster.close());

  const trySend = (queue: Queue, key: string, payload: Partial<Payload> = {}): Promise<HalfResult> => {
    const event = { topic: queue.topic, key, body: Buffer.from(`body of ${key}`), ...payload };
    const half = { event, messageId: randomUUID(), group: queue.topic, queue };
    return new Promise((resolve) => cluster.producer.sendHalf(half, resolve));
  };
  const half = async (queue: Queue, key: string, payload?: Partial<Payload>): Promise<Handle> => {
    const result = await trySend(queue, key, payload);
    // A loaded broker sheds sends, and stores none of those.
    if (result.kind === 'busy') return half(queue, key, payload);
    if (result.kind !== 'stored') throw result.error;
    return result.handle;
  };

  return {
    ...cluster,
    trySend,
    half,
    async decide(queue: Queue, key: string, decision: Decision, payload?: Partial<Payload>): Promise<void> {
      const result = await end(await half(queue, key, payload), decision);
      if (result.kind === 'failed') throw result.error;
    },
    async nextCheck(topic: string): Promise<Check> {
      return new Promise((resolve, reject) => {
        const feed = cluster.producer.openChecks(resolve);
        feed
          .register([{ topic, group: topic }])
          .then(({ failures }) => failures[0] && reject(failures[0]), reject);
      });
    },
    /** As `key state`, sorted. */
    async pending(topic: string): Promise<string[]> {
      const records = await collect(cluster.direct.reader.pendingHalves('broker-a', topic));
      return records.map(({ half, state }) => `${half.keys} ${state}`).sort();
    },
  };
}
