import type { HalfResult, Handle } from '../../broker/producer.js';
import { asRmqtxError, quote, RmqtxError } from '../../model/errors.js';
import type { Payload } from '../../model/event.js';
import { markerFor } from '../../model/marker.js';
import { type Queue, queueName } from '../../model/queue.js';
import type { EventState } from '../../model/state.js';
import { chunks, groupBy } from '../../util/collections.js';
import type { Context } from '../context.js';

export type ResentHalf =
  | { event: EventState; handle: Handle; broker: string | undefined }
  | { event: EventState; error: RmqtxError };

/** A broker sheds deeper bursts, and the bodies must fit in memory. */
const BATCH = { events: 200, bytes: 16 * 1024 * 1024 };

/** Sends each event's stored payload as a new half of the same attempt. */
export async function* resendHalves(
  context: Context,
  events: readonly EventState[],
): AsyncGenerator<ResentHalf[]> {
  const { ledger } = context;
  const { producer } = context.cluster;
  for (const [topic, ofTopic] of groupBy(events, (event) => event.topic)) {
    let queues: readonly Queue[];
    try {
      queues = await producer.queues(topic);
    } catch (error) {
      yield ofTopic.map((event) => ({ event, error: asRmqtxError(error) }));
      continue;
    }
    const group = producer.groupFor(topic, ledger.group);
    await ledger.catalog.remember(topic, queues, group);
    const writable = new Map(queues.map((queue) => [queueName(queue), queue]));

    const resend = async ([event, payload]: [EventState, Payload | undefined]): Promise<ResentHalf> => {
      if (payload === undefined) return { event, error: prunedError(event) };
      const recorded = event.queue && writable.get(queueName(event.queue));
      const half = {
        event: { topic, key: event.key, ...payload },
        messageId: markerFor(ledger.id, event.attempt),
        group,
        queue: recorded ?? queues[event.id % queues.length],
      };
      const result = await new Promise<HalfResult>((resolve) => producer.sendHalf(half, resolve));
      if (result.kind === 'stored') return { event, handle: result.handle, broker: half.queue?.broker };
      // Left pending, it would keep the next repair from sending the key.
      if (result.kind === 'unsafe') await new Promise((resolve) => result.handle.end('rollback', resolve));
      return { event, error: result.error };
    };
    for (const part of chunks(ofTopic, BATCH.events)) {
      for await (const batch of ledger.events.withPayloads(part, BATCH.bytes)) {
        yield await Promise.all(batch.map(resend));
      }
    }
  }
}

function prunedError({ key }: EventState): RmqtxError {
  return new RmqtxError('FAILED', `the payload of key ${quote(key)} was pruned from the ledger`, {
    hint: 'send it again from its source, under a new key',
  });
}
