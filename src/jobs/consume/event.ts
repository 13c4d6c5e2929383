import type { Message } from '../../broker/message.js';
import type { KeyFrom } from '../../inspect/key-from.js';
import { messageOf, RmqtxError } from '../../model/errors.js';
import { contentDigest } from '../../model/event.js';
import { isReservedProperty, MAX_KEY_BYTES } from '../../model/validate.js';
import type { Failure } from '../../store/inbox/inbox.js';
import { backoffAfter, type RetryOptions } from '../../util/backoff.js';
import type { Arrival, ConsumedEvent } from './types.js';

const MAX_REASON_CHARS = 1000;

function isStorable(key: string): boolean {
  const fits = key.length * 3 <= MAX_KEY_BYTES || Buffer.byteLength(key) <= MAX_KEY_BYTES;
  return key !== '' && fits && !key.includes('\0') && key.isWellFormed();
}

export function readableBody(message: Pick<Message, 'body'>): Buffer | null {
  try {
    return message.body;
  } catch {
    return null;
  }
}

/** A message with its business key. Like the message, it decodes only what is read. */
export class Incoming implements ConsumedEvent {
  readonly topic: string;
  /** Several keys count as one, joined by spaces; '' without any. */
  readonly key: string;
  /** Its name in the inbox: the key, or a placeholder if it has none that can be stored. */
  readonly name: string;
  private readonly arrival: Arrival;

  constructor(topic: string, arrival: Arrival, keyFrom: KeyFrom) {
    const { message } = arrival;
    this.arrival = arrival;
    this.topic = topic;
    this.key = keyFrom(message).join(' ');
    this.name = isStorable(this.key) ? this.key : placeholderFor(message);
  }

  get lane(): unknown {
    return this.arrival.lane;
  }

  /** The name that it failed under, which another --key-from can change. */
  get formerName(): string | undefined {
    return this.arrival.failed?.key;
  }

  get failures(): number {
    return this.arrival.failed?.tries ?? 0;
  }

  get body(): Buffer {
    return this.arrival.message.body;
  }

  get tag(): string | undefined {
    return this.arrival.message.tag;
  }

  get messageId(): string {
    return this.arrival.message.messageId;
  }

  get storedMs(): number {
    return this.arrival.message.storedMs;
  }

  get properties(): Record<string, string> {
    const all = Object.entries(this.arrival.message.properties);
    return Object.fromEntries(all.filter(([name]) => !isReservedProperty(name) && name !== 'BORN_HOST'));
  }

  failure(error: unknown, retry: RetryOptions): Failure {
    const { message } = this.arrival;
    const { topic, messageId, keys, tag, properties, bornMs, storedMs } = message;
    const tries = this.failures + 1;
    return {
      key: this.name,
      tries,
      reason: messageOf(error).slice(0, MAX_REASON_CHARS).replaceAll('\0', ' ').toWellFormed(),
      waitMs: backoffAfter(tries, retry),
      envelope: JSON.stringify({ topic, messageId, keys, tag, properties, bornMs, storedMs }),
      body: readableBody(message),
    };
  }
}

function placeholderFor(message: Message): string {
  // Some clients give one id to several messages, or none.
  const digest = contentDigest({ body: readableBody(message) ?? Buffer.alloc(0), tag: message.messageId });
  return `(no key) ${message.bornMs}-${digest.toString(16)}`;
}

/** A failed message, as it was received. */
export function retryOf({
  key,
  tries,
  envelope,
  body,
}: Pick<Failure, 'key' | 'tries' | 'envelope' | 'body'>): Arrival {
  const message: Message = {
    ...JSON.parse(envelope),
    get body(): Buffer {
      if (body !== null) return body;
      throw new RmqtxError('PROTOCOL_ERROR', 'the body could not be decompressed');
    },
  };
  return { message, lane: key, failed: { key, tries } };
}
