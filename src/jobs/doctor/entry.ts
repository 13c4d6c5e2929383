import type { Cluster, Direct } from '../../broker/cluster.js';
import type { ClusterOptions } from '../../broker/options.js';
import { brokerNames } from '../../inspect/broker-names.js';
import { hasCode } from '../../model/errors.js';
import { type Diagnosis, examine, failure, ok, warn } from './diagnosis.js';

export type OpenCluster = (options: ClusterOptions) => Promise<Cluster>;

/** Only looked up, to hear a proxy answer when no topic is named. */
const ANY_TOPIC = 'rmqtx-doctor';

/** Each is asked alone: together, one that answers would hide one that doesn't. */
export async function checkNameServers(
  openCluster: OpenCluster,
  options: ClusterOptions,
  addresses: readonly string[],
): Promise<Diagnosis[]> {
  const answers = await Promise.allSettled(
    addresses.map(async (address) => {
      const cluster = await openCluster({ ...options, namesrv: [address], endpoints: undefined });
      return brokerNames(cluster.direct as Direct).finally(() => cluster.close());
    }),
  );
  const all = new Set(answers.flatMap((answer) => (answer.status === 'fulfilled' ? answer.value : [])));
  return answers.map((answer, index) => {
    const address = addresses[index] as string;
    if (answer.status === 'rejected') {
      const failed = failure('namesrv', answer.reason);
      return failed.detail.includes(address) ? failed : { ...failed, detail: `${address}: ${failed.detail}` };
    }
    const lacking = [...all].filter((name) => !answer.value.includes(name));
    if (lacking.length === 0) return ok('namesrv', `${address} lists ${answer.value.join(', ')}`);
    const hint = "check that each broker's namesrvAddr names every name server";
    return warn(
      'namesrv',
      `${address} does not list ${lacking.join(', ')}, which another name server does`,
      hint,
    );
  });
}

export async function checkProxy(
  { producer }: Cluster,
  endpoints: string,
  topics: readonly string[],
): Promise<Diagnosis[]> {
  const route = async (topic: string): Promise<Diagnosis> => {
    await producer.requireTransactional?.(topic);
    return ok('proxy', `${endpoints} speaks gRPC, and routes ${topic} for transactions`);
  };
  if (topics.length > 0) {
    const routes = await Promise.all(topics.map((topic) => examine('proxy', () => route(topic))));
    // A proxy that is down fails the same way for every topic.
    return [...new Map(routes.flat().map((each) => [each.detail, each])).values()];
  }
  const greet = async (): Promise<Diagnosis> => {
    await greetProxy(producer);
    return ok('proxy', `${endpoints} speaks gRPC`);
  };
  return examine('proxy', greet, 'name a topic to test the credentials');
}

async function greetProxy(producer: Cluster['producer']): Promise<void> {
  await producer.queues(ANY_TOPIC).catch((error: unknown) => {
    if (!hasCode(error, 'TOPIC_NOT_FOUND')) throw error;
  });
}

/** Throws unless a name server, every master and the proxy answer. It needs no grant, and changes nothing. */
export async function testConnection({ direct, transport, producer }: Cluster): Promise<void> {
  if (direct !== undefined)
    await Promise.all((await brokerNames(direct)).map((name) => direct.brokers.ping(name)));
  if (transport !== 'grpc') return;
  await greetProxy(producer).catch((error: unknown) => {
    // A proxy looks for a grant only once it trusts the secret.
    if (!hasCode(error, 'PERMISSION_DENIED') || !error.message.includes('has no permission')) throw error;
  });
}
