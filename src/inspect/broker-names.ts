import { type Admin, noBrokers } from '../broker/admin.js';

/** Never empty: asking no broker at all would pass for "nothing there". */
export async function brokerNames(admin: Admin): Promise<string[]> {
  const brokers = await admin.brokers();
  if (brokers.length > 0) return brokers.map(({ name }) => name);
  throw noBrokers();
}
