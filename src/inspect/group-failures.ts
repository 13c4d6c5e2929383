import type { Direct } from '../broker/cluster.js';
import type { StoredMessage } from '../broker/message.js';
import { unlessDenied } from '../broker/reader.js';
import {
  deadLetterQueues,
  letterIdOf,
  originOf,
  type PutOff,
  popRetryQueues,
  pullRetryQueues,
  recordsSince,
  replayOf,
  sentBack,
  unacknowledged,
} from '../broker/retries.js';
import { RmqtxError } from '../model/errors.js';
import { queueName } from '../model/queue.js';
import type { Clock } from '../util/clock.js';
import { allFinished } from '../util/collections.js';

type Ports = Pick<Direct, 'reader' | 'groups'> & { readonly clock: Clock };

export interface GroupQuery {
  readonly group: string;
  /** The brokers of the topics that the group reads. */
  readonly brokers: readonly string[];
  readonly signal?: AbortSignal;
}

export interface Retry {
  /** The topic that it was first sent to. */
  readonly topic: string;
  readonly message: StoredMessage;
  /**
   * `received`: a pop or gRPC consumer has it, unacknowledged. `delayed`: sent back, and waiting out its delay.
   * `queued`: in a retry topic, unread. `passed`: in a retry topic, and read.
   */
  readonly stage: 'received' | 'delayed' | 'queued' | 'passed';
}

export interface DeadLetter {
  readonly id: string;
  readonly broker: string;
  /** The topic that it was first sent to. */
  readonly topic: string;
  readonly message: StoredMessage;
  /** It was handed back to the group. If that failed too, there is a later dead letter. */
  readonly replayed: boolean;
}

const MINUTE_MS = 60_000;
/** The last delay level is two hours, and a broker that was down delivers late. */
const LONGEST_DELAY_MS = 180 * MINUTE_MS;
/** A gRPC consumer may hide a message for 12 hours. A Java one that pops starts with 5 minutes at most. */
const LONGEST_INVISIBLE_MS = { popping: 730 * MINUTE_MS, other: 10 * MINUTE_MS };
/** An acknowledgement that comes at the last moment is noted elsewhere, and no retry follows. */
const RETRY_FOLLOWS_WITHIN_MS = 5 * MINUTE_MS;

const identityOf = ({ messageId, bornMs, keys }: StoredMessage): string => `${bornMs} ${messageId || keys}`;

/**
 * The messages that a group has yet to try again; from `passedSinceMs`, also those that it has. It reads in the
 * order in which a failing message moves, so that one on the move shows in at least one place.
 */
export async function* readRetries(
  ports: Ports,
  query: GroupQuery & { readonly topics: readonly string[]; readonly passedSinceMs?: number },
): AsyncIterable<Retry> {
  const { reader, clock } = ports;
  const { group, topics, brokers, passedSinceMs, signal } = query;
  const pulled = await pullRetryQueues(reader, group, brokers);
  const offsets = new Map<string, number | undefined>();

  const popped = await popRetryQueues(reader, group, topics, brokers);
  for (const queue of [...pulled, ...popped])
    offsets.set(queueName(queue), await reader.groupOffset(group, queue));

  const putOff = new Map<string, PutOff & { stage: Retry['stage'] }>();
  let earliestMs = passedSinceMs;
  const note = (message: StoredMessage, { queue, offset, sinceMs }: PutOff, stage: Retry['stage']): void => {
    const identity = identityOf(message);
    if (!topics.includes(originOf(message, group)) || (putOff.get(identity)?.sinceMs ?? 0) > sinceMs) return;
    putOff.set(identity, { queue, offset, sinceMs, stage });
    earliestMs = Math.min(earliestMs ?? sinceMs, sinceMs);
  };
  const messageAt = async ({ queue, offset }: PutOff): Promise<readonly StoredMessage[]> =>
    (await reader.pull(queue, offset, 1)).messages;
  await allFinished(
    [...new Set(pulled.map(({ broker }) => broker))].map(async (broker) => {
      const sinceMs = clock.nowMs() - LONGEST_DELAY_MS;
      for await (const each of sentBack(reader, { broker, group, sinceMs, signal }))
        note(each.message, each, 'delayed');
    }),
  );
  const onlyPulls =
    popped.length === 0 && pulled.some((queue) => offsets.get(queueName(queue)) !== undefined);
  for (const broker of brokers) {
    for (const each of await received(ports, { ...query, broker }, onlyPulls)) {
      for (const message of await messageAt(each)) note(message, each, 'received');
    }
  }

  // The first retry of a popped message makes its topic.
  for (const queue of [...pulled, ...(await popRetryQueues(reader, group, topics, brokers))]) {
    const offset = offsets.get(queueName(queue)) ?? 0;
    for await (const message of recordsSince(reader, queue, { sinceMs: earliestMs, offset, signal })) {
      const [topic, identity] = [originOf(message, group), identityOf(message)];
      if (message.storedMs > (putOff.get(identity)?.sinceMs ?? Number.POSITIVE_INFINITY))
        putOff.delete(identity);
      if (!topics.includes(topic)) continue;
      const passed = message.queueOffset < offset || replayOf(message)?.applied;
      if (!passed || passedSinceMs !== undefined)
        yield { topic, message, stage: passed ? 'passed' : 'queued' };
    }
  }
  for (const each of putOff.values()) {
    for (const message of await messageAt(each))
      yield { topic: originOf(message, group), message, stage: each.stage };
  }
}

