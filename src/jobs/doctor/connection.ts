import { openCluster } from '../../broker/open.js';
import type { ClusterOptions } from '../../broker/options.js';
import { hasCode } from '../../model/errors.js';

/** Throws unless the name servers, every master and the proxy answer. It changes nothing and joins no group. */
export async function testConnection(options: ClusterOptions): Promise<void> {
  if (options.namesrv !== undefined) {
    const cluster = await openCluster({ ...options, endpoints: undefined });
    try {
      // Registering for no group needs no grant, yet tests each master's address and the secret.
      const [failure] = (await cluster.producer.openChecks(() => {}).register([])).failures;
      if (failure !== undefined) throw failure;
    } finally {
      await cluster.close();
    }
  }
  if (options.endpoints !== undefined) {
    const cluster = await openCluster({ ...options, namesrv: undefined });
    try {
      await cluster.producer.queues('rmqtx-connection-test');
    } catch (error) {
      // Every gRPC request names a topic. A proxy looks for it, or for a grant, only once it trusts the secret.
      const lacksGrant = hasCode(error, 'PERMISSION_DENIED') && error.message.includes('has no permission');
      if (!lacksGrant && !hasCode(error, 'TOPIC_NOT_FOUND')) throw error;
    } finally {
      await cluster.close();
    }
  }
}
