import { type Cluster, needDirect } from '../../../src/broker/cluster.js';
import type { Message } from '../../../src/broker/message.js';
import { openCluster } from '../../../src/broker/open.js';
import type { ClusterOptions } from '../../../src/broker/options.js';
import type { Check, Producer } from '../../../src/broker/producer.js';
import { until } from '../../support/cli.js';
import { type Scope, uniqueTopic } from '../../support/cluster.js';

export const BROKER = 'broker-a';

export async function open(scope: Scope, options: ClusterOptions): Promise<Cluster> {
  const cluster = await openCluster(options);
  scope.onTestFinished(() => cluster.close());
  return cluster;
}

/** A new topic with one queue, so that messages are read in the order they became visible. */
export async function newTopic(cluster: Cluster, type = 'TRANSACTION', topic = uniqueTopic()) {
  const direct = needDirect(cluster, 'this test');
  const { reader } = direct;
  await direct.topics.put(BROKER, topic, {
    type,
    readQueues: 1,
    writeQueues: 1,
    readable: true,
    writable: true,
  });
  await until(async () => (await direct.topics.route(topic)).has(BROKER));
  const read = async (): Promise<Message[]> => {
    const messages: Message[] = [];
    for (;;) {
      const page = await reader.pull({ topic, broker: BROKER, queueId: 0 }, messages.length, 32);
      if (page.messages.length === 0) return messages;
      messages.push(...page.messages);
    }
  };
  /** Everything on the topic, once it holds that many messages. */
  const visible = (count: number) =>
    until(async () => {
      const messages = await read();
      return messages.length >= count ? messages : undefined;
    });
  const keys = async (count: number) => (await visible(count)).map((message) => message.keys);
  const noHalfLeft = () =>
    until(async () => {
      for await (const _ of reader.pendingHalves(BROKER, topic)) return false;
      return true;
    });
  return { topic, visible, keys, noHalfLeft };
}

/** A feed that keeps its checks for the test to answer. */
export function collectChecks(producer: Producer) {
  const checks: Check[] = [];
  const feed = producer.openChecks((check) => checks.push(check));
  return {
    checks,
    feed,
    register: (...topics: string[]) => feed.register(topics.map((topic) => ({ topic, group: topic }))),
    checkFor: (messageId: string) =>
      until(() => checks.findLast(({ half, handle }) => half.messageId === messageId && handle.alive), {
        intervalMs: 20,
      }),
  };
}
