import type { StoredMessage } from '../../broker/message.js';
import { deadLetterGroupOf, deadLetterQueues, originOf, recordsSince } from '../../broker/retries.js';
import { brokerNames } from '../../inspect/broker-names.js';
import type { KeyFrom } from '../../inspect/key-from.js';
import { hasCode, type RmqtxError } from '../../model/errors.js';
import { type Queue, queueName } from '../../model/queue.js';
import { validateGroup, validateTopic } from '../../model/validate.js';
import { patienceOf, pollUntil, retryUntilStopped } from '../../util/retry.js';
import type { Ports } from '../context.js';
import { Incoming, tagsOf } from './event.js';
import { positionAfter, readOn } from './read-on.js';
import { asOutage } from './tail.js';
import type { ConsumedEvent } from './types.js';

const PAGE = 256;
const POLL_MS = 250;
const TAGS_NAMED = 20;

export interface LookOptions {
  /** A topic, or a group's dead-letter topic. */
  readonly topic: string;
  readonly keyFrom: KeyFrom;
  readonly keys?: readonly string[];
  readonly tag?: readonly string[];
  readonly sinceMs?: number;
  readonly max?: number;
  /** Goes on past the end, until nothing has come for this long. Default: it stops at the end. */
  readonly untilIdleMs?: number;
  readonly signal: AbortSignal;
  print(events: readonly ConsumedEvent[]): Promise<void>;
  onOutage(error: RmqtxError): void;
}

export interface LookSummary {
  received: number;
  /** Some of the tags that the filter left out. */
  readonly otherTags: Set<string>;
}

/** Prints a topic's messages, oldest first, as no group: nothing moves, and no ledger is needed. */
export async function look(ports: Ports, options: LookOptions): Promise<LookSummary> {
  const { reader, clock } = ports;
  const {
    topic,
    keyFrom,
    keys,
    sinceMs,
    max = Number.POSITIVE_INFINITY,
    untilIdleMs,
    signal,
    onOutage,
  } = options;
  const group = deadLetterGroupOf(topic);
  if (group === undefined) validateTopic(topic);
  else validateGroup(group);
  const tags = tagsOf(options.tag);
  const summary: LookSummary = { received: 0, otherTags: new Set() };
  const lastRead = new Map<string, StoredMessage>();
  const queuesNow = async (): Promise<readonly Queue[]> =>
    group === undefined
      ? reader.queues(topic)
      : deadLetterQueues(reader, group, await brokerNames(ports, [topic]));
  const isWanted = (message: StoredMessage): boolean => {
    if (sinceMs !== undefined && message.storedMs < sinceMs) return false;
    if (keys !== undefined && !keyFrom(message).some((key) => keys.includes(key))) return false;
    if (tags === undefined || tags.has(message.tag)) return true;
    if (message.tag !== undefined && summary.otherTags.size < TAGS_NAMED) summary.otherTags.add(message.tag);
    return false;
  };
  async function* recordsOf(queue: Queue): AsyncIterable<StoredMessage> {
    const last = lastRead.get(queueName(queue));
    if (last === undefined) return yield* recordsSince(reader, queue, { sinceMs: sinceMs ?? 0, signal });
    // After a failover, new records may have the offsets of ones that were read.
    const { from } = await readOn(reader, queue, positionAfter(last), 1);
    for await (const message of recordsSince(reader, queue, { offset: from.next, signal }))
      if (from.next > last.queueOffset || message.storedMs > last.storedMs) yield message;
  }
  let busyMs = clock.elapsedMs();
  const readToEnd = async (queues: readonly Queue[]): Promise<void> => {
    const events: Incoming[] = [];
    try {
      for await (const [queue, message] of byTime(queues, recordsOf)) {
        lastRead.set(queueName(queue), message);
        if (!isWanted(message)) continue;
        busyMs = clock.elapsedMs();
        events.push(
          new Incoming(
            group === undefined ? topic : originOf(message, group),
            { message, lane: queue },
            keyFrom,
          ),
        );
        if (++summary.received >= max) return;
        if (events.length >= PAGE) await options.print(events.splice(0));
      }
    } finally {
      await options.print(events);
    }
  };
  const isOver = (): boolean => summary.received >= max || clock.elapsedMs() - busyMs >= (untilIdleMs ?? 0);
  const retrying = {
    clock,
    signal,
    onOutage,
    patienceMs: patienceOf(untilIdleMs !== Number.POSITIVE_INFINITY),
  };
  try {
    await readToEnd(await queuesNow());
    await pollUntil({ clock, intervalMs: POLL_MS, signal }, async () => {
      if (!isOver()) await retryUntilStopped(retrying, () => queuesNow().then(readToEnd).catch(asOutage));
      return isOver();
    });
  } catch (error) {
    // A stop ends a look that has no end of its own. Any other is incomplete.
    if (!signal.aborted || untilIdleMs === undefined || !hasCode(error, 'ABORTED')) throw error;
  }
  return summary;
}

async function* byTime(
  queues: readonly Queue[],
  recordsOf: (queue: Queue) => AsyncIterable<StoredMessage>,
): AsyncIterable<[Queue, StoredMessage]> {
  const heads = await Promise.all(
    queues.map(async (queue) => {
      const records = recordsOf(queue)[Symbol.asyncIterator]();
      return { queue, records, message: (await records.next()).value as StoredMessage | undefined };
    }),
  );
  const timeOf = ({ message }: (typeof heads)[number]): number =>
    message?.storedMs ?? Number.POSITIVE_INFINITY;
  while (heads.length > 0) {
    const first = heads.reduce((a, b) => (timeOf(b) < timeOf(a) ? b : a));
    if (first.message === undefined) return;
    yield [first.queue, first.message];
    first.message = (await first.records.next()).value;
  }
}
