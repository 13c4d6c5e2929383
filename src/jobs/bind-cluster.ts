import type { Cluster } from '../broker/cluster.js';
import { hasCode, RmqtxError } from '../model/errors.js';
import { queueName } from '../model/queue.js';
import type { ClusterAddress } from '../store/ledger/catalog.js';
import type { Ledger } from '../store/ledger/ledger.js';
import type { Context } from './context.js';

async function addressesOf({ addresses, direct, transport }: Cluster): Promise<ClusterAddress[]> {
  const proxy = transport === 'remoting' ? undefined : addresses.at(-1);
  const brokers = (await direct?.brokers.list())?.flatMap(({ address }) => address ?? []) ?? [];
  return [...new Set([...addresses, ...brokers])].map((address) => ({
    address,
    transport: address === proxy ? 'grpc' : 'remoting',
  }));
}

function isSameCluster(known: readonly ClusterAddress[], found: readonly ClusterAddress[]): boolean {
  // A proxy never names its brokers, so across transports only the hosts can be compared.
  const comparable = known.some(({ transport }) => found.some((each) => each.transport === transport));
  const identity = ({ address }: ClusterAddress): string =>
    (comparable ? address : address.replace(/:\d+$/, '')).toLowerCase().replace(/^localhost\b/, '127.0.0.1');
  return known.some((one) => found.some((other) => identity(one) === identity(other)));
}

/** Ties the ledger to the cluster. Any other would look like total loss, and be sent the commits that are owed. */
export async function bindCluster(context: Context, adopt: boolean): Promise<void> {
  const { catalog, events, db } = context.ledger;
  const found = await addressesOf(context.cluster);
  const known = await catalog.cluster();
  const same = isSameCluster(known, found);
  if (!same && !adopt && known.length > 0 && !(await events.isEmpty())) {
    const list = (addresses: readonly ClusterAddress[]): string =>
      addresses.map(({ address }) => address).join(', ');
    throw new RmqtxError(
      'WRONG_CLUSTER',
      `the ledger at ${db.location} belongs to the cluster at ${list(known)}, not ${list(found)}`,
      {
        hint: 'check --namesrv and --ledger; if the cluster really has moved, run once with --adopt-cluster',
      },
    );
  }
  if (found.some((one) => !known.some(({ address }) => address === one.address))) {
    await catalog.recordCluster(found, !same);
  }
  if (adopt) await retireMissingQueues(context);
}

/** For a topic that was deleted: a report on the whole ledger leaves it out, until it exists again. */
export function retireTopic({ catalog }: Ledger, topic: string): Promise<void> {
  return catalog.retire(catalog.queuesOf(topic));
}

async function retireMissingQueues({ cluster, ledger: { catalog } }: Context): Promise<void> {
  const reader = cluster.direct?.reader;
  if (reader === undefined) return;
  for (const topic of catalog.topics()) {
    const routed = await reader.queues(topic).catch((error: unknown) => {
      if (hasCode(error, 'TOPIC_NOT_FOUND')) return [];
      throw error;
    });
    const names = new Set(routed.map(queueName));
    await catalog.retire(catalog.queuesOf(topic).filter((queue) => !names.has(queueName(queue))));
  }
}
