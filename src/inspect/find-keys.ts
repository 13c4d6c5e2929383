import type { StoredMessage } from '../broker/message.js';
import type { Ports } from '../jobs/context.js';
import { asRmqtxError, type RmqtxError } from '../model/errors.js';
import type { Queue } from '../model/queue.js';
import type { Presence } from '../model/settle-rule.js';
import type { KeyFrom } from './key-from.js';
import { mayHaveExpired, searchQueue } from './queue-search.js';

export interface KeySearch {
  readonly topic: string;
  /** Each key, with the earliest time at which a copy of it could have been stored. */
  readonly keys: ReadonlyMap<string, number>;
  readonly keyFrom: KeyFrom;
  /** Reads all that the brokers keep, since another attempt may have delivered a key before its time. */
  readonly whole?: boolean;
  /** Gets every copy, so the scan no longer stops once each key is found. Copy what you keep. */
  readonly onCopy?: (key: string, message: StoredMessage, queue: Queue) => void;
  readonly signal?: AbortSignal;
}

/** `expired` and `error` both mean "can't tell". A denied read is an `error`. */
export type KeyPresence = Exclude<Presence, { kind: 'unscannable' }>;

export interface KeysFound {
  readonly presence: ReadonlyMap<string, KeyPresence>;
  /** Why some queue wasn't read to its end. Keys may still have been found on the others. */
  readonly error: RmqtxError | undefined;
}

/** Whether keys are on a topic, whoever sent them. One scan serves them all; only a stop is thrown. */
export async function findKeys(ports: Ports, search: KeySearch): Promise<KeysFound> {
  const { topic, keys, keyFrom, whole, onCopy, signal } = search;
  const missing = new Set(keys.keys());
  const earliestMs = [...keys.values()].reduce((least, each) => Math.min(least, each), ports.clock.nowMs());
  let keptMs = 0;
  let error: RmqtxError | undefined;
  const fail = (cause: unknown): [] => {
    error ??= asRmqtxError(cause);
    return [];
  };

  async function scan(queue: Queue): Promise<void> {
    const keptHereMs = await searchQueue(ports, queue, {
      sinceMs: whole ? undefined : earliestMs,
      visit(page) {
        for (const message of page) {
          for (const key of keyFrom(message)) {
            if (!keys.has(key)) continue;
            missing.delete(key);
            onCopy?.(key, message, queue);
          }
        }
        return missing.size === 0 && onCopy === undefined;
      },
      signal,
    });
    keptMs = Math.max(keptMs, keptHereMs);
  }

  const queues = keys.size === 0 ? [] : await ports.reader.queues(topic).catch(fail);
  await Promise.all(queues.map((queue) => scan(queue).catch(fail)));
  if (signal?.aborted && error !== undefined) throw error;

  const presenceOf = (key: string, fromMs: number): KeyPresence => {
    if (!missing.has(key)) return { kind: 'found' };
    if (error !== undefined) return { kind: 'error', error };
    return { kind: mayHaveExpired(fromMs, keptMs) ? 'expired' : 'absent' };
  };
  return { presence: new Map([...keys].map(([key, fromMs]) => [key, presenceOf(key, fromMs)])), error };
}
