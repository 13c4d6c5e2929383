import type { Queue } from '../model/queue.js';
import type { Brokers } from './brokers.js';
import { SYSTEM_TOPIC } from './remoting/codes.js';

/** The queue to which a broker appends every half of every topic. Ended halves stay there until they expire. */
export async function halfLogOf(brokers: Brokers, broker: string): Promise<Queue> {
  const { rocksDbTransactions } = await brokers.settings(broker);
  return { topic: rocksDbTransactions ? SYSTEM_TOPIC.rocksDbHalf : SYSTEM_TOPIC.half, broker, queueId: 0 };
}
