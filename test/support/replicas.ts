import type { LocalCluster, LocalClusterOptions } from '../../src/dev/index.js';
import { ask, rolesOf } from '../../src/dev/probe.js';
import { until } from './cli.js';

const TOPIC_CONFIG = 351;
const ELECT_MASTER = 1002;

/** The replicas of broker-a as they stand, once it has a master and this many slaves that copy it. */
export function roles(cluster: LocalCluster, slaves = 0) {
  const replicas = cluster.brokers.filter(({ brokerName }) => brokerName === 'broker-a');
  const at = (address) => replicas.find((each) => each.address === address);
  return until(async () => {
    const found = await rolesOf(cluster, replicas.length === 3 ? { replicas: 'dledger' } : {});
    const master = at(found.master);
    return (
      master.pid !== undefined && found.slaves.length >= slaves && { master, slaves: found.slaves.map(at) }
    );
  });
}

/** Resolves once another replica than this one is listed as the master. */
export function successorOf(cluster: LocalCluster, old) {
  return until(async () => {
    const { master } = await roles(cluster);
    return master !== old && master;
  });
}

/** A planned switch under a controller. Resolves with the new master. */
export async function switchMaster(cluster: LocalCluster) {
  const { master, slaves } = await roles(cluster, 1);
  const { body } = await ask(cluster.namesrv, {}, 106);
  const [, brokerId] = new RegExp(`"?(\\d+)"?:"${slaves[0].address}"`).exec(body.toString());
  const { code, remark } = await ask(cluster.controller, {}, ELECT_MASTER, {
    clusterName: 'DefaultCluster',
    brokerName: 'broker-a',
    brokerId,
    designateElect: true,
    invokeTime: Date.now(),
  });
  if (code !== 0) throw new Error(`the controller refused to switch: ${remark}`);
  return successorOf(cluster, master);
}

/** Resolves once every running replica has the topic: under 10 s with a controller, a minute in a plain pair. */
export async function topicCopied(cluster: LocalCluster, topic: string) {
  for (const { brokerName, address, pid } of cluster.brokers) {
    if (brokerName !== 'broker-a' || pid === undefined) continue;
    await until(async () => (await ask(address, {}, TOPIC_CONFIG, { topic })).code === 0);
  }
}

/** Options for a cluster whose brokers all start with these transactional topics, which saves that wait. */
export function withTopics(topics: string[], queues = 4): Pick<LocalClusterOptions, 'files'> {
  const counts = { readQueueNums: queues, writeQueueNums: queues };
  const config = (topicName) => ({
    topicName,
    ...counts,
    perm: 6,
    attributes: { 'message.type': 'TRANSACTION' },
  });
  const text = JSON.stringify({
    topicConfigTable: Object.fromEntries(topics.map((name) => [name, config(name)])),
  });
  const stores = ['broker-a', 'broker-a-1', 'broker-a-2', 'broker-b', 'broker-c'];
  return { files: Object.fromEntries(stores.map((store) => [`stores/${store}/config/topics.json`, text])) };
}
