import { crc32 } from 'node:zlib';
import type { StoredMessage } from '../../broker/message.js';
import type { KeyFrom } from '../../inspect/key-from.js';
import type { Content } from '../../model/consume-rule.js';
import { messageOf, RmqtxError } from '../../model/errors.js';
import { contentDigest } from '../../model/event.js';
import { queueName } from '../../model/queue.js';
import { isReservedProperty, MAX_KEY_BYTES } from '../../model/validate.js';
import { readableBody } from '../../store/inbox/envelope.js';
import type { FailedMessage, Tried } from '../../store/inbox/failures.js';
import { backoffAfter, type RetryOptions } from '../../util/backoff.js';
import type { Arrival, ConsumedEvent } from './types.js';

const MAX_REASON_CHARS = 1000;
const NO_BYTES = Buffer.alloc(0);

function isStorable(text: string): boolean {
  const fits = text.length * 3 <= MAX_KEY_BYTES || Buffer.byteLength(text) <= MAX_KEY_BYTES;
  return fits && !text.includes('\0') && text.isWellFormed();
}

/** The tags of a filter, which may be written as for a RocketMQ subscription; undefined if it takes all. */
export function tagsOf(
  filter: string | readonly string[] = '*',
): ReadonlySet<string | undefined> | undefined {
  const tags = [filter].flat().flatMap((each) => each.split('||').map((tag) => tag.trim()));
  if (tags.length > 0 && !tags.includes('')) return tags.includes('*') ? undefined : new Set(tags);
  throw new RmqtxError('USAGE', 'a tag to filter by is empty', { hint: "write paid, or 'paid||shipped'" });
}

/** A message with its business key. Like the message, it decodes only what is read. */
export class Incoming implements ConsumedEvent, Content, Tried {
  /** Several keys count as one, joined by spaces; '' without any. */
  readonly key: string;
  /** The key, or a placeholder if it has none that can be stored. */
  readonly storedKey: string;
  private digest: number | undefined;

  constructor(
    readonly topic: string,
    private readonly arrival: Arrival,
    keyFrom: KeyFrom,
  ) {
    this.key = keyFrom(arrival.message).join(' ');
    this.storedKey = this.key !== '' && isStorable(this.key) ? this.key : this.placeholder();
  }

  get storedTag(): string {
    const { tag = '' } = this;
    return isStorable(tag) ? tag : `(tag) ${contentDigest({ body: NO_BYTES, tag })}`;
  }

  /** It tells apart only the few bodies of one key and tag, so a checksum and the length will do. */
  get bodyDigest(): number {
    const body = readableBody(this.arrival.message) ?? Buffer.from(this.messageId);
    this.digest ??= (body.length % 2 ** 16) * 2 ** 32 + crc32(body);
    return this.digest;
  }

  get idDigest(): number {
    return crc32(this.messageId);
  }

  /** It starts with the key, so that a list of failures is in the order of their keys. */
  get name(): string {
    const { storedKey, storedTag, bodyDigest } = this;
    return `${storedKey.slice(0, 100).toWellFormed()} ${crc32(`${storedKey} ${storedTag}`)}-${bodyDigest}`;
  }

  get lane(): unknown {
    return this.arrival.lane;
  }

  get formerName(): string | undefined {
    return this.arrival.failed?.name;
  }

  get replays(): string | undefined {
    return this.arrival.replays;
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

  failure(error: unknown, retry: RetryOptions): FailedMessage {
    const { message, queue, failed } = this.arrival;
    const tries = this.failures + 1;
    return {
      name: this.name,
      key: this.storedKey,
      message,
      tries,
      reason: messageOf(error).slice(0, MAX_REASON_CHARS).replaceAll('\0', ' ').toWellFormed(),
      waitMs: backoffAfter(tries, retry),
      place: queue
        ? { queue: queueName(queue), offset: (message as StoredMessage).queueOffset }
        : failed?.place,
    };
  }

  private placeholder(): string {
    const { message } = this.arrival;
    // Some clients give one id to several messages, or none.
    const digest = contentDigest({ body: readableBody(message) ?? NO_BYTES, tag: message.messageId });
    return `(no key) ${message.bornMs}-${digest.toString(16)}`;
  }
}
