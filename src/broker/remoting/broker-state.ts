import type { BrokerSettings } from '../brokers.js';
import { unlessDenied } from '../reader.js';
import { REQUEST } from './codes.js';
import { jsonBody } from './frame.js';
import { malformed } from './malformed.js';
import type { Masters } from './masters.js';
import type { NameServers } from './name-servers.js';
import type { LogSource, ReplicaStatus, Table } from './readable.js';
import { replicationOf } from './replication.js';

/** Leaving a group that we never joined needs no grant, yet tests the address and the secret. */
export async function ping(masters: Masters, broker: string): Promise<void> {
  await masters.ask(broker, REQUEST.unregister, { clientID: 'rmqtx', producerGroup: 'rmqtx' });
}

/** The reply also holds the broker's admin password, so none of its text may leave this function. */
export async function readSettings(masters: Masters, broker: string): Promise<BrokerSettings> {
  const reply = await masters.ask(broker, REQUEST.brokerConfig);
  const text = reply.body.toString();
  const value = (key: string): string | undefined => new RegExp(`^${key}=(\\w+)`, 'm').exec(text)?.[1];
  const number = (key: string): number => {
    const found = Number(value(key));
    if (Number.isNaN(found)) throw malformed(`a broker configuration without ${key}`);
    return found;
  };
  return {
    version: versionName(reply.version),
    transactionTimeoutMs: number('transactionTimeOut'),
    checkIntervalMs: number('transactionCheckInterval'),
    checkMax: number('transactionCheckMax'),
    // A batch that just misses one turn of the timer leaves at the next. 4.9 has no batches.
    endLagMs: 2 * Number(value('transactionOpBatchInterval') ?? 0),
    retentionMs: number('fileReservedTime') * 3_600_000,
    rejectsTransactions: value('rejectTransactionMessage') === 'true',
    rocksDbTransactions:
      value('transRocksDBEnable') === 'true' && value('transWriteOriginTransHalfEnable') === 'false',
    flushDiskType: value('flushDiskType') === 'SYNC_FLUSH' ? 'SYNC_FLUSH' : 'ASYNC_FLUSH',
    maxMessageBytes: number('maxMessageSize'),
    replication: replicationOf(value),
    delayLevels: /^messageDelayLevel=([\w ]+)/m.exec(text)?.[1],
  };
}

/** Versions are numbered in order: ten patches to a minor, each with a snapshot before it. 413 is 5.0.0. */
function versionName(ordinal: number): string {
  return ordinal >= 213 ? [...String(500 + Math.ceil((ordinal - 413) / 2))].join('.') : 'unknown';
}

/** A 5.x broker walks its whole timer wheel for each answer, which takes 10 to 200 ms of its CPU. */
export async function readRuntime(masters: Masters, broker: string, slave?: string): Promise<Table> {
  const code = REQUEST.runtimeInfo;
  const reply = await (slave ? masters.askSlave(broker, slave, code) : masters.askShared(broker, code));
  return jsonBody<{ table?: Table }>(reply).table ?? {};
}

const LOG_SETTINGS =
  /^(brokerRole|flushDiskType|enableControllerMode|enableDLegerCommitLog|allAckInSyncStateSet)=(\w+)/gm;

export function logSource(masters: Masters, nameServers: NameServers, broker: string): LogSource {
  const config = async (): Promise<Table> => {
    const text = (await masters.askShared(broker, REQUEST.brokerConfig)).body.toString();
    return Object.fromEntries([...text.matchAll(LOG_SETTINGS)].map(([, key, value]) => [key, value]));
  };
  return {
    broker,
    config: async () => (await unlessDenied(config())) ?? {},
    runtime: async () => (await unlessDenied(readRuntime(masters, broker))) ?? {},
    replicas: async () => jsonBody<ReplicaStatus>(await masters.askShared(broker, REQUEST.replicaStatus)),
    // Brokers outlive their name servers, so the last known master is still worth a try.
    relocate: () => nameServers.brokers().catch(() => {}),
  };
}
