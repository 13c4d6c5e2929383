import type { GroupConfig } from '../../broker/group-configs.js';
import type { GroupClient } from '../../broker/groups.js';
import { unlessDenied } from '../../broker/reader.js';
import { retryTopicOf } from '../../broker/retries.js';
import { nearestName } from '../../broker/topics.js';
import { brokerNames } from '../../inspect/broker-names.js';
import { readDeadLetters, readRetries } from '../../inspect/group-failures.js';
import { type Gap, Reading } from '../../inspect/reading.js';
import { RmqtxError } from '../../model/errors.js';
import { validateGroup } from '../../model/validate.js';
import type { Ports } from '../context.js';

/** Null where it couldn't be read. */
type Known<Value> = Value | null;

export interface TopicStanding {
  readonly topic: string;
  /** Messages that the group has yet to read. */
  lag: Known<number>;
  /** Also null without lag. */
  oldestUnreadAgeMs: Known<number>;
  /** Failed and to be tried again, or received and not acknowledged. */
  retrying: Known<number>;
  /** Without those that were replayed. */
  deadLetters: Known<number>;
}

export interface GroupDescription extends Omit<TopicStanding, 'topic' | 'oldestUnreadAgeMs'> {
  readonly group: string;
  /** The group's settings. */
  readonly retries: Known<number>;
  readonly ordered: Known<boolean>;
  readonly topics: readonly TopicStanding[];
  readonly clients: readonly GroupClient[];
  readonly subscriptions: readonly { topic: string; filter: string }[];
  readonly complete: boolean;
  readonly gaps: readonly Gap[];
}

/** The brokers that may know a group, and its settings where the account may list them. Throws if none has it. */
export async function findGroup(
  ports: Ports,
  group: string,
  reading = new Reading(),
): Promise<{ brokers: string[]; config: GroupConfig | undefined }> {
  validateGroup(group);
  const brokers = await brokerNames(ports, [retryTopicOf(group)]);
  const lists = await Promise.all(
    brokers.map((broker) =>
      reading.orGap(`broker ${broker}`, () => unlessDenied(ports.groupConfigs.list(broker))),
    ),
  );
  const config = lists.map((list) => list?.get(group)).find((each) => each !== undefined);
  if (config !== undefined || lists.includes(undefined)) return { brokers, config };
  const nearest = await nearestName(
    group,
    lists.flatMap((list) => [...(list?.keys() ?? [])]),
  );
  throw new RmqtxError('USAGE', `there is no group ${group}`, {
    hint: `${nearest === undefined ? '' : `did you mean ${nearest}? `}rmqtx group list shows every group`,
  });
}

/** How a consumer group stands. It changes nothing, and what it can't read is a gap. */
export async function describeGroup(
  ports: Ports,
  group: string,
  signal?: AbortSignal,
): Promise<GroupDescription> {
  const { reader, groups, clock } = ports;
  const reading = new Reading();
  const { brokers, config } = await findGroup(ports, group, reading);
  const standings = new Map<string, TopicStanding>();
  const standingOf = (topic: string): TopicStanding => {
    const standing = standings.get(topic) ?? {
      topic,
      lag: 0,
      oldestUnreadAgeMs: null,
      retrying: 0,
      deadLetters: 0,
    };
    standings.set(topic, standing);
    return standing;
  };
  const clients = new Map<string, GroupClient>();
  const subscriptions = new Map<string, { topic: string; filter: string }>();
  const unknown = new Set<'lag' | 'retrying' | 'deadLetters'>();
  const read = async (place: string, work: () => Promise<void>): Promise<boolean> =>
    (await reading.orGap(place, () => work().then(() => true))) ?? false;

  for (const broker of brokers) {
    await read(`clients on ${broker}`, async () => {
      const online = await groups.online(broker, group);
      for (const client of online.clients) clients.set(client.clientId, client);
      for (const each of online.subscriptions) subscriptions.set(standingOf(each.topic).topic, each);
    });
    const listed = await read(`offsets on ${broker}`, async () =>
      (await groups.topics(broker, group)).forEach(standingOf),
    );
    if (!listed) unknown.add('lag').add('retrying');
  }
  for (const standing of standings.values()) {
    const counted = await read(`topic ${standing.topic}`, async () => {
      for (const queue of await reader.queues(standing.topic)) {
        const [offset = 0, { min, max }] = [
          await reader.groupOffset(group, queue),
          await reader.range(queue),
        ];
        const from = Math.max(min, offset);
        if (from >= max) continue;
        standing.lag = (standing.lag ?? 0) + max - from;
        for (const { storedMs } of (await reader.pull(queue, from, 1)).messages)
          standing.oldestUnreadAgeMs = Math.max(standing.oldestUnreadAgeMs ?? 0, clock.nowMs() - storedMs);
      }
    });
    if (!counted) Object.assign(standing, { lag: null, oldestUnreadAgeMs: null });
  }
  const query = { group, brokers, signal };
  const count = async (
    field: 'retrying' | 'deadLetters',
    place: string,
    items: AsyncIterable<{ topic: string; replayed?: boolean }>,
  ) => {
    const counted = await read(place, async () => {
      for await (const { topic, replayed } of items)
        if (!replayed) standingOf(topic)[field] = (standingOf(topic)[field] ?? 0) + 1;
    });
    if (!counted) unknown.add(field);
  };
  await count('retrying', 'retries', readRetries(ports, { ...query, topics: [...standings.keys()] }));
  await count('deadLetters', 'dead letters', readDeadLetters(ports, query));

  const topics = [...standings.values()].sort((a, b) => (a.topic < b.topic ? -1 : 1));
  for (const standing of topics) for (const field of unknown) if (field !== 'lag') standing[field] = null;
  const total = (field: 'lag' | 'retrying' | 'deadLetters'): Known<number> =>
    unknown.has(field) || topics.some((each) => each[field] === null)
      ? null
      : topics.reduce((sum, each) => sum + (each[field] ?? 0), 0);
  return {
    group,
    retries: config?.retries ?? null,
    ordered: config?.ordered ?? null,
    lag: total('lag'),
    retrying: total('retrying'),
    deadLetters: total('deadLetters'),
    topics,
    clients: [...clients.values()],
    subscriptions: [...subscriptions.values()],
    complete: reading.complete,
    gaps: reading.gaps,
  };
}
