import type { Queue } from '../model/queue.js';
import type { KnownQueue } from '../store/ledger/catalog.js';
import type { Context } from './context.js';

/**
 * Records every queue that a half could reach, and returns the ledger's entries for `queues`. A broker that
 * dies leaves the route, and only this record then tells reconcile that part of the topic is missing.
 */
export async function rememberRoute(
  { ledger }: Context,
  topic: string,
  queues: readonly Queue[],
  group: string,
): Promise<KnownQueue[]> {
  return ledger.catalog.remember(topic, queues, group);
}
