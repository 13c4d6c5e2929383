import { deflateSync } from 'node:zlib';
import { hasCode } from '../../model/errors.js';
import type { Queue } from '../../model/queue.js';
import { isSystemTopic } from '../../model/validate.js';
import type { Groups, HandBack, Online, Turn } from '../groups.js';
import { handBackProperties, popRetryTopicsOf, retryTopicOf } from '../retries.js';
import { REPLY, REQUEST } from './codes.js';
import { type Frame, jsonBody } from './frame.js';
import type { Masters } from './masters.js';
import { refusal } from './refusal.js';
import type { Fields } from './request.js';
import { clientIdsOf, takeTurn } from './turn.js';

interface Connections {
  readonly connectionSet?: readonly { clientId: string; clientAddr: string; language: string }[];
  readonly subscriptionTable?: Readonly<Record<string, { subString?: string }>>;
  readonly consumeType?: string;
}

const OFFLINE: Online = { clients: [], subscriptions: [], pops: false, pullsRetries: false };
const STORED: readonly number[] = [REPLY.ok, REPLY.flushTimeout, REPLY.slaveUnavailable, REPLY.slaveTimeout];
const COMPRESS_FROM_BYTES = 4096;
const ZLIB = 0x301;

export class RemotingGroups implements Groups {
  constructor(private readonly masters: Masters) {}

  async ensure(broker: string, group: string): Promise<void> {
    if (await this.hasGroup(broker, group)) return;
    await this.masters.ask(
      broker,
      REQUEST.putGroup,
      { group },
      { body: JSON.stringify({ groupName: group }) },
    );
  }

  async delete(broker: string, groupName: string): Promise<void> {
    await this.masters.ask(broker, REQUEST.deleteGroup, { groupName, cleanOffset: true });
  }

  async commitOffset(consumerGroup: string, queue: Queue, commitOffset: number): Promise<void> {
    const { broker, topic, queueId } = queue;
    await this.masters.ask(broker, REQUEST.commitGroupOffset, {
      consumerGroup,
      topic,
      queueId,
      commitOffset,
    });
  }

  /** The reply has objects for keys, which no JSON parser reads. */
  async topics(broker: string, consumerGroup: string): Promise<readonly string[]> {
    const { body } = await this.masters.ask(broker, REQUEST.consumeStats, { consumerGroup });
    const named = [...body.toString().matchAll(/\\?"topic\\?":\\?"([^"\\]+)/g)].map(
      ([, topic]) => topic as string,
    );
    return [...new Set(named)].filter((topic) => !isSystemTopic(topic));
  }

  async online(broker: string, consumerGroup: string): Promise<Online> {
    let reply: Frame;
    try {
      reply = await this.masters.ask(
        broker,
        REQUEST.consumers,
        { consumerGroup },
        { accept: [REPLY.notOnline] },
      );
    } catch (error) {
      if (!hasCode(error, 'PERMISSION_DENIED')) throw error;
      const ids = await clientIdsOf(this.masters, broker, consumerGroup);
      return { ...OFFLINE, clients: ids.map((clientId) => ({ clientId })) };
    }
    if (reply.code !== REPLY.ok) return OFFLINE;
    const { connectionSet = [], subscriptionTable = {}, consumeType } = jsonBody<Connections>(reply);
    if (connectionSet.length === 0) return OFFLINE;
    const pullsRetries = Object.hasOwn(subscriptionTable, retryTopicOf(consumerGroup));
    return {
      clients: connectionSet.map(({ clientId, clientAddr, language }) => ({
        clientId,
        address: clientAddr,
        language,
      })),
      subscriptions: Object.entries(subscriptionTable)
        .filter(([topic]) => !isSystemTopic(topic))
        .map(([topic, { subString }]) => ({ topic, filter: subString || '*' })),
      // A proxy registers its gRPC clients as pull consumers that have no retry topic.
      pops: consumeType === 'CONSUME_POP' || !pullsRetries,
      pullsRetries,
    };
  }

  async hidesUnacknowledged(broker: string): Promise<boolean> {
    try {
      const { body } = await this.masters.ask(broker, REQUEST.brokerConfig);
      return /^popConsumerKVServiceEnable=true/m.test(body.toString());
    } catch (error) {
      if (hasCode(error, 'PERMISSION_DENIED')) return false;
      throw error;
    }
  }

  async handBack(broker: string, group: string, messages: readonly HandBack[]): Promise<void> {
    // A second connection would be outside the caller's turn, so nothing is sent again.
    const connection = this.masters.connection(broker);
    // A broker takes all that follows %RETRY% for a group's name, and wants that group to exist during the send.
    const borrowed = new Set<string>();
    try {
      for (const handBack of messages) {
        const { fields, body } = sendRequestOf(group, handBack);
        let reply = await connection.request(REQUEST.send, fields, body);
        if (handBack.to === 'pop') borrowed.add(`${group}_${handBack.topic}`);
        if (reply.code === REPLY.noGroup) {
          await this.ensure(broker, handBack.to === 'pop' ? `${group}_${handBack.topic}` : group);
          reply = await connection.request(REQUEST.send, fields, body);
        }
        if (!STORED.includes(reply.code))
          throw refusal(connection.target, { code: REQUEST.send, fields }, reply);
      }
    } finally {
      for (const name of borrowed) await this.deleteIfUnused(broker, name).catch(() => {});
    }
  }

  takeTurn(broker: string, name: string, signal?: AbortSignal): Promise<Turn> {
    return takeTurn(this.masters, broker, name, signal);
  }

  private async deleteIfUnused(broker: string, groupName: string): Promise<void> {
    const [topics, { clients }] = await Promise.all([
      this.topics(broker, groupName),
      this.online(broker, groupName),
    ]);
    if (topics.length + clients.length === 0)
      await this.masters.ask(broker, REQUEST.deleteGroup, { groupName });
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

/**
 * Fields as for any send, with j the tries used and l the most allowed. A message that has used more than that
 * goes to the dead-letter topic, which the broker creates. So no grant is needed but that of a consumer.
 */
function sendRequestOf(group: string, handBack: HandBack): { fields: Fields; body: Buffer } {
  const { message, to } = handBack;
  const topic = to === 'pop' ? popRetryTopicsOf(group, handBack.topic)[0] : retryTopicOf(group);
  const properties = Object.entries(handBackProperties(handBack)).filter(([, value]) => value);
  // Its producer may have got it under the broker's limit only by compressing it.
  const compress = message.body.length >= COMPRESS_FROM_BYTES;
  return {
    fields: {
      ...{ a: group, b: topic, c: topic, d: 1, e: 0, f: compress ? ZLIB : 0, g: message.bornMs, h: 0 },
      i: properties.map(([name, value]) => `${name}\x01${value}\x02`).join(''),
      ...(to === 'dead-letters' ? { j: 1, l: 0 } : { j: 0, l: 1 }),
    },
    body: compress ? deflateSync(message.body) : message.body,
  };
}
