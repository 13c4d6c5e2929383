import type { StoredMessage } from '../../broker/message.js';
import { asRmqtxError, RmqtxError } from '../../model/errors.js';
import type { Queue } from '../../model/queue.js';
import type { Presence } from '../../model/settle-rule.js';
import type { KeyFrom } from '../key-from.js';
import { type Gap, Reading } from '../reading.js';
import { type PageVisitor, TopicReader, type TopicReaderOptions } from './reader.js';
import { mayHaveExpired, type Searcher } from './times.js';

export interface KeySearch extends Omit<TopicReaderOptions, 'reading'> {
  readonly topic: string;
  /** Each key, with the earliest time at which a copy of it could have been stored. */
  readonly keys: ReadonlyMap<string, number>;
  readonly keyFrom: KeyFrom;
  /** Reads all that the brokers keep, since another attempt may have delivered a key before its time. */
  readonly whole?: boolean;
  /** Gets every copy, so the scan no longer stops once each key is found. Copy what you keep. */
  readonly onCopy?: (key: string, message: StoredMessage, queue: Queue) => void;
}

/** `expired` and `error` both mean "can't tell". A denied read is an `error`. */
export type KeyPresence = Exclude<Presence, { kind: 'unscannable' }>;

export interface KeysFound {
  readonly presence: ReadonlyMap<string, KeyPresence>;
  /** Why some queue wasn't read to its end. Keys may still have been found on the others. */
  readonly error: RmqtxError | undefined;
  /** To pass as `known` to a later search. */
  readonly queues: readonly Queue[];
  /** With `onCopy`: what it means that a copy stored since that time was not among those that it got. */
  absence(fromMs: number): KeyPresence;
  /** Looks again, reading only what is new. */
  again(): Promise<KeysFound>;
}

/** Whether keys are on a topic, whoever sent them. One scan serves them all; only a stop is thrown. */
export function findKeys(ports: Searcher, search: KeySearch): Promise<KeysFound> {
  const { topic, keys, keyFrom, whole, onCopy, signal } = search;
  const reading = new Reading();
  const reader = new TopicReader(ports, topic, { ...search, reading });
  const missing = new Set(keys.keys());
  const isDone = (): boolean => keys.size === 0 || (missing.size === 0 && onCopy === undefined);
  const visit: PageVisitor = (queue, page) => {
    for (const message of page) {
      for (const key of keyFrom(message)) {
        if (!keys.has(key)) continue;
        missing.delete(key);
        onCopy?.(key, message, queue);
      }
    }
    return isDone();
  };

  async function look(isFirst: boolean): Promise<KeysFound> {
    let keptMs = 0;
    try {
      if (isFirst && !isDone()) {
        const earliestMs = [...keys.values()].reduce((least, each) => Math.min(least, each));
        await reader.plan(whole ? undefined : earliestMs);
        await reader.readWindow(visit);
      }
      if (!isDone()) await reader.readLater(visit);
      if (!isDone()) keptMs = await reader.keptSinceMs();
    } catch (error) {
      if (signal?.aborted) throw asRmqtxError(error);
      reading.addGap(topic, error);
    }
    // A denial lasts, so any other gap says more about when to look again.
    const other = reading.gaps.find(({ code }) => code !== 'PERMISSION_DENIED');
    const gap = (other && (await leftRoute(ports, search))) ?? other ?? reading.gaps[0];
    const error = gap && new RmqtxError(gap.code, gap.message, gap);
    const absence = (fromMs: number): KeyPresence =>
      error ? { kind: 'error', error } : { kind: mayHaveExpired(fromMs, keptMs) ? 'expired' : 'absent' };
    const presence = new Map<string, KeyPresence>();
    for (const [key, fromMs] of keys)
      presence.set(key, missing.has(key) ? absence(fromMs) : { kind: 'found' });
    return { presence, error, queues: reader.queues, absence, again: () => look(false) };
  }
  return look(true);
}

/** A queue that is read alone is not looked up in the route, until that could explain why reading it failed. */
async function leftRoute(ports: Searcher, { topic, only }: KeySearch): Promise<Gap | undefined> {
  if (only === undefined) return undefined;
  const reading = new Reading();
  await new TopicReader(ports, topic, { reading, known: [only] }).route().catch(() => {});
  return reading.gaps[0];
}
