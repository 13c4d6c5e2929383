import type { Direct } from '../broker/cluster.js';
import { type Delayed, readDelayed } from '../broker/delayed.js';
import type { Clock } from '../util/clock.js';
import { settingsOf } from './halves.js';
import { brokerBehindMs } from './topic/times.js';

/** A broker that is busy or has just started delivers late. */
const OVERDUE_MS = 3_600_000;

/** The delayed messages that may not be on the topic yet. Read the topic afterwards: some are there by now. */
export async function* readWaiting(
  ports: Direct & { readonly clock: Clock },
  broker: string,
  { topic, signal }: { topic: string; signal?: AbortSignal },
): AsyncIterable<Delayed> {
  const levels = (await settingsOf(ports, broker))?.delayLevels;
  const dueSinceMs = ports.clock.nowMs() - (await brokerBehindMs(ports, broker)) - OVERDUE_MS;
  yield* readDelayed(ports.reader, { broker, topic, levels, dueSinceMs, signal });
}
