import { hasCode } from '../model/errors.js';
import type { Queue } from '../model/queue.js';
import { userProperties } from '../model/validate.js';
import { DELAY_TOPICS } from './delayed.js';
import type { HandBack } from './groups.js';
import type { Message, StoredMessage } from './message.js';
import type { Reader } from './reader.js';
import { scanQueue } from './scan.js';

// Where a broker keeps the messages that a group has failed on.
//
// A pull consumer sends such a message back. It waits in a delay queue, and then joins the group's retry topic.
// A pop or gRPC consumer just doesn't acknowledge it. The broker notes each delivery and acknowledgement in its
// timer topic, and copies what is overdue to a retry topic for that group and topic. Either way, a message that
// has used its tries ends in the group's dead-letter topic.

const DELAY_LEVELS = 18;
const DEAD_LETTERS = '%DLQ%';

/** Our own properties. Consumers' lists of properties leave out those that start with `__`. */
const LETTER = '__RMQTX_LETTER';
const REPLAY_OF = '__RMQTX_REPLAY_OF';
const APPLIED = '__RMQTX_APPLIED';

export function retryTopicOf(group: string): string {
  return `%RETRY%${group}`;
}

/** Every broker reads the first. One with `enableRetryTopicV2` writes the second. */
export function popRetryTopicsOf(group: string, topic: string): [string, string] {
  return [`${retryTopicOf(group)}_${topic}`, `${retryTopicOf(group)}+${topic}`];
}

export function deadLetterTopicOf(group: string): string {
  return DEAD_LETTERS + group;
}

/** The group whose dead letters a topic holds, if it is such a topic. */
export function deadLetterGroupOf(topic: string): string | undefined {
  return topic.startsWith(DEAD_LETTERS) ? topic.slice(DEAD_LETTERS.length) : undefined;
}

/** The topic that a message was first sent to. A group's retries and dead letters mix all that it reads. */
export function originOf({ properties, topic }: Message, group: string): string {
  const origin = properties.RETRY_TOPIC ?? properties.DLQ_ORIGIN_TOPIC ?? topic;
  const prefix = popRetryTopicsOf(group, '').find((each) => origin.startsWith(each));
  return origin.slice(prefix?.length ?? 0);
}

export function wasPopped({ properties }: Message): boolean {
  return properties['1ST_POP_TIME'] !== undefined;
}

/** Names a dead letter. One that rmqtx published twice, for want of an answer, has one name. */
export function letterIdOf(broker: string, letter: StoredMessage): string {
  return letter.properties[LETTER] ?? `${broker}:${letter.commitLogOffset}:${letter.storedMs}`;
}

/** The dead letter that a message replays, and whether its work was done before it was sent. */
export function replayOf({ properties }: Message): { letterId: string; applied: boolean } | undefined {
  const letterId = properties[REPLAY_OF];
  return letterId === undefined ? undefined : { letterId, applied: properties[APPLIED] !== undefined };
}

export function handBackProperties({ message, topic, to, letterId, applied }: HandBack): object {
  return {
    ...userProperties(message.properties),
    UNIQ_KEY: message.messageId,
    KEYS: message.keys,
    TAGS: message.tag,
    RETRY_TOPIC: topic,
    [to === 'dead-letters' ? LETTER : REPLAY_OF]: letterId,
    [APPLIED]: applied ? 'true' : undefined,
  };
}

function routeOf(reader: Reader, topic: string): Promise<readonly Queue[]> {
  return reader
    .queues(topic)
    .catch((error) => (hasCode(error, 'TOPIC_NOT_FOUND') ? [] : Promise.reject(error)));
}

/** These topics come into being on first use, with one queue, and reach the name servers up to 30 s later. */
async function usedQueues(reader: Reader, topic: string, brokers: readonly string[]): Promise<Queue[]> {
  const queues = brokers.map((broker) => ({ topic, broker, queueId: 0 }));
  try {
    const ranges = await Promise.all(queues.map((queue) => reader.range(queue)));
    return queues.filter((_, index) => ranges[index]?.max !== 0);
  } catch (error) {
    // A topic that doesn't exist needs no grant.
    if (hasCode(error, 'PERMISSION_DENIED') && (await routeOf(reader, topic)).length === 0) return [];
    throw error;
  }
}

export async function pullRetryQueues(
  reader: Reader,
  group: string,
  brokers: readonly string[],
): Promise<Queue[]> {
  const topic = retryTopicOf(group);
  const routed = await routeOf(reader, topic);
  const others = brokers.filter((name) => !routed.some(({ broker }) => broker === name));
  return [...routed, ...(await usedQueues(reader, topic, others))];
}

