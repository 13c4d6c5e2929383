import type { Queue } from '../model/queue.js';
import type { BrokerSettings, Brokers } from './brokers.js';
import { type Reader, unlessDenied } from './reader.js';
import { SYSTEM_TOPIC } from './remoting/codes.js';

/** The queue to which a broker appends every half of every topic. Ended halves stay there until they expire. */
export async function halfLogOf(brokers: Brokers, broker: string): Promise<Queue> {
  const { rocksDbTransactions } = await brokers.settings(broker);
  return { topic: rocksDbTransactions ? SYSTEM_TOPIC.rocksDbHalf : SYSTEM_TOPIC.half, broker, queueId: 0 };
}

/** The same, also for a caller that may not read the broker's settings: then the log in use has records. */
export async function halfLogIn(
  reader: Pick<Reader, 'range'>,
  broker: string,
  settings: Promise<BrokerSettings>,
): Promise<Queue> {
  const classic = { topic: SYSTEM_TOPIC.half, broker, queueId: 0 };
  const rocksDb = { ...classic, topic: SYSTEM_TOPIC.rocksDbHalf };
  if ((await unlessDenied(settings)) === undefined) {
    const range = await unlessDenied(reader.range(rocksDb));
    if (range !== undefined) return range.max > range.min ? rocksDb : classic;
    if ((await reader.range(classic)).max > 0) return classic;
  }
  return (await settings).rocksDbTransactions ? rocksDb : classic;
}

/** The queue to which a broker copies each half that it gives up on. */
export function discardLogOf(broker: string): Queue {
  return { topic: SYSTEM_TOPIC.discard, broker, queueId: 0 };
}
