import ms from 'ms';
import type { StoredMessage } from './message.js';
import type { Reader } from './reader.js';
import { scanQueue } from './scan.js';

/** A message sent with a delay level waits in that level's queue of the first; one with a 5.x timer in the second. */
export const DELAY_TOPICS = { levels: 'SCHEDULE_TOPIC_XXXX', timers: 'rmq_sys_wheel_timer' } as const;

const DEFAULT_LEVELS = '1s 5s 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h';

export interface Delayed {
  readonly message: StoredMessage;
  /** By the broker's clock. */
  readonly dueMs: number;
}

export interface DelayedQuery {
  readonly broker: string;
  readonly topic: string;
  /** The broker's `messageDelayLevel`. Where it doesn't tell, due times are those of the default levels. */
  readonly levels: string | undefined;
  /** Leaves out what is known to have been due before this. */
  readonly dueSinceMs: number;
  readonly signal?: AbortSignal;
}

/** The delayed messages that are bound for a topic. The broker keeps their records after it has delivered them. */
export async function* readDelayed(reader: Reader, query: DelayedQuery): AsyncIterable<Delayed> {
  const { broker, topic, levels, dueSinceMs, signal } = query;
  async function* read(store: string, queueId: number, sinceMs?: number): AsyncIterable<StoredMessage> {
    const queue = { topic: store, broker, queueId };
    const { min, max } = await reader.range(queue);
    const from = sinceMs === undefined || min === max ? min : await reader.offsetAt(queue, sinceMs);
    for await (const page of scanQueue(reader, queue, from, max, signal)) {
      yield* page.filter((message) => message.topic === topic);
    }
  }
  for (const [queueId, level] of (levels ?? DEFAULT_LEVELS).split(' ').entries()) {
    const delayMs = ms(level as ms.StringValue);
    const sinceMs = levels === undefined ? undefined : dueSinceMs - delayMs;
    for await (const message of read(DELAY_TOPICS.levels, queueId, sinceMs)) {
      yield { message, dueMs: message.storedMs + delayMs };
    }
  }
  for await (const message of read(DELAY_TOPICS.timers, 0)) {
    const { TIMER_OUT_MS: dueMs, TIMER_DEL_UNIQKEY: recalled } = message.properties;
    if (recalled === undefined && Number(dueMs) >= dueSinceMs) yield { message, dueMs: Number(dueMs) };
  }
}
