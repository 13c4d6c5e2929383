import { randomBytes, randomInt } from 'node:crypto';
import type {
  EndResult,
  HalfResult,
  Handle,
  Outgoing,
  PlainProducer,
  Producer,
} from '../../../src/broker/producer.js';
import type { BusinessEvent } from '../../../src/model/event.js';
import { markerFor } from '../../../src/model/marker.js';
import type { Decision } from '../../../src/model/script.js';

const LEDGER_ID = randomBytes(8).toString('hex').toUpperCase();

export function outgoing(
  topic: string,
  event: Partial<BusinessEvent> = {},
  queue?: Outgoing['queue'],
): Outgoing {
  return {
    event: { topic, key: 'order-1', body: Buffer.from('hello world'), ...event },
    messageId: markerFor(LEDGER_ID, randomInt(2 ** 47)),
    group: topic,
    queue,
  };
}

export const sendHalf = (producer: Producer, half: Outgoing) =>
  new Promise<HalfResult>((resolve) => producer.sendHalf(half, resolve));

export const sendPlain = (producer: PlainProducer, message: Outgoing) =>
  new Promise((resolve) => producer.sendPlain(message, resolve));

export const end = (handle: Handle, decision: Decision) =>
  new Promise<EndResult>((resolve) => handle.end(decision, resolve));

export async function storeHalf(producer: Producer, half: Outgoing): Promise<Handle> {
  const result = await sendHalf(producer, half);
  if (result.kind === 'stored') return result.handle;
  throw result.error;
}
