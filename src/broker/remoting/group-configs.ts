import { type GroupConfig, type GroupConfigs, isBuiltInGroup } from '../group-configs.js';
import { REQUEST } from './codes.js';
import { jsonBody } from './frame.js';
import type { Masters } from './masters.js';

interface StoredGroup {
  readonly retryMaxTimes: number;
  readonly consumeMessageOrderly?: boolean;
}

export class RemotingGroupConfigs implements GroupConfigs {
  constructor(private readonly masters: Masters) {}

  async list(broker: string): Promise<ReadonlyMap<string, GroupConfig>> {
    const own = [...(await this.stored(broker))].filter(([group]) => !isBuiltInGroup(group));
    return new Map(
      own.map(([group, each]) => [
        group,
        { retries: each.retryMaxTimes, ordered: each.consumeMessageOrderly },
      ]),
    );
  }

  async put(broker: string, groups: ReadonlyMap<string, Partial<GroupConfig>>): Promise<void> {
    // The request resets every field that it leaves out, so they are sent back as they are.
    const stored = await this.stored(broker);
    for (const [group, { retries, ordered }] of groups) {
      const old = stored.get(group);
      const body = JSON.stringify({
        ...old,
        groupName: group,
        retryMaxTimes: retries ?? old?.retryMaxTimes,
        consumeMessageOrderly: ordered ?? old?.consumeMessageOrderly,
        // Attributes are the exception: this field lists changes to them.
        attributes: undefined,
      });
      await this.masters.ask(broker, REQUEST.putGroup, { group }, { body });
    }
  }

  private async stored(broker: string): Promise<Map<string, StoredGroup>> {
    const reply = await this.masters.ask(broker, REQUEST.allGroups);
    const { subscriptionGroupTable = {} } = jsonBody<{
      subscriptionGroupTable?: Record<string, StoredGroup>;
    }>(reply);
    return new Map(Object.entries(subscriptionGroupTable));
  }
}
