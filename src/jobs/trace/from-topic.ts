import { isUtf8 } from 'node:buffer';
import type { Message, StoredMessage } from '../../broker/message.js';
import type { Copy } from '../../inspect/consumers.js';
import { readWaiting } from '../../inspect/delayed.js';
import { identityOf, readHalfLog } from '../../inspect/halves.js';
import { fromKeys, type KeyFrom } from '../../inspect/key-from.js';
import { placeOf } from '../../inspect/key-places.js';
import { findKeys } from '../../inspect/topic/search.js';
import { RmqtxError } from '../../model/errors.js';
import { type Queue, queueName } from '../../model/queue.js';
import { isoTime } from '../../util/clock.js';
import { allFinished } from '../../util/collections.js';
import { plural } from '../../util/text.js';
import type { Ports } from '../context.js';
import { isTraced, type Step, type Timeline, type TracedKey } from './timeline.js';

const MAX_BODY_BYTES = 16 * 1024;
const MAX_KEPT = 1000;

/** The copies of one key. */
export class Copies {
  /** An event is a key and a tag, so only messages of one tag are copies of each other. */
  readonly byTag = new Map<string | undefined, number>();
  readonly identities = new Set<string>();
  /** The last one on each queue. */
  readonly places = new Map<string, Copy>();
  /** Of messages with the key that `--tag` left out. */
  readonly otherTags = new Set<string | undefined>();
  /** Whether these are all that the topic keeps. */
  counted = true;
  /** There is none, but one could have expired. */
  expired = false;

  constructor(
    private readonly traced: TracedKey,
    private readonly timeline: Timeline,
  ) {}

  add(message: StoredMessage, queue: Queue): void {
    const { storedMs: atMs, queueOffset: offset, tag } = message;
    if (tag !== (this.traced.tag ?? tag)) {
      if (this.otherTags.size < MAX_KEPT) this.otherTags.add(tag);
      return;
    }
    const place = queueName(queue);
    this.byTag.set(tag, (this.byTag.get(tag) ?? 0) + 1);
    this.identities.add(identityOf(message));
    if (offset > (this.places.get(place)?.offset ?? -1)) this.places.set(place, { queue, offset });
    const detail = `${this.traced.nameOf(message)} visible at ${place} offset ${offset}`;
    this.timeline.add({ atMs, source: 'broker', step: 'copy', detail, tag, ...bodyOf(message) });
  }
}

function bodyOf(message: Message): Pick<Step, 'body' | 'bodyBytes'> {
  try {
    const { body } = message;
    return { body: isUtf8(body) ? body.toString('utf8', 0, MAX_BODY_BYTES) : null, bodyBytes: body.length };
  } catch {
    return { body: null };
  }
}

/** The messages that the brokers' key indexes list; undefined if one of them may not list all. */
export async function lookUpCopies(
  { reader }: Ports,
  brokers: readonly string[],
  { topic, key, keyFrom, sinceMs = 0 }: TracedKey,
): Promise<{ message: StoredMessage; queue: Queue }[] | undefined> {
  const lists = await allFinished(
    brokers.map(async (broker) =>
      (await reader.lookUp(broker, topic, key).catch(() => undefined))
        ?.filter((message) => message.storedMs >= sinceMs && keyFrom(message).includes(key))
        .map((message) => ({ message, queue: { topic, broker, queueId: message.queueId } })),
    ),
  );
  return lists.includes(undefined) ? undefined : lists.flatMap((each) => each ?? []);
}

/** Reads the topic, and the messages that are delayed on their way to it. No copy is older than `fromMs`. */
export async function scanCopies(
  ports: Ports,
  { brokers, known, fromMs }: { brokers: readonly string[]; known?: readonly Queue[]; fromMs: number },
  traced: TracedKey,
  copies: Copies,
  timeline: Timeline,
): Promise<void> {
  const { topic, key, tag, sinceMs, signal } = traced;
  const waiting = new Map<string, Step>();
  const unread: [string, unknown][] = [];
  for (const broker of brokers) {
    try {
      for await (const { message, dueMs } of readWaiting(ports, broker, traced)) {
        if (!isTraced(message, traced) || waiting.size >= MAX_KEPT) continue;
        const detail = `${traced.nameOf(message)} is delayed, and due at ${isoTime(dueMs)}`;
        const step = {
          atMs: undefined,
          source: 'broker',
          step: 'pending',
          detail,
          tag: message.tag,
        } as const;
        waiting.set(identityOf(message), { ...step, due: isoTime(dueMs) });
      }
    } catch (error) {
      unread.push([`the delayed messages on ${broker}`, error]);
    }
  }
  let unparsed = 0;
  const keyFrom: KeyFrom = (message) => {
    const keys = traced.keyFrom(message);
    if (keys.unreadable !== undefined && message.tag === (tag ?? message.tag)) unparsed++;
    return keys;
  };
  const { error, absence } = await findKeys(ports, {
    ...{ topic, keyFrom, known, signal },
    keys: new Map([[key, fromMs]]),
    whole: sinceMs === undefined,
    onCopy: (_, message, queue) => copies.add(message, queue),
  });
  for (const [identity, step] of waiting) if (!copies.identities.has(identity)) timeline.add(step);
  if (error !== undefined) timeline.reading.addGap(`topic ${topic}`, error);
  copies.counted = error === undefined;
  if (copies.byTag.size > 0) return;

  // These matter only where the answer would be "no copy".
  for (const [place, failure] of unread) timeline.reading.addGap(place, failure);
  copies.expired = absence(fromMs).kind === 'expired';
  if (unparsed === 0) return;
  copies.counted = false;
  const problem = `${plural(unparsed, 'message')} could not be parsed for a key, and may hold this one`;
  const hint = 'narrow it with --tag or --since, or find the key with --key-from regex:PATTERN';
  timeline.reading.addGap(`messages of ${topic}`, new RmqtxError('FAILED', problem, { hint }));
}

/** The value of `--key-from` with which a message or half of the topic gives the key. */
export async function findPlace(
  ports: Ports,
  brokers: readonly string[],
  { topic, key, keyFrom: given, sinceMs, signal }: TracedKey,
): Promise<string | undefined> {
  let place: string | undefined;
  const keyFrom: KeyFrom = (message) => {
    // Where the user named a place and it holds a key, the same text elsewhere is a coincidence.
    if (given === fromKeys || given(message).length === 0) place ??= placeOf(key, message);
    return place === undefined ? [] : [key];
  };
  await findKeys(ports, { topic, keys: new Map([[key, sinceMs ?? 0]]), keyFrom, signal });
  for (const broker of brokers) {
    if (place !== undefined) break;
    for await (const page of readHalfLog(ports, broker, { topic, sinceMs, signal })) {
      if (page.some((half) => keyFrom(half).length > 0)) break;
    }
  }
  return place;
}
