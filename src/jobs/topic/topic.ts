import { type Cluster, type Direct, needDirect } from '../../broker/cluster.js';
import { type TopicConfig, topicNotFound } from '../../broker/topics.js';
import { brokerNames } from '../../inspect/broker-names.js';
import { hasCode, RmqtxError } from '../../model/errors.js';
import { validateTopic } from '../../model/validate.js';
import { systemClock } from '../../util/clock.js';

export const TOPIC_TYPES = ['transaction', 'normal', 'fifo'] as const;
export const DEFAULT_QUEUES = 8;
export const MAX_QUEUES = 1024;

export interface CreateTopicOptions {
  /** On each master. By default a new topic gets 8, and an existing one keeps what it has. */
  readonly queues?: number;
  readonly type?: (typeof TOPIC_TYPES)[number];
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

/** A broker that missed its immediate registration registers again within 30 s. */
const ROUTE_TIMEOUT_MS = 45_000;

/** Creates the topic on every master, and returns once senders can find it. Repeating it changes nothing. */
export async function createTopic(
  cluster: Cluster,
  topic: string,
  options: CreateTopicOptions = {},
): Promise<CreatedTopic[]> {
  validateTopic(topic);
  validateOptions(options);
  const direct = needDirect(cluster, 'creating a topic');
  const found = await configs(direct, topic);
  const queues = Math.max(0, ...found.map(({ config }) => config?.writeQueues ?? 0)) || DEFAULT_QUEUES;
  // Every broker is judged before any is changed.
  const plans = found.map(({ broker, config }) => plan(topic, broker, config, queues, options));
  const changes = plans.filter(({ result }) => result !== 'unchanged');
  await Promise.all(changes.map((change) => direct.topics.put(change.broker, topic, change)));
  await waitForRoute(direct, topic, plans, options.signal);
  return Promise.all(
    plans.map(async (each) => ({ ...each, type: (await direct.topics.config(each.broker, topic))?.type })),
  );
}

export function listTopics(cluster: Cluster): Promise<readonly string[]> {
  return needDirect(cluster, 'listing topics').topics.list();
}

export async function describeTopic(cluster: Cluster, topic: string): Promise<DescribedTopic[]> {
  validateTopic(topic);
  const direct = needDirect(cluster, 'describing a topic');
  const { reader } = direct;
  const described: DescribedTopic[] = [];
  for (const { broker, config } of await configs(direct, topic)) {
    if (config === undefined) continue;
    const queues = Array.from({ length: config.readQueues }, (_, queueId) => ({ topic, broker, queueId }));
    const ranges = await Promise.all(queues.map((queue) => reader.range(queue)));
    described.push({ broker, ...config, messages: ranges.reduce((sum, { min, max }) => sum + max - min, 0) });
  }
  if (described.length === 0) throw topicNotFound(topic, 'any broker');
  return described;
}

/** Deletes the topic with its messages, and returns the brokers that had it. A missing topic is no error. */
export async function deleteTopic(cluster: Cluster, topic: string): Promise<string[]> {
  validateTopic(topic);
  const direct = needDirect(cluster, 'deleting a topic');
  const found = await configs(direct, topic);
  await direct.topics.delete(topic);
  return found.filter(({ config }) => config !== undefined).map(({ broker }) => broker);
}

/** Refuses a topic that is known to be missing or of another type. It passes where brokers won't tell. */
export async function requireTransactional({ direct, producer }: Cluster, topic: string): Promise<void> {
  if (direct === undefined) return producer.requireTransactional?.(topic);
  const present = await Promise.all(
    (await direct.brokers.list()).map(async ({ name }) => {
      try {
        const config = await direct.topics.config(name, topic);
        if (config?.type !== undefined && !suits(config.type, 'TRANSACTION')) {
          throw mismatch(topic, name, `has type ${config.type}; transactional sends need TRANSACTION`, '');
        }
        return config !== undefined;
      } catch (error) {
        if (hasCode(error, 'PERMISSION_DENIED', 'BROKER_UNREACHABLE', 'BROKER_ERROR')) return undefined;
        throw error;
      }
    }),
  );
  if (present.length > 0 && present.every((each) => each === false)) throw topicNotFound(topic, 'any broker');
}

function validateOptions({ queues = DEFAULT_QUEUES, type = 'transaction' }: CreateTopicOptions): void {
  if (Number.isInteger(queues) && queues >= 1 && queues <= MAX_QUEUES && TOPIC_TYPES.includes(type)) return;
  throw new RmqtxError('BAD_INPUT', `a topic cannot have ${queues} queues of type ${type}`, {
    hint: `use 1 to ${MAX_QUEUES} queues, and one of the types ${TOPIC_TYPES.join(', ')}`,
  });
}

async function configs(direct: Direct, topic: string): Promise<{ broker: string; config?: TopicConfig }[]> {
  const brokers = await brokerNames(direct);
  return Promise.all(
    brokers.map(async (broker) => ({ broker, config: await direct.topics.config(broker, topic) })),
  );
}

function plan(
  topic: string,
  broker: string,
  existing: TopicConfig | undefined,
  defaultQueues: number,
  { queues, type: typeName = 'transaction', convert }: CreateTopicOptions,
): CreatedTopic {
  const type = typeName.toUpperCase();
  const counts = { readQueues: queues ?? defaultQueues, writeQueues: queues ?? defaultQueues };
  if (existing === undefined)
    return { broker, type, ...counts, readable: true, writable: true, result: 'created' };

  const flags = `${queues ? ` --queues ${queues}` : ''}${typeName === 'transaction' ? '' : ` --type ${typeName}`}`;
  const retyped = existing.type !== undefined && !suits(existing.type, type);
  if (retyped && !convert) throw mismatch(topic, broker, `has type ${existing.type}, not ${type}`, flags);
  const most = Math.max(existing.readQueues, existing.writeQueues);
  if (queues !== undefined && queues < most && !convert) {
    throw mismatch(
      topic,
      broker,
      `has ${most} queues; with ${queues}, messages in the rest are unreadable`,
      flags,
    );
  }
  const resized = queues !== undefined && (queues !== existing.readQueues || queues !== existing.writeQueues);
  const result = retyped || resized ? 'updated' : 'unchanged';
  return { broker, ...existing, ...(resized && counts), ...(retyped && { type }), result };
}

export function suits(actual: string, wanted: string): boolean {
  return actual === wanted || actual === 'MIXED';
}

async function waitForRoute(
  direct: Direct,
  topic: string,
  plans: readonly TopicOnBroker[],
  signal: AbortSignal | undefined,
): Promise<void> {
  const deadlineMs = systemClock.elapsedMs() + ROUTE_TIMEOUT_MS;
  for (let pauseMs = 5; ; pauseMs = Math.min(500, pauseMs * 2)) {
    const route = await direct.topics.route(topic);
    const late = plans.filter(({ broker, writeQueues }) => route.get(broker) !== writeQueues);
    if (late.length === 0) return;
    if (signal?.aborted || systemClock.elapsedMs() > deadlineMs) {
      throw new RmqtxError(
        signal?.aborted ? 'ABORTED' : 'BROKER_ERROR',
        `topic ${topic} exists on ${late.map(({ broker }) => broker).join(', ')}, but not every name server lists it there`,
        { hint: "check that each broker's namesrvAddr names every name server, then run this again" },
      );
    }
    await systemClock.sleep(pauseMs, signal);
  }
}

function mismatch(topic: string, broker: string, what: string, flags: string): RmqtxError {
  return new RmqtxError('TOPIC_MISMATCH', `topic ${topic} on ${broker} ${what}`, {
    hint: `use another topic, or convert it: rmqtx topic create ${topic}${flags} --convert`,
  });
}
