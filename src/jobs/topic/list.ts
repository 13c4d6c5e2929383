import type { Direct } from '../../broker/cluster.js';
import type { TopicConfig } from '../../broker/topics.js';
import { asRmqtxError, hasCode, type RmqtxError } from '../../model/errors.js';
import { forEachConcurrently } from '../../util/collections.js';
import { READS_AT_ONCE } from '../provision/apply.js';
import { agreed } from '../provision/groups.js';

/** A setting is null where the masters disagree or won't tell. 4.9 has no types. */
export interface ListedTopic {
  readonly topic: string;
  readonly type: string | null;
  /** On each master. */
  readonly queues: number | null;
  readonly brokers: readonly string[];
}

export interface TopicList {
  readonly topics: readonly ListedTopic[];
  /** Why some types are unknown. */
  readonly problem?: RmqtxError;
}

/** Names and queues come from the name servers, which need no grant. Only the types need the masters. */
export async function listTopics(direct: Direct): Promise<TopicList> {
  const [names, brokers] = await Promise.all([direct.topics.list(), direct.brokers.list()]);
  let problem: RmqtxError | undefined;
  const unknown = (error: unknown): undefined => {
    problem ??= asRmqtxError(error);
  };
  const readerOf = async (broker: string): Promise<(topic: string) => Promise<TopicConfig | undefined>> => {
    try {
      const all = await direct.topics.configs(broker);
      return async (topic) => all.get(topic);
    } catch (error) {
      // An account that may not list topics may still get its own.
      if (hasCode(error, 'PERMISSION_DENIED'))
        return (topic) => direct.topics.config(broker, topic).catch(unknown);
      return async () => unknown(error);
    }
  };
  const readers = new Map(
    await Promise.all(brokers.map(async ({ name }) => [name, await readerOf(name)] as const)),
  );
  const listed = new Map<string, ListedTopic>();
  await forEachConcurrently(names, READS_AT_ONCE, async (topic) => {
    const route = await direct.topics.route(topic, 'any').catch((error: unknown) => {
      if (!hasCode(error, 'UNSUPPORTED')) throw error;
      return undefined;
    });
    if (route?.size === 0) return;
    const holders = [...(route?.keys() ?? [])].sort();
    const configs = await Promise.all(holders.map((broker) => readers.get(broker)?.(topic)));
    const type = agreed(configs.flatMap((config) => config?.type ?? []));
    listed.set(topic, { topic, type, queues: agreed([...(route?.values() ?? [])]), brokers: holders });
  });
  return { topics: names.flatMap((topic) => listed.get(topic) ?? []), problem };
}