export async function popRetryQueues(
  reader: Reader,
  group: string,
  topics: readonly string[],
  brokers: readonly string[],
): Promise<Queue[]> {
  const names = topics.flatMap((topic) => popRetryTopicsOf(group, topic));
  return (await Promise.all(names.map((name) => usedQueues(reader, name, brokers)))).flat();
}

export function deadLetterQueues(
  reader: Reader,
  group: string,
  brokers: readonly string[],
): Promise<Queue[]> {
  return usedQueues(reader, deadLetterTopicOf(group), brokers);
}

/** The records of a queue from that time, or from that offset if it comes first. */
export async function* recordsSince(
  reader: Reader,
  queue: Queue,
  { sinceMs, offset, signal }: { sinceMs?: number; offset?: number; signal?: AbortSignal },
): AsyncIterable<StoredMessage> {
  const { min, max } = await reader.range(queue);
  const byTime = sinceMs === undefined || min === max ? max : await reader.offsetAt(queue, sinceMs);
  const from = Math.max(min, Math.min(offset ?? max, byTime));
  for await (const page of scanQueue(reader, queue, from, max, signal)) yield* page;
}

/** Where a message lies that was put off at `sinceMs`. It may have reached a retry topic since. */
export interface PutOff {
  readonly queue: Queue;
  readonly offset: number;
  readonly sinceMs: number;
}

export interface PutOffQuery {
  readonly broker: string;
  readonly group: string;
  readonly sinceMs: number;
  readonly signal: AbortSignal | undefined;
}

/** What the group's pull consumers sent back. */
export async function* sentBack(
  reader: Reader,
  query: PutOffQuery,
): AsyncIterable<PutOff & { message: StoredMessage }> {
  const retryTopic = retryTopicOf(query.group);
  for (let queueId = 0; queueId < DELAY_LEVELS; queueId++) {
    const queue = { topic: DELAY_TOPICS.levels, broker: query.broker, queueId };
    for await (const message of recordsSince(reader, queue, query)) {
      if (message.properties.REAL_TOPIC !== retryTopic) continue;
      yield { queue, offset: message.queueOffset, sinceMs: message.storedMs, message };
    }
  }
}

/** The body of a checkpoint, which notes a delivery, or of an acknowledgement. */
interface PopNote {
  /** Group, topic and queue. */
  readonly c: string;
  readonly t: string;
  readonly q: number;
  /** When it was received, and for how long it stays invisible. */
  readonly pt: number;
  readonly it: number;
  /** A checkpoint's first offset, each message's distance from it, and a bit for each that was acknowledged. */
  readonly so: number;
  readonly d?: number[];
  readonly bm: number;
  /** The acknowledged offset, or offsets. */
  readonly ao: number;
  readonly aol?: number[];
}

async function* popNotes(reader: Reader, query: PutOffQuery): AsyncIterable<PopNote> {
  const queue = { topic: DELAY_TOPICS.timers, broker: query.broker, queueId: 0 };
  for await (const { properties, body } of recordsSince(reader, queue, query)) {
    if (!properties.REAL_TOPIC?.startsWith('rmq_sys_REVIVE_LOG_') || !body.includes(query.group)) continue;
    const note: PopNote = JSON.parse(body.toString());
    if (note.c === query.group) yield note;
  }
}

export async function hasPopped(reader: Reader, query: PutOffQuery): Promise<boolean> {
  for await (const _ of popNotes(reader, query)) return true;
  return false;
}

/** What the group's pop and gRPC consumers received and have not acknowledged. */
export async function unacknowledged(
  reader: Reader,
  query: PutOffQuery,
): Promise<(PutOff & { dueMs: number })[]> {
  const { broker } = query;
  const open = new Map<string, PutOff & { dueMs: number }>();
  for await (const { t, q, pt, it, so, d = [], bm, ao, aol = [ao] } of popNotes(reader, query)) {
    const nameOf = (offset: number): string => `${t} ${q} ${offset} ${pt}`;
    if (d.length === 0) for (const offset of aol) open.delete(nameOf(offset));
    for (const [index, distance] of d.entries()) {
      const [queue, offset] = [{ topic: t, broker, queueId: q }, so + distance];
      if ((bm & (1 << index)) === 0) open.set(nameOf(offset), { queue, offset, sinceMs: pt, dueMs: pt + it });
    }
  }
  return [...open.values()];
}
