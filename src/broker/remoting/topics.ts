import { groupBy } from '../../util/collections.js';
import type { TopicConfig, Topics } from '../topics.js';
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

export class RemotingTopics implements Topics {
  constructor(
    private readonly nameServers: NameServers,
    private readonly masters: Masters,
  ) {}

  list(): Promise<readonly string[]> {
    return this.nameServers.topics();
  }

  async config(broker: string, topic: string): Promise<TopicConfig | undefined> {
    const found = await this.storedTopic(broker, topic);
    return found && configOf(found);
  }

  async configs(broker: string): Promise<ReadonlyMap<string, TopicConfig>> {
    const all = Object.entries(await this.storedTopics(broker));
    return new Map(all.map(([topic, stored]) => [topic, configOf(stored)]));
  }

  async put(broker: string, topic: string, config: TopicConfig): Promise<void> {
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
      attributes:
        config.type === (stored && configOf(stored).type)
          ? undefined
          : config.type && `+message.type=${config.type}`,
    });
  }

  async route(topic: string, listedBy = 'every'): Promise<ReadonlyMap<string, number>> {
    const routes = await this.nameServers.routes(topic);
    const listings = [...groupBy(routes.flat(), ({ brokerName }) => brokerName)];
    return new Map(
      listings
        .filter(([, same]) => listedBy === 'any' || same.length === routes.length)
        .map(([broker, same]) => [broker, Math.min(...same.map(({ writeQueueNums }) => writeQueueNums))]),
    );
  }

  async delete(topic: string): Promise<void> {
    const brokers = await this.nameServers.brokers([topic]);
    await Promise.all(brokers.map(({ name }) => this.masters.ask(name, REQUEST.deleteTopic, { topic })));
    for (const clusterName of new Set(brokers.map(({ cluster }) => cluster))) {
      await this.nameServers.ask(REQUEST.deleteRoute, { topic, clusterName });
    }
  }

  async requirePublish(broker: string, topic: string): Promise<void> {
    // A rollback needs the same grant as a send, and no record lies at this offset.
    const nowhere = { tranStateTableOffset: 0, commitLogOffset: Number.MAX_SAFE_INTEGER, msgId: '-' };
    const fields = { topic, producerGroup: 'rmqtx', commitOrRollback: 12, ...nowhere };
    await this.masters.ask(broker, REQUEST.end, fields, { accept: [REPLY.systemError] });
  }

  /** 4.9 can only list all its topics. */
  private async storedTopic(broker: string, topic: string): Promise<StoredTopic | undefined> {
    const accept = [REPLY.noTopic, REPLY.unsupported];
    const reply = await this.masters.ask(broker, REQUEST.topicConfig, { topic }, { accept });
    if (reply.code === REPLY.noTopic) return undefined;
    if (reply.code === REPLY.ok) return { attributes: {}, ...jsonBody<StoredTopic>(reply) };
    const all = await this.storedTopics(broker);
    return Object.hasOwn(all, topic) ? all[topic] : undefined;
  }

  private async storedTopics(broker: string): Promise<Record<string, StoredTopic>> {
    const reply = await this.masters.askShared(broker, REQUEST.allTopicConfigs);
    return jsonBody<{ topicConfigTable?: Record<string, StoredTopic> }>(reply).topicConfigTable ?? {};
  }
}

function configOf({ attributes, readQueueNums, writeQueueNums, perm }: StoredTopic): TopicConfig {
  return {
    // Only 4.9 has no attributes.
    type: attributes && (attributes['message.type'] ?? 'NORMAL'),
    readQueues: readQueueNums,
    writeQueues: writeQueueNums,
    readable: (perm & PERMISSION.read) !== 0,
    writable: (perm & PERMISSION.write) !== 0,
  };
}
