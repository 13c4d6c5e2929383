import type { Queue } from '../../model/queue.js';
import { isSystemTopic } from '../../model/validate.js';
import type { Admin, BrokerInfo, BrokerSettings, ProducerConnection, TopicConfig } from '../admin.js';
import type { HalfRecord } from '../reader.js';
import { ping, readRuntime, readSettings } from './broker-state.js';
import { PERMISSION, REPLY, REQUEST } from './codes.js';
import { jsonBody } from './frame.js';
import type { Masters } from './masters.js';
import type { NameServers } from './name-servers.js';

interface StoredTopic {
  readonly readQueueNums: number;
  readonly writeQueueNums: number;
  readonly perm: number;
  readonly topicFilterType?: string;
  readonly topicSysFlag?: number;
  readonly order?: boolean;
  readonly attributes?: Readonly<Record<string, string>>;
}

const PROXY_TOPIC = 'DefaultHeartBeatSyncerTopic';

export class RemotingAdmin implements Admin {
  private readonly nameServers: NameServers;
  private readonly masters: Masters;

  constructor(nameServers: NameServers, masters: Masters) {
    this.nameServers = nameServers;
    this.masters = masters;
  }

  brokers(): Promise<readonly BrokerInfo[]> {
    return this.nameServers.brokers();
  }

  async topics(): Promise<readonly string[]> {
    const [replies, brokers] = await Promise.all([this.nameServers.ask(REQUEST.allTopics), this.brokers()]);
    const all = new Set(
      replies.flatMap((reply) => jsonBody<{ topicList?: string[] }>(reply).topicList ?? []),
    );
    const builtIn = [
      PROXY_TOPIC,
      ...brokers.flatMap(({ name, cluster }) => [name, cluster, `${cluster}_REPLY_TOPIC`]),
    ];
    return [...all].filter((topic) => !isSystemTopic(topic) && !builtIn.includes(topic)).sort();
  }

  async topicConfig(broker: string, topic: string): Promise<TopicConfig | undefined> {
    const found = await this.storedTopic(broker, topic);
    if (found === undefined) return undefined;
    return {
      type: found.attributes?.['message.type'],
      readQueues: found.readQueueNums,
      writeQueues: found.writeQueueNums,
      readable: (found.perm & PERMISSION.read) !== 0,
      writable: (found.perm & PERMISSION.write) !== 0,
    };
  }

  async putTopic(broker: string, topic: string, config: TopicConfig): Promise<void> {
    // The request overwrites settings that TopicConfig doesn't have, so they are sent back as they are.
    const stored = await this.storedTopic(broker, topic);
    await this.masters.ask(broker, REQUEST.putTopic, {
      topic,
      defaultTopic: 'TBW102',
      readQueueNums: config.readQueues,
      writeQueueNums: config.writeQueues,
      perm: (config.readable ? PERMISSION.read : 0) | (config.writable ? PERMISSION.write : 0),
      topicFilterType: stored?.topicFilterType ?? 'SINGLE_TAG',
      topicSysFlag: stored?.topicSysFlag ?? 0,
      order: stored?.order ?? false,
      attributes: config.type && `+message.type=${config.type}`,
    });
  }

  async route(topic: string): Promise<ReadonlyMap<string, number>> {
    const routes = await this.nameServers.routes(topic);
    const agreed = new Map<string, number>();
    for (const { brokerName } of routes[0] ?? []) {
      const counts = routes.map(
        (route) => route.find((each) => each.brokerName === brokerName)?.writeQueueNums ?? -1,
      );
      if (!counts.includes(-1)) agreed.set(brokerName, Math.min(...counts));
    }
    return agreed;
  }

  async deleteTopic(topic: string): Promise<void> {
    const brokers = await this.brokers();
    await Promise.all(brokers.map(({ name }) => this.masters.ask(name, REQUEST.deleteTopic, { topic })));
    await this.nameServers.ask(REQUEST.deleteRoute, { topic });
  }

  ping(broker: string): Promise<void> {
    return ping(this.masters, broker);
  }

  settings(broker: string): Promise<BrokerSettings> {
    return readSettings(this.masters, broker);
  }

