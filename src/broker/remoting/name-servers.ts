import { asRmqtxError, quote, RmqtxError } from '../../model/errors.js';
import { isSystemTopic } from '../../model/validate.js';
import { type BrokerInfo, noBrokers } from '../brokers.js';
import type { ClusterOptions } from '../options.js';
import { nearestName, topicNotFound } from '../topics.js';
import { PERMISSION, REPLY, REQUEST } from './codes.js';
import { Connection, type ConnectionOptions } from './connection.js';
import { type Frame, jsonBody } from './frame.js';
import { refusal } from './refusal.js';
import type { Fields } from './request.js';

export interface QueueData {
  readonly brokerName: string;
  readonly readQueueNums: number;
  readonly writeQueueNums: number;
  readonly perm: number;
}

interface BrokerData {
  readonly cluster: string;
  readonly brokerName: string;
  readonly brokerAddrs?: Readonly<Record<string, string>>;
  readonly enableActingMaster?: boolean;
}

interface Route {
  readonly brokerDatas?: BrokerData[];
  readonly queueDatas?: QueueData[];
  readonly topicQueueMappingByBroker?: object;
}

type Options = ConnectionOptions & Pick<ClusterOptions, 'cluster'>;

const PROXY_TOPIC = 'DefaultHeartBeatSyncerTopic';

/** How long the others get once one name server has answered. */
const GRACE_MS = 500;

/**
 * Asks all name servers at once and merges their answers. They don't talk to each other, so one that has
 * just restarted knows only some brokers, and trusting it alone would hide queues from a scan.
 */
export class NameServers {
  private readonly addresses: readonly string[];
  private readonly connections = new Map<string, Connection>();
  /** Not waited for until they answer again. */
  private readonly lagging = new Set<string>();
  private readonly masters = new Map<string, string>();
  /** The clusters that each topic has been routed to. A route forgets a broker that dies, and this doesn't. */
  private readonly clustersOf = new Map<string, Set<string>>();
  private hasSeenOwnCluster = false;
  private closed = false;

  constructor(
    addresses: readonly string[],
    private readonly options: Options,
  ) {
    this.addresses = [...new Set(addresses)];
  }

  /** The master's address as last looked up. */
  knownMaster(broker: string): string | undefined {
    return this.masters.get(broker);
  }

  /** See `Brokers.list`. */
  async brokers(topics: readonly string[] = []): Promise<BrokerInfo[]> {
    const brokers = this.ofOwnCluster(await this.allBrokers());
    const isShared = brokers.some(({ cluster }) => cluster !== brokers[0]?.cluster);
    if (isShared) await Promise.all(topics.map((topic) => this.routes(topic)));
    const homes = topics.map((topic) => this.clustersOf.get(topic));
    if (homes.length === 0 || homes.includes(undefined)) return brokers;
    return brokers.filter(({ cluster }) => homes.some((home) => home?.has(cluster)));
  }

  /** Users' topics, of every cluster. */
  async topics(): Promise<string[]> {
    const [replies, brokers] = await Promise.all([this.ask(REQUEST.allTopics), this.allBrokers()]);
    const all = new Set(
      replies.flatMap((reply) => jsonBody<{ topicList?: string[] }>(reply).topicList ?? []),
    );
    const builtIn = [
      PROXY_TOPIC,
      ...brokers.flatMap(({ name, cluster }) => [name, cluster, `${cluster}_REPLY_TOPIC`]),
    ];
    return [...all].filter((topic) => !isSystemTopic(topic) && !builtIn.includes(topic)).sort();
  }

  /** One list from each name server that answers; empty where it doesn't know the topic. */
  async routes(topic: string): Promise<QueueData[][]> {
    const replies = await this.ask(REQUEST.route, { topic });
    const routes = replies.map((reply) => (reply.code === REPLY.ok ? jsonBody<Route>(reply) : {}));
    if (routes.some((route) => Object.keys(route.topicQueueMappingByBroker ?? {}).length > 0)) {
      throw new RmqtxError(
        'UNSUPPORTED',
        `topic ${topic} is a static topic, whose queues move between brokers`,
        {
          hint: 'use an ordinary topic',
        },
      );
    }
    this.learn(routes.flatMap(trustedBrokers));
    const own = routes.flatMap(({ brokerDatas = [] }) => brokerDatas).filter((each) => this.isOwn(each));
    for (const { cluster } of own)
      this.clustersOf.set(topic, new Set(this.clustersOf.get(topic)).add(cluster));
    const isOwn = ({ brokerName }: QueueData): boolean =>
      this.options.cluster === undefined || own.some((each) => each.brokerName === brokerName);
    return routes.map(({ queueDatas = [] }) => queueDatas.filter(isOwn));
  }

  /** Every broker that some name server lists for the topic, in order of name. */
  async route(topic: string): Promise<QueueData[]> {
    const all = (await this.routes(topic)).flat().sort((a, b) => a.readQueueNums - b.readQueueNums);
    if (all.length > 0) return byName(all);
    // A name server forgets a dead broker's topics, and then answers as if they never existed.
    if ((await this.brokers([topic])).length === 0) throw noBrokers();
    const { cluster } = this.options;
    const place = `${cluster === undefined ? 'the cluster' : `cluster ${cluster}`} at ${this.addresses.join(';')}`;
    throw topicNotFound(topic, place, await nearestName(topic, await this.topics().catch(() => [])));
  }

