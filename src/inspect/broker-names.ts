import { noBrokers } from '../broker/brokers.js';
import type { Direct } from '../broker/cluster.js';

/** Never empty: asking no broker at all would pass for "nothing there". */
export async function brokerNames(direct: Direct, topics?: readonly string[]): Promise<string[]> {
  const brokers = await direct.brokers.list(topics);
  if (brokers.length > 0) return brokers.map(({ name }) => name);
  throw noBrokers();
}
