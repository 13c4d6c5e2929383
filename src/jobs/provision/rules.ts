import type { GroupConfig } from '../../broker/group-configs.js';
import type { TopicConfig } from '../../broker/topics.js';
import { DEFAULT_QUEUES, type GroupSpec, type TopicSpec } from '../../model/provision.js';

export type Action = 'create' | 'update' | 'none' | 'refused';

/** What one master needs. */
export interface Step<Config> {
  readonly broker: string;
  readonly action: Action;
  /** What it has afterwards. */
  readonly config: Config;
  /** In words; empty if nothing changes. */
  readonly detail: string;
}

/** What each master has, if anything. */
export type Found<Config> = readonly { readonly broker: string; readonly config: Config | undefined }[];

export function suits(actual: string, wanted: string): boolean {
  return actual === wanted || actual === 'MIXED';
}

/** A master that lacks the topic gets what the others have, where the spec is silent. */
export function topicSteps(
  found: Found<TopicConfig>,
  spec: TopicSpec,
  convert: boolean,
): Step<TopicConfig>[] {
  const present = found.flatMap(({ config }) => config ?? []);
  const type = spec.type?.toUpperCase() ?? present[0]?.type ?? 'TRANSACTION';
  const queues =
    spec.queues ?? (Math.max(0, ...present.map(({ writeQueues }) => writeQueues)) || DEFAULT_QUEUES);
  const counts = { readQueues: queues, writeQueues: queues };
  return found.map(({ broker, config: old }) => {
    if (old === undefined) {
      const config = { type, ...counts, readable: true, writable: true };
      return { broker, action: 'create', config, detail: `type ${type}, queues ${queues}` };
    }
    const retypes = spec.type !== undefined && old.type !== undefined && !suits(old.type, type);
    const resizes = spec.queues !== undefined && (queues !== old.readQueues || queues !== old.writeQueues);
    const most = Math.max(old.readQueues, old.writeQueues);
    const config = { ...old, ...(resizes && counts), ...(retypes && { type }) };
    if (!convert && (retypes || (resizes && queues < most))) {
      const detail = retypes
        ? `has type ${old.type}, not ${type}`
        : `has ${most} queues; with ${queues}, messages in the rest are unreadable`;
      return { broker, action: 'refused', config, detail };
    }
    const had =
      old.readQueues === old.writeQueues ? most : `${old.readQueues} read and ${old.writeQueues} write`;
    return update(broker, config, [
      retypes && `type ${old.type} to ${type}`,
      resizes && `queues ${had} to ${queues}`,
    ]);
  });
}

export function groupSteps(found: Found<GroupConfig>, spec: GroupSpec): Step<GroupSpec>[] {
  const other = found.find(({ config }) => config !== undefined)?.config;
  return found.map(({ broker, config: old }) => {
    const { retries = (old ?? other)?.retries, ordered = (old ?? other)?.ordered } = spec;
    const config = { retries, ordered };
    if (old === undefined) {
      const given = Object.entries(config).filter(([, value]) => value !== undefined);
      return {
        broker,
        action: 'create',
        config,
        detail: given.map((each) => each.join(' ')).join(', ') || 'defaults',
      };
    }
    return update(broker, config, [
      retries !== old.retries && `retries ${old.retries} to ${retries}`,
      old.ordered !== undefined && ordered !== old.ordered && `ordered ${old.ordered} to ${ordered}`,
    ]);
  });
}

function update<Config>(
  broker: string,
  config: Config,
  differences: readonly (string | false)[],
): Step<Config> {
  const detail = differences.filter(Boolean).join(', ');
  return { broker, action: detail === '' ? 'none' : 'update', config, detail };
}
