import type { Direct } from '../broker/cluster.js';
import type { Message } from '../broker/message.js';
import { RmqtxError } from '../model/errors.js';
import { type Queue, queueName } from '../model/queue.js';
import { validateGroup } from '../model/validate.js';
import type { Finding } from '../model/verdict.js';
import { Inbox } from '../store/inbox/inbox.js';
import type { Ledger } from '../store/ledger/ledger.js';
import type { Clock } from '../util/clock.js';
import { type DeadLetter, type Retry, readDeadLetters, readRetries } from './group-failures.js';
import type { KeyFrom } from './key-from.js';
import type { Reading } from './reading.js';

type Ports = Pick<Direct, 'reader' | 'groups'> & { readonly clock: Clock };

export interface ConsumersQuery {
  readonly topics: readonly string[];
  readonly groups: readonly string[];
  readonly keyFrom: KeyFrom;
  /** What its own consumers have failed on counts before a broker hears of it. */
  readonly ledger?: Ledger;
  readonly signal?: AbortSignal;
  /** Is told of each retry and dead letter, also those that are over. */
  readonly history?: { readonly sinceMs: number; visit(group: string, failure: Retry | DeadLetter): void };
}

export interface Copy {
  readonly queue: Queue;
  readonly offset: number;
}

/** Worst first. */
const SETBACKS = {
  parked: ['dead-lettered', 'parked it'],
  dead: ['dead-lettered', 'gave up on it'],
  retrying: ['unconsumed', 'failed on it, and will retry'],
  received: ['unconsumed', 'has received it, and not acknowledged it'],
  unreached: ['unconsumed', 'has not reached it'],
  unread: ['unverified', 'could not be checked'],
} as const;

type Setback = keyof typeof SETBACKS;

const rank = (setback: Setback): number => Object.keys(SETBACKS).indexOf(setback);

/** How far one group has come with one topic. */
class Subscription {
  readonly offsets = new Map<string, number>();
  readonly failures = new Map<string, Setback>();
  /** Whether the group has ever reported an offset on the topic. */
  started = false;
  behind = false;
  /** Whether its offsets, retries and dead letters could all be read. */
  complete = true;
  /** Retired brokers, which took the group's offsets with them. */
  readonly brokersGone = new Set<string>();

  constructor(
    readonly group: string,
    readonly topic: string,
  ) {}

  setbackOf(key: string, copy: Copy | boolean): Setback | undefined {
    const failure = this.failures.get(key);
    if (failure !== undefined) return failure;
    if (typeof copy === 'boolean') {
      if (!this.complete) return 'unread';
      return !copy && this.behind ? 'unreached' : undefined;
    }
    const offset = this.offsets.get(queueName(copy.queue));
    if (offset !== undefined && copy.offset >= offset) return 'unreached';
    return this.complete ? undefined : 'unread';
  }
}

/** How far consumer groups have come with some topics, and which keys they have failed on. */
export class Consumers {
  constructor(
    private readonly subscriptions: readonly Subscription[],
    /** What was not checked, for the report. */
    readonly notes: readonly string[],
  ) {}

  /** Whether every delivered key is also consumed. */
  get caughtUp(): boolean {
    return this.subscriptions.every(
      ({ complete, behind, failures }) => complete && !behind && failures.size === 0,
    );
  }

  /** Every group is known to have passed all that lies below it. */
  offsetOn(queue: Queue): number {
    const offsets = this.of(queue.topic).map(({ complete, offsets }) =>
      complete ? (offsets.get(queueName(queue)) ?? Number.POSITIVE_INFINITY) : 0,
    );
    return Math.min(...offsets);
  }

  failedOn(topic: string, key: string): boolean {
    return this.of(topic).some(({ failures }) => failures.has(key));
  }

  /** What a finding becomes once its key is followed past the topic. A boolean says whether all groups reached it. */
  follow(finding: Finding, copy: Copy | boolean): Finding {
    if (finding.verdict !== 'delivered') return finding;
    const subscriptions = this.of(finding.topic);
    const found = subscriptions.flatMap((each): [string, Setback][] => {
      const setback = each.setbackOf(finding.key, copy);
      return setback === undefined ? [] : [[each.group, setback]];
    });
    // It arrived after the offsets were read.
    if (found.length === 0 && copy === false)
      for (const { group } of subscriptions) found.push([group, 'unreached']);
    const [worst] = found.sort(([, a], [, b]) => rank(a) - rank(b));
    if (worst === undefined) return finding;
    const detail = found.map(([group, setback]) => `group ${group} ${SETBACKS[setback][1]}`).join('; ');
    return { ...finding, verdict: SETBACKS[worst[1]][0], detail };
  }