  /** The replies of those that answer soon after the first. Throws if none does. */
  async ask(code: number, fields: Fields = {}): Promise<Frame[]> {
    const replies: Frame[] = [];
    const waiting = new Set(this.addresses);
    const awaited: Promise<void>[] = [];
    const asked = this.addresses.map((address) => {
      const answer = this.askOne(address, code, fields).then((reply) => {
        replies.push(reply);
        waiting.delete(address);
        this.lagging.delete(address);
      });
      if (!this.lagging.has(address)) awaited.push(answer);
      return answer;
    });
    await Promise.any(asked).catch(({ errors }: AggregateError) => {
      throw combined(errors.map(asRmqtxError));
    });
    await new Promise((resolve) => {
      const timer = setTimeout(resolve, GRACE_MS);
      void Promise.allSettled(awaited).then(() => resolve(clearTimeout(timer)));
    });
    for (const address of waiting) {
      if (this.connections.get(address)?.alive) this.lagging.add(address);
    }
    return [...replies];
  }

  close(): void {
    this.closed = true;
    for (const connection of this.connections.values()) connection.close();
  }

  private async allBrokers(): Promise<BrokerInfo[]> {
    const replies = await this.ask(REQUEST.clusterInfo);
    const tables = replies.map((reply) => jsonBody<{ brokerAddrTable?: Record<string, BrokerData> }>(reply));
    return this.learn(tables.flatMap((table) => Object.values(table.brokerAddrTable ?? {})));
  }

  private isOwn({ cluster }: { cluster: string }): boolean {
    const isOwn = (this.options.cluster ?? cluster) === cluster;
    this.hasSeenOwnCluster ||= isOwn;
    return isOwn;
  }

  /** A cluster that was listed earlier is down. One that never was is more likely mistyped. */
  private ofOwnCluster(brokers: BrokerInfo[]): BrokerInfo[] {
    const own = brokers.filter((each) => this.isOwn(each));
    if (this.hasSeenOwnCluster || brokers.length === 0) return own;
    const listed = [...new Set(brokers.map(({ cluster }) => cluster))].join(', ');
    throw new RmqtxError(
      'USAGE',
      `the name servers list no cluster ${quote(this.options.cluster ?? '')}, only ${listed}`,
      {
        hint: 'check --cluster, and that its brokers are up',
      },
    );
  }

  private async askOne(address: string, code: number, fields: Fields): Promise<Frame> {
    let connection = this.connections.get(address);
    if (!connection?.alive) {
      const hint = 'check --namesrv, or start a local cluster: rmqtx dev up';
      connection = new Connection({ address, label: `name server ${address}`, hint }, this.options);
      this.connections.set(address, connection);
      if (this.closed) connection.close();
    }
    const reply = await connection.request(code, fields);
    if (reply.code === REPLY.ok || reply.code === REPLY.noTopic) return reply;
    throw refusal(connection.target, { code, fields }, reply);
  }

  private learn(brokers: BrokerData[]): BrokerInfo[] {
    const masterOf = (broker: BrokerData): string | undefined => broker.brokerAddrs?.[0];
    const merged = byName([...brokers, ...brokers.filter(masterOf)]);
    return merged.map((broker) => {
      const address = masterOf(broker);
      if (address === undefined) this.masters.delete(broker.brokerName);
      else this.masters.set(broker.brokerName, address);
      const slaves = Object.values(broker.brokerAddrs ?? {}).filter((each) => each !== address);
      return { name: broker.brokerName, cluster: broker.cluster, address, slaves };
    });
  }
}

/**
 * Where a slave may act for a dead master, a route gives it the master's id and closes its queues to senders.
 * A scan of it would call lost what it never copied. The list of brokers has the true ids, and is asked instead.
 */
function trustedBrokers({ brokerDatas = [], queueDatas = [] }: Route): BrokerData[] {
  const isWritable = (name: string): boolean =>
    queueDatas.some(({ brokerName, perm }) => brokerName === name && perm & PERMISSION.write);
  return brokerDatas.filter(
    ({ brokerName, enableActingMaster }) => !enableActingMaster || isWritable(brokerName),
  );
}

/** The last entry for each broker, in order of name. */
function byName<T extends { readonly brokerName: string }>(entries: readonly T[]): T[] {
  const last = new Map(entries.map((entry) => [entry.brokerName, entry]));
  return [...last.values()].sort((a, b) => (a.brokerName < b.brokerName ? -1 : 1));
}

/** One error for several servers that all failed. A refusal says more than silence, so it leads. */
export function combined(errors: readonly RmqtxError[]): RmqtxError {
  const lead = errors.find((error) => error.code !== 'BROKER_UNREACHABLE') ?? (errors[0] as RmqtxError);
  const messages = new Set([lead, ...errors].map((error) => error.message));
  return new RmqtxError(lead.code, [...messages].join('; '), { hint: lead.hint, cause: lead });
}