  /** Its start time plus its uptime, which it gives in whole seconds. */
  async brokerNowMs(broker: string): Promise<number | undefined> {
    const { bootTimestamp, runtime } = await readRuntime(this.masters, broker);
    const parts =
      runtime
        ?.replace(/(?<=\d),(?=\d)/g, '')
        .match(/\d+/g)
        ?.map(Number) ?? [];
    const [days = 0, hours = 0, minutes = 0, seconds = Number.NaN] = parts;
    const nowMs = Number(bootTimestamp) + (((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 1000 + 500;
    return Number.isNaN(nowMs) ? undefined : nowMs;
  }

  async producers(broker: string, producerGroup: string): Promise<readonly ProducerConnection[]> {
    // A group with no member is reported as a general error.
    const acceptRemark = 'the producer group[';
    const reply = await this.masters.ask(broker, REQUEST.producers, { producerGroup }, { acceptRemark });
    if (reply.code !== REPLY.ok) return [];
    type Member = { clientId: string; clientAddr: string; language: string };
    const { connectionSet = [] } = jsonBody<{ connectionSet?: Member[] }>(reply);
    return connectionSet.map(({ clientId, clientAddr, language }) => ({
      clientId,
      address: clientAddr,
      language,
    }));
  }

  async requirePublish(broker: string, topic: string): Promise<void> {
    // A rollback needs the same grant as a send, and no record lies at this offset.
    const nowhere = { tranStateTableOffset: 0, commitLogOffset: Number.MAX_SAFE_INTEGER, msgId: '-' };
    const fields = { topic, producerGroup: 'rmqtx', commitOrRollback: 12, ...nowhere };
    await this.masters.ask(broker, REQUEST.end, fields, { accept: [REPLY.systemError] });
  }

  async resumeHalf({ broker, half }: HalfRecord): Promise<void> {
    // An offset id is a store host, which the broker ignores, and then the commit-log offset.
    const msgId = half.commitLogOffset.toString(16).toUpperCase().padStart(32, '0');
    await this.masters.ask(broker, REQUEST.resumeHalf, { msgId, topic: half.topic });
  }

  async ensureGroup(broker: string, group: string): Promise<void> {
    if (await this.hasGroup(broker, group)) return;
    await this.masters.ask(
      broker,
      REQUEST.putGroup,
      { group },
      { body: JSON.stringify({ groupName: group }) },
    );
  }

  async deleteGroup(broker: string, groupName: string): Promise<void> {
    await this.masters.ask(broker, REQUEST.deleteGroup, { groupName, cleanOffset: true });
  }

  async commitGroupOffset(consumerGroup: string, queue: Queue, commitOffset: number): Promise<void> {
    const { broker, topic, queueId } = queue;
    await this.masters.ask(broker, REQUEST.commitGroupOffset, {
      consumerGroup,
      topic,
      queueId,
      commitOffset,
    });
  }

  /** On 5.x the result always has a type. 4.9 has none, and can only list all its topics. */
  private async storedTopic(broker: string, topic: string): Promise<StoredTopic | undefined> {
    const accept = [REPLY.noTopic, REPLY.unsupported];
    const reply = await this.masters.ask(broker, REQUEST.topicConfig, { topic }, { accept });
    if (reply.code === REPLY.noTopic) return undefined;
    if (reply.code === REPLY.ok) {
      const stored = jsonBody<StoredTopic>(reply);
      return { ...stored, attributes: { 'message.type': 'NORMAL', ...stored.attributes } };
    }
    const all = await this.masters.ask(broker, REQUEST.allTopicConfigs);
    const { topicConfigTable = {} } = jsonBody<{ topicConfigTable?: Record<string, StoredTopic> }>(all);
    return Object.hasOwn(topicConfigTable, topic) ? topicConfigTable[topic] : undefined;
  }

  private async hasGroup(broker: string, group: string): Promise<boolean> {
    const answers = { accept: [REPLY.noGroup, REPLY.unsupported], acceptRemark: 'No group in this broker' };
    const { code } = await this.masters.ask(broker, REQUEST.groupConfig, { group }, answers);
    if (code !== REPLY.unsupported) return code === REPLY.ok;
    const all = await this.masters.ask(broker, REQUEST.allGroups);
    return Object.hasOwn(
      jsonBody<{ subscriptionGroupTable?: object }>(all).subscriptionGroupTable ?? {},
      group,
    );
  }
}