  private of(topic: string): Subscription[] {
    return this.subscriptions.filter((each) => each.topic === topic);
  }
}

/** What can't be read becomes a gap. A group that is asked about several topics is followed on those that it reads. */
export async function readConsumers(ports: Ports, query: ConsumersQuery, gaps: Reading): Promise<Consumers> {
  const { topics, groups } = query;
  groups.forEach(validateGroup);
  const followed: Subscription[] = [];
  const notes =
    groups.length > 0 ? [] : ['Consumers were not checked; --consumer-group G follows keys past the topic.'];
  for (const group of new Set(groups)) {
    const all = topics.map((topic) => new Subscription(group, topic));
    for (const subscription of all) await readSubscription(ports, query, subscription, gaps);
    const unread = all.filter(({ started, complete }) => complete && !started);
    if (unread.length === all.length) {
      // A mistyped group looks just like one that has not started, so neither may pass for clean.
      const error = new RmqtxError('FAILED', `it has never reported an offset on ${topics.join(', ')}`, {
        hint: 'check the name, and that the group has run; a broadcasting group keeps its offsets to itself',
      });
      gaps.addGap(`group ${group}`, error);
      unread.length = 0;
    }
    notes.push(
      ...unread.map(
        ({ topic }) => `Group ${group} has never read ${topic}, so its consumers were not checked.`,
      ),
    );
    for (const { topic, brokersGone } of all.filter((each) => each.brokersGone.size > 0)) {
      notes.push(
        `Keys of ${topic} on retired ${[...brokersGone].join(', ')} were not followed into group ${group}.`,
      );
    }
    followed.push(...all.filter((each) => !unread.includes(each)));
  }
  return new Consumers(followed, notes);
}

/** Follows the way that a failing message takes, so that one on the move shows in at least one place. */
async function readSubscription(
  ports: Ports,
  { keyFrom, ledger, signal, history }: ConsumersQuery,
  subscription: Subscription,
  gaps: Reading,
): Promise<void> {
  const { reader } = ports;
  const { group, topic, offsets, failures } = subscription;
  const read = async (place: string, work: () => Promise<void>): Promise<void> => {
    if (!(await gaps.orGap(place, () => work().then(() => true)))) subscription.complete = false;
  };
  const fail = (message: Message, setback: Setback): void => {
    for (const key of keyFrom(message))
      if (rank(setback) < rank(failures.get(key) ?? 'unread')) failures.set(key, setback);
  };
  let queues: readonly Queue[] = [];
  await read(`group ${group}`, async () => {
    queues = await reader.queues(topic);
  });
  const brokers = [...new Set(queues.map(({ broker }) => broker))];
  // A queue that was cut can still hold messages that the group never reached.
  const retired = ledger?.catalog.retiredQueuesOf(topic) ?? [];
  for (const queue of [...queues, ...retired]) {
    if (!brokers.includes(queue.broker)) {
      subscription.brokersGone.add(queue.broker);
      continue;
    }
    await read(`group ${group} on ${queue.broker}`, async () => {
      const offset = await reader.groupOffset(group, queue);
      subscription.started ||= offset !== undefined;
      offsets.set(queueName(queue), offset ?? 0);
      subscription.behind ||= (offset ?? 0) < (await reader.range(queue)).max;
    });
  }
  if (!subscription.started && subscription.complete) return;

  const inbox = ledger && (await Inbox.lookUp(ledger.db, topic, group));
  for await (const { message, parked } of inbox?.failures.all() ?? [])
    fail(message, parked ? 'parked' : 'retrying');
  const query = { group, brokers, signal };
  await read(`retries of group ${group}`, async () => {
    for await (const retry of readRetries(ports, {
      ...query,
      topics: [topic],
      passedSinceMs: history?.sinceMs,
    })) {
      history?.visit(group, retry);
      if (retry.stage !== 'passed') fail(retry.message, retry.stage === 'received' ? 'received' : 'retrying');
    }
  });
  await read(`dead letters of group ${group}`, async () => {
    for await (const letter of readDeadLetters(ports, query)) {
      if (letter.topic !== topic) continue;
      history?.visit(group, letter);
      if (!letter.replayed) fail(letter.message, 'dead');
    }
  });
}
