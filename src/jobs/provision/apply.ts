import { noBrokers } from '../../broker/brokers.js';
import type { Direct } from '../../broker/cluster.js';
import { isBuiltInGroup } from '../../broker/group-configs.js';
import type { TopicConfig } from '../../broker/topics.js';
import { RmqtxError } from '../../model/errors.js';
import type { GroupSpec, Specs } from '../../model/provision.js';
import { validateGroup, validateTopic } from '../../model/validate.js';
import { systemClock } from '../../util/clock.js';
import { allFinished, forEachConcurrently, groupBy } from '../../util/collections.js';
import { pollUntil } from '../../util/retry.js';
import { type Action, type Found, groupSteps, type Step, topicSteps } from './rules.js';

export interface Plan {
  readonly brokers: readonly string[];
  readonly topics: ReadonlyMap<string, readonly Step<TopicConfig>[]>;
  readonly groups: ReadonlyMap<string, readonly Step<GroupSpec>[]>;
}

export interface Change {
  readonly kind: 'topic' | 'group';
  readonly name: string;
  readonly action: Action;
  /** The masters on which it differs. */
  readonly brokers: readonly string[];
  readonly detail: string;
}

interface ApplyOptions {
  /** The command that a refusal suggests. */
  readonly convertWith?: string;
  readonly signal?: AbortSignal;
}

/** A broker that missed its immediate registration registers again within 30 s. */
const ROUTE_TIMEOUT_MS = 45_000;
/** A broker rewrites a whole file for each change, one at a time, so more would only wait there and time out. */
const WRITES_AT_ONCE = 4;
export const READS_AT_ONCE = 32;

/** The masters of the one cluster that is meant: the only one, the one that the user named, or the topics' own. */
export async function mastersToChange(direct: Direct, topics: readonly string[]): Promise<string[]> {
  const brokers = await direct.brokers.list(topics);
  const clusters = [...new Set(brokers.map(({ cluster }) => cluster))].sort();
  if (clusters.length === 0) throw noBrokers();
  if (clusters.length === 1) return brokers.map(({ name }) => name);
  throw new RmqtxError('USAGE', `the name servers list several clusters: ${clusters.join(', ')}`, {
    hint: `name the one to change, as in --cluster ${clusters[0]}`,
  });
}

export function topicOnBrokers(
  direct: Direct,
  brokers: readonly string[],
  topic: string,
): Promise<Found<TopicConfig>> {
  return Promise.all(
    brokers.map(async (broker) => ({ broker, config: await direct.topics.config(broker, topic) })),
  );
}

export function validateOwnGroup(group: string): void {
  validateGroup(group);
  if (!isBuiltInGroup(group)) return;
  throw new RmqtxError('BAD_INPUT', `group ${group} belongs to RocketMQ itself`, {
    hint: 'choose another name',
  });
}

/** Compares the specs with every master, and changes nothing. `convert` allows another type, and fewer queues. */
export async function planFor(
  direct: Direct,
  { topics = {}, groups = {} }: Specs,
  convert = false,
): Promise<Plan> {
  Object.keys(topics).forEach(validateTopic);
  Object.keys(groups).forEach(validateOwnGroup);
  const brokers = await mastersToChange(direct, Object.keys(topics));
  const ofTopics = new Map(Object.keys(topics).map((topic) => [topic, [] as Step<TopicConfig>[]]));
  await forEachConcurrently(Object.entries(topics), READS_AT_ONCE, async ([topic, spec]) => {
    ofTopics.set(topic, topicSteps(await topicOnBrokers(direct, brokers, topic), spec, convert));
  });
  const tables =
    Object.keys(groups).length === 0
      ? []
      : await Promise.all(brokers.map((broker) => direct.groupConfigs.list(broker)));
  const ofGroups = Object.entries(groups).map(([group, spec]) => {
    const found = brokers.map((broker, index) => ({ broker, config: tables[index]?.get(group) }));
    return [group, groupSteps(found, spec)] as const;
  });
  return { brokers, topics: ofTopics, groups: new Map(ofGroups) };
}

/** One entry for each topic and group. */
export function changesOf({ topics, groups }: Plan): Change[] {
  return [
    ...[...topics].map(([name, steps]) => changeOf('topic', name, steps)),
    ...[...groups].map(([name, steps]) => changeOf('group', name, steps)),
  ];
}

function changeOf(kind: Change['kind'], name: string, steps: readonly Step<unknown>[]): Change {
  const differing = steps.filter(({ action }) => action !== 'none');
  const actions = steps.map(({ action }) => action);
  const action = (['refused', 'update', 'create'] as const).find((each) => actions.includes(each)) ?? 'none';
  const details = [...groupBy(differing, ({ detail }) => detail)].map(([detail, same]) =>
    same.length === steps.length ? detail : `on ${same.map(({ broker }) => broker).join(', ')}: ${detail}`,
  );
  return { kind, name, action, brokers: differing.map(({ broker }) => broker), detail: details.join('; ') };
}

/**
 * Returns once senders can find every topic. If any step is refused, none is taken. Each step stands alone,
 * so after a crash a new plan has just the rest.
 */
export async function applyPlan(
  direct: Direct,
  plan: Plan,
  { convertWith = 'rmqtx apply', signal }: ApplyOptions = {},
): Promise<void> {
  const steps = [...plan.topics].flatMap(([topic, each]) => each.map((step) => ({ topic, ...step })));
  const refused = steps.find(({ action }) => action === 'refused');
  if (refused !== undefined) {
    const { topic, broker, detail } = refused;
    throw new RmqtxError('TOPIC_MISMATCH', `topic ${topic} on ${broker} ${detail}`, {
      hint: `nothing was changed; use another topic, or convert it: ${convertWith} --convert`,
    });
  }
  await allFinished(
    plan.brokers.map(async (broker) => {
      const isDue = (step: Step<unknown>): boolean => step.broker === broker && step.action !== 'none';
      await forEachConcurrently(steps.filter(isDue), WRITES_AT_ONCE, ({ topic, config }) =>
        direct.topics.put(broker, topic, config),
      );
      const groups = [...plan.groups].flatMap(([group, each]) =>
        each.filter(isDue).map(({ config }) => [group, config] as const),
      );
      if (groups.length > 0) await direct.groupConfigs.put(broker, new Map(groups));
    }),
  );
  await waitForRoutes(direct, plan, signal);
}

async function waitForRoutes(
  direct: Direct,
  { topics }: Plan,
  signal: AbortSignal | undefined,
): Promise<void> {
  const late = new Map(topics);
  const polling = { clock: systemClock, intervalMs: 20, timeoutMs: ROUTE_TIMEOUT_MS, signal };
  await pollUntil(polling, async () => {
    await forEachConcurrently([...late], READS_AT_ONCE, async ([topic, steps]) => {
      const route = await direct.topics.route(topic);
      const unlisted = steps.filter(({ broker, config }) => route.get(broker) !== config.writeQueues);
      if (unlisted.length === 0) late.delete(topic);
      else late.set(topic, unlisted);
    });
    return late.size === 0;
  });
  for (const [topic, steps] of late) {
    throw new RmqtxError(
      signal?.aborted ? 'ABORTED' : 'BROKER_ERROR',
      `topic ${topic} exists on ${steps.map(({ broker }) => broker).join(', ')}, but not every name server lists it there`,
      { hint: "check that each broker's namesrvAddr names every name server, then run this again" },
    );
  }
}
