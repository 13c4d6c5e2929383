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
    if (found === undefined) return undefined;
    return {
      type: found.attributes?.['message.type'],
      readQueues: found.readQueueNums,
      writeQueues: found.writeQueueNums,
      readable: (found.perm & PERMISSION.read) !== 0,
      writable: (found.perm & PERMISSION.write) !== 0,
    };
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

  async delete(topic: string): Promise<void> {
    const brokers = await this.nameServers.brokers();
    await Promise.all(brokers.map(({ name }) => this.masters.ask(name, REQUEST.deleteTopic, { topic })));
    await this.nameServers.ask(REQUEST.deleteRoute, { topic });
  }

  async requirePublish(broker: string, topic: string): Promise<void> {
    // A rollback needs the same grant as a send, and no record lies at this offset.
    const nowhere = { tranStateTableOffset: 0, commitLogOffset: Number.MAX_SAFE_INTEGER, msgId: '-' };
    const fields = { topic, producerGroup: 'rmqtx', commitOrRollback: 12, ...nowhere };
    await this.masters.ask(broker, REQUEST.end, fields, { accept: [REPLY.systemError] });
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
}
