import { type Cluster, type Direct, needDirect } from '../../broker/cluster.js';
import { nearestName, type TopicConfig, topicNotFound } from '../../broker/topics.js';
import { brokerNames } from '../../inspect/broker-names.js';
import { hasCode, RmqtxError } from '../../model/errors.js';
import { DEFAULT_QUEUES, MAX_QUEUES, TOPIC_TYPES, type TopicSpec } from '../../model/provision.js';
import { validateTopic } from '../../model/validate.js';
import { applyPlan, mastersToChange, planFor, topicOnBrokers } from '../provision/apply.js';
import { suits } from '../provision/rules.js';

export interface CreateTopicOptions extends TopicSpec {
  /** Allows an existing topic's type to change, or its queues to shrink. */
  readonly convert?: boolean;
  readonly signal?: AbortSignal;
}

export interface TopicOnBroker extends TopicConfig {
  readonly broker: string;
}

export interface CreatedTopic extends TopicOnBroker {
  readonly result: 'created' | 'updated' | 'unchanged';
}

export interface DescribedTopic extends TopicOnBroker {
  /** How many the broker still holds. */
  readonly messages: number;
}

/** Creates the topic on every master, and returns once senders can find it. Repeating it changes nothing. */
export async function createTopic(
  cluster: Cluster,
  topic: string,
  { queues, type = 'transaction', convert, signal }: CreateTopicOptions = {},
): Promise<CreatedTopic[]> {
  validateSpec(queues ?? DEFAULT_QUEUES, type);
  const direct = needDirect(cluster, 'creating a topic');
  const plan = await planFor(direct, { topics: { [topic]: { type, queues } } }, convert);
  const flags = `${queues ? ` --queues ${queues}` : ''}${type === 'transaction' ? '' : ` --type ${type}`}`;
  await applyPlan(direct, plan, { convertWith: `rmqtx topic create ${topic}${flags}`, signal });
  return Promise.all(
    (plan.topics.get(topic) ?? []).map(async ({ broker, config, action }) => ({
      broker,
      ...config,
      // 4.9 ignores the type that it was given.
      type: (await direct.topics.config(broker, topic))?.type,
      result: action === 'create' ? 'created' : action === 'update' ? 'updated' : 'unchanged',
    })),
  );
}

export async function describeTopic(cluster: Cluster, topic: string): Promise<DescribedTopic[]> {
  validateTopic(topic);
  const direct = needDirect(cluster, 'describing a topic');
  const described: DescribedTopic[] = [];
  for (const { broker, config } of await topicOnBrokers(direct, await brokerNames(direct, [topic]), topic)) {
    if (config === undefined) continue;
    const queues = Array.from({ length: config.readQueues }, (_, queueId) => ({ topic, broker, queueId }));
    const ranges = await Promise.all(queues.map((queue) => direct.reader.range(queue)));
    described.push({ broker, ...config, messages: ranges.reduce((sum, { min, max }) => sum + max - min, 0) });
  }
  if (described.length === 0) throw await onNoBroker(direct, topic);
  return described;
}

/** Deletes the topic with its messages, and returns the brokers that had it. A missing topic is no error. */
export async function deleteTopic(cluster: Cluster, topic: string): Promise<string[]> {
  validateTopic(topic);
  const direct = needDirect(cluster, 'deleting a topic');
  const found = await topicOnBrokers(direct, await mastersToChange(direct, [topic]), topic);
  await direct.topics.delete(topic);
  return found.filter(({ config }) => config !== undefined).map(({ broker }) => broker);
}

/** Refuses a topic that is known to be missing or of another type. It passes where brokers won't tell. */
export async function requireTransactional({ direct, producer }: Cluster, topic: string): Promise<void> {
  if (direct === undefined) return producer.requireTransactional?.(topic);
  const present = await Promise.all(
    (await direct.brokers.list([topic])).map(async ({ name, address }) => {
      if (address === undefined) return undefined;
      try {
        const config = await direct.topics.config(name, topic);
        if (config?.type === undefined || suits(config.type, 'TRANSACTION')) return config !== undefined;
        throw new RmqtxError(
          'TOPIC_MISMATCH',
          `topic ${topic} on ${name} has type ${config.type}; transactional sends need TRANSACTION`,
          { hint: `use another topic, or convert it: rmqtx topic create ${topic} --convert` },
        );
      } catch (error) {
        if (hasCode(error, 'PERMISSION_DENIED', 'BROKER_UNREACHABLE', 'BROKER_ERROR')) return undefined;
        throw error;
      }
    }),
  );
  if (present.length === 0 || present.some((each) => each !== false)) return;
  const { code, message, hint } = await onNoBroker(direct, topic);
  const create = `rmqtx topic create ${topic}`;
  throw new RmqtxError(code, message, {
    hint: hint?.includes(create) ? hint : `${hint}; or create it: ${create}`,
  });
}

async function onNoBroker({ topics }: Direct, topic: string): Promise<RmqtxError> {
  return topicNotFound(topic, 'any broker', await nearestName(topic, await topics.list()));
}

function validateSpec(queues: number, type: (typeof TOPIC_TYPES)[number]): void {
  if (Number.isInteger(queues) && queues >= 1 && queues <= MAX_QUEUES && TOPIC_TYPES.includes(type)) return;
  throw new RmqtxError('BAD_INPUT', `a topic cannot have ${queues} queues of type ${type}`, {
    hint: `use 1 to ${MAX_QUEUES} queues, and one of the types ${TOPIC_TYPES.join(', ')}`,
  });
}
