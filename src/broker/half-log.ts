import type { Queue } from '../model/queue.js';
import type { BrokerSettings } from './brokers.js';
import { type Reader, unlessDenied } from './reader.js';
import { SYSTEM_TOPIC } from './remoting/codes.js';

/**
 * The queue to which a broker appends every half of every topic. Ended halves stay there until they expire.
 * For a caller that may not read the broker's settings, it is the one that has records.
 */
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

export function isRocksDbLog({ topic }: Queue): boolean {
  return topic === SYSTEM_TOPIC.rocksDbHalf;
}

/** The queue to which a broker copies each half that it gives up on. */
export function discardLogOf(broker: string): Queue {
  return { topic: SYSTEM_TOPIC.discard, broker, queueId: 0 };
}
