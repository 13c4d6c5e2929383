import type { Cluster, Direct } from '../broker/cluster.js';
import type { Ledger } from '../store/ledger/ledger.js';
import { groupBy } from '../util/collections.js';

/** A producer that brokers can ask about a group's halves. */
export interface Checker {
  readonly group: string;
  readonly clientId: string;
  readonly language: string;
  readonly brokers: readonly string[];
}

export interface Coverage {
  readonly checkers: readonly Checker[];
  /** Each group's brokers that have nobody to ask. A group with none is left out. */
  readonly gaps: readonly { readonly group: string; readonly brokers: readonly string[] }[];
}

export async function findCheckers(
  direct: Direct,
  brokers: readonly string[],
  groups: readonly string[],
): Promise<Coverage> {
  const seats = await Promise.all(
    groups.flatMap((group) =>
      brokers.map(async (broker) => ({
        group,
        broker,
        members: await direct.brokers.producers(broker, group),
      })),
    ),
  );
  const members = seats.flatMap(({ members, ...seat }) => members.map((member) => ({ ...seat, ...member })));
  const brokersOf = (items: readonly { broker: string }[]): string[] => [
    ...new Set(items.map(({ broker }) => broker)),
  ];
  const empty = seats.filter((seat) => seat.members.length === 0);
  return {
    checkers: [...groupBy(members, ({ group, clientId }) => `${group} ${clientId}`).values()].map((same) => {
      const { group, clientId, language } = same[0] as (typeof members)[number];
      return { group, clientId, language, brokers: brokersOf(same) };
    }),
    gaps: [...groupBy(empty, ({ group }) => group)].map(([group, same]) => ({
      group,
      brokers: brokersOf(same),
    })),
  };
}

/** Whether every master has a producer of the group to ask; undefined where the cluster doesn't tell. */
export async function isCheckerOnline(
  { direct }: Cluster,
  group: string,
  topics?: readonly string[],
): Promise<boolean | undefined> {
  if (direct === undefined) return undefined;
  try {
    const brokers = (await direct.brokers.list(topics)).map(({ name }) => name);
    return (await findCheckers(direct, brokers, [group])).gaps.length === 0;
  } catch {
    return undefined;
  }
}

/** The groups that the ledger has sent under, to one topic or any; before its first send, its own. */
export async function groupsOf(ledger: Ledger, topic?: string): Promise<string[]> {
  const used = await ledger.catalog.groups();
  const groups = used.filter((each) => topic === undefined || each.topic === topic).map(({ group }) => group);
  return used.length === 0 ? [ledger.group] : [...new Set(groups)];
}
