import type { Replication } from '../brokers.js';

/** From a master's configuration. `value` gives a key's value, if that version has the key. */
export function replicationOf(value: (key: string) => string | undefined): Replication {
  if (value('enableDLegerCommitLog') === 'true')
    return { kind: 'dledger', replicas: 3, acks: 2, leastAcks: 2 };
  const isControlled = value('enableControllerMode') === 'true';
  const isSync = isControlled || value('brokerRole') === 'SYNC_MASTER';
  // On 5.x a SYNC_MASTER waits for inSyncReplicas copies, which by default is only its own. 4.9 waits for a slave.
  const inSync = isSync ? Number(value('inSyncReplicas') ?? 2) : 1;
  const waitsForAll = isControlled && value('allAckInSyncStateSet') === 'true';
  const adapts = waitsForAll || value('enableAutoInSyncReplicas') === 'true';
  const replicas = Math.max(Number(value('totalReplicas') ?? 1), inSync, isSync ? 2 : 1);
  return {
    kind: isControlled ? 'controller' : 'fixed',
    replicas,
    acks: waitsForAll ? replicas : inSync,
    leastAcks: adapts ? Number(value('minInSyncReplicas') ?? 1) : inSync,
  };
}
