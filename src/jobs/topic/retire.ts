import type { Cluster } from '../../broker/cluster.js';
import { hasCode } from '../../model/errors.js';
import type { Ledger } from '../../store/ledger/ledger.js';
import { systemClock } from '../../util/clock.js';
import { bindCluster, retireTopic } from '../bind-cluster.js';
import { deleteTopic } from './topic.js';

/** Deletes a topic, and tells the ledger, so that `reconcile` no longer looks for it. */
export async function deleteAndRetire(
  cluster: Cluster,
  ledger: Ledger | undefined,
  topic: string,
): Promise<string[]> {
  const brokers = await deleteTopic(cluster, topic);
  if (!ledger?.catalog.topics().includes(topic)) return brokers;
  try {
    await bindCluster({ cluster, ledger, clock: systemClock }, false);
    await retireTopic(ledger, topic);
  } catch (error) {
    // The ledger's topic of that name is on another cluster, and is still there.
    if (!hasCode(error, 'WRONG_CLUSTER')) throw error;
  }
  return brokers;
}
