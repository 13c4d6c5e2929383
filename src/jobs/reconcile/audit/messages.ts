import type { Message, StoredMessage } from '../../../broker/message.js';
import type { KeyFrom, Keys } from '../../../inspect/key-from.js';
import { KeyPlaces } from '../../../inspect/key-places.js';
import { quote } from '../../../model/errors.js';
import { type Queue, queueName } from '../../../model/queue.js';
import { type Join, SEEN } from './join.js';
import type { Window } from './source.js';

const LISTED_TAGS = 20;
const SAMPLES_A_PAGE = 8;

export interface MessagesOptions extends Window {
  readonly keyFrom: KeyFrom;
  /** Several KEYS are names for one event. Several keys in a body are a batch of events. */
  readonly keysAreAliases: boolean;
  readonly tag: string | undefined;
}

/** Reads a topic's messages into the join, and counts those that don't go there. */
export class Messages {
  /** These three count only messages that have the tag, if one was given. */
  keyed = 0;
  keyless = 0;
  unparsed = 0;
  firstUnparsed: string | undefined;
  /** In the window, and with another tag or no key. */
  foreign = 0;
  /** Some of the tags on the topic. */
  readonly tags = new Set<string | undefined>();
  readonly places = new KeyPlaces();
  /** By the numbers that the join has for them. */
  readonly queues: Queue[] = [];

  constructor(
    private readonly join: Join,
    private readonly options: MessagesOptions,
  ) {}

  /** `isWindow`: the page was stored before the rows were read. Every group has consumed up to `consumedOffset`. */
  add(queue: Queue, page: readonly StoredMessage[], isWindow: boolean, consumedOffset: number): void {
    const { join, tags } = this;
    const { sinceMs, untilMs, keysAreAliases, tag: wanted } = this.options;
    if (!this.queues.includes(queue)) this.queues.push(queue);
    let samples = SAMPLES_A_PAGE;
    for (const message of page) {
      const { storedMs, tag } = message;
      const seen = isWindow && storedMs >= sinceMs && storedMs < untilMs ? SEEN.inWindow : 0;
      const isWanted = wanted === undefined || tag === wanted;
      if (tags.size < LISTED_TAGS || tag === wanted) tags.add(tag);
      const keys = isWanted ? this.keysOf(message, storedMs >= sinceMs ? queue : undefined) : [];
      if (isWanted && samples-- > 0) this.places.offer(message);
      if (keys.length === 0) {
        if (isWanted) this.keyless++;
        if (seen) this.foreign++;
        continue;
      }
      this.keyed++;
      if (keysAreAliases && keys.length > 1) join.addAliases(keys, seen, storedMs, tag);
      else for (const key of keys) join.addMessage(key, seen, storedMs, tag);
      if (message.queueOffset < consumedOffset) continue;
      for (const key of keys) join.addUnreached(key, this.queues.indexOf(queue), message.queueOffset);
    }
  }

  /** With a `place`, a message that can't be parsed is counted, since it may be a missing key's. */
  keysOf(message: Message, place: Queue | string | undefined): Keys {
    const keys = this.options.keyFrom(message);
    if (keys.unreadable === undefined || place === undefined) return keys;
    const where = typeof place === 'string' ? place : queueName(place);
    this.unparsed++;
    this.firstUnparsed ??= `the first is ${quote(message.messageId)} on ${where}: ${keys.unreadable}`;
    return keys;
  }

  tagList(): string {
    return [...this.tags].map((tag) => (tag === undefined ? 'no tag' : quote(tag))).join(', ');
  }
}