/** A group that shows no sign of popping doesn't fail for want of what only such groups need. */
async function received(
  { reader, groups, clock }: Ports,
  { broker, group, signal }: GroupQuery & { broker: string },
  onlyPulls: boolean,
): Promise<PutOff[]> {
  const mayPop = !onlyPulls || (await unlessDenied(groups.online(broker, group)))?.pops;
  if (mayPop && (await groups.hidesUnacknowledged(broker))) {
    throw new RmqtxError('BROKER_ERROR', `broker ${broker} does not show which messages are unacknowledged`, {
      hint: 'with popConsumerKVServiceEnable it keeps them where no client can read',
    });
  }
  const nowMs = clock.nowMs();
  const sinceMs = nowMs - LONGEST_INVISIBLE_MS[mayPop ? 'popping' : 'other'];
  const reading = unacknowledged(reader, { broker, group, sinceMs, signal });
  const open = (await (mayPop ? reading : unlessDenied(reading))) ?? [];
  return open.filter(({ dueMs }) => dueMs > nowMs - RETRY_FOLLOWS_WITHIN_MS);
}

/** A group's dead letters, oldest first on each broker. */
export async function* readDeadLetters(
  { reader }: Pick<Ports, 'reader'>,
  { group, brokers, signal }: GroupQuery,
): AsyncIterable<DeadLetter> {
  const pulled = await pullRetryQueues(reader, group, brokers);
  const everywhere = [...new Set([...brokers, ...pulled.map(({ broker }) => broker)])];
  const queues = await deadLetterQueues(reader, group, everywhere);
  const topics = new Set<string>();
  const replayed = new Set<string | undefined>();
  let sinceMs = Number.POSITIVE_INFINITY;
  for (const queue of queues) {
    for await (const message of recordsSince(reader, queue, { offset: 0, signal })) {
      topics.add(originOf(message, group));
      replayed.add(replayOf(message)?.letterId);
      sinceMs = Math.min(sinceMs, message.storedMs);
    }
  }
  if (topics.size === 0) return;

  // A replay is stored after its dead letter, so it is kept for at least as long.
  for (const queue of [...pulled, ...(await popRetryQueues(reader, group, [...topics], everywhere))]) {
    for await (const message of recordsSince(reader, queue, { sinceMs: sinceMs - MINUTE_MS, signal }))
      replayed.add(replayOf(message)?.letterId);
  }
  const listed = new Set<string>();
  for (const queue of queues) {
    const { broker } = queue;
    for await (const message of recordsSince(reader, queue, { offset: 0, signal })) {
      const id = letterIdOf(broker, message);
      if (listed.has(id)) continue;
      listed.add(id);
      yield { id, broker, topic: originOf(message, group), message, replayed: replayed.has(id) };
    }
  }
}
