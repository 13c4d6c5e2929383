import type { Direct } from '../../broker/cluster.js';
import { deadLetterTopicOf, popRetryTopicsOf, retryTopicOf } from '../../broker/retries.js';
import { brokerNames } from '../../inspect/broker-names.js';
import { RmqtxError } from '../../model/errors.js';
import type { GroupSpec } from '../../model/provision.js';
import { allFinished, groupBy } from '../../util/collections.js';
import { applyPlan, type Change, changesOf, mastersToChange, planFor, validateOwnGroup } from './apply.js';

/** A setting is null where the masters disagree, or have no such setting. */
export interface ListedGroup {
  readonly group: string;
  readonly retries: number | null;
  readonly ordered: boolean | null;
  readonly brokers: readonly string[];
}

/** The one value that all have, if there is one. */
export function agreed<Value>(values: readonly (Value | undefined)[]): Value | null {
  return new Set(values).size === 1 ? (values[0] ?? null) : null;
}

export async function createGroup(direct: Direct, group: string, spec: GroupSpec): Promise<Change> {
  const plan = await planFor(direct, { groups: { [group]: spec } });
  await applyPlan(direct, plan);
  return changesOf(plan)[0] as Change;
}

export async function listGroups(direct: Direct): Promise<ListedGroup[]> {
  const tables = await Promise.all(
    (await brokerNames(direct)).map(async (broker) =>
      [...(await direct.groupConfigs.list(broker))].map(([group, config]) => ({ group, broker, ...config })),
    ),
  );
  const groups = [...groupBy(tables.flat(), ({ group }) => group)].map(([group, same]) => ({
    group,
    retries: agreed(same.map(({ retries }) => retries)),
    ordered: agreed(same.map(({ ordered }) => ordered)),
    brokers: same.map(({ broker }) => broker),
  }));
  return groups.sort((a, b) => (a.group < b.group ? -1 : 1));
}

/** Deletes the group with its offsets, retries and dead letters, and returns the masters that had it. */
export async function deleteGroup(direct: Direct, group: string): Promise<string[]> {
  validateOwnGroup(group);
  const found = await Promise.all(
    (await mastersToChange(direct, [])).map(async (broker) => {
      const [groups, { clients }, topics] = await Promise.all([
        direct.groupConfigs.list(broker),
        direct.groups.online(broker, group),
        direct.groups.topics(broker, group),
      ]);
      return { broker, groups, clients, topics };
    }),
  );
  const [client] = found.flatMap(({ clients }) => clients);
  if (client !== undefined) {
    throw new RmqtxError('USAGE', `group ${group} has consumers online, such as ${client.clientId}`, {
      hint: 'stop them first: they would make the group again, without its offsets',
    });
  }
  // Left behind, these would reach a later group of the same name. They go first, so that a rerun still finds them.
  const popped = found.flatMap(({ topics }) => topics.flatMap((topic) => popRetryTopicsOf(group, topic)));
  // The retries of group A on topic B have the name of those of a group A_B.
  const others = new Set(found.flatMap(({ groups }) => [...groups.keys()].map(retryTopicOf)));
  const own = new Set([
    retryTopicOf(group),
    deadLetterTopicOf(group),
    ...popped.filter((topic) => !others.has(topic)),
  ]);
  for (const topic of own) {
    if ((await direct.topics.route(topic, 'any')).size > 0) await direct.topics.delete(topic);
  }
  await allFinished(found.map(({ broker }) => direct.groups.delete(broker, group)));
  return found.filter(({ groups }) => groups.has(group)).map(({ broker }) => broker);
}
