import type { BrokerSettings } from '../broker/brokers.js';
import type { Direct } from '../broker/cluster.js';
import { discardLogOf, halfLogIn } from '../broker/half-log.js';
import type { Message, StoredMessage } from '../broker/message.js';
import { type HalfRecord, unlessDenied } from '../broker/reader.js';
import { scanQueue } from '../broker/scan.js';
import { RmqtxError } from '../model/errors.js';
import { contentDigest } from '../model/event.js';
import type { Queue } from '../model/queue.js';
import type { HalfFate } from '../model/verdict.js';
import type { Clock } from '../util/clock.js';
import { allFinished } from '../util/collections.js';
import { brokerNames } from './broker-names.js';
import { checkSchedules, DEFAULT_SCHEDULE } from './check-schedule.js';
import { offsetSince } from './topic/times.js';

type Ports = Direct & { readonly clock: Clock };

/** Without a field, halves of any topic, producer group or tag match. */
export interface HalfQuery {
  readonly topic?: string;
  readonly group?: string;
  readonly tag?: string;
  readonly signal?: AbortSignal;
}

/** What to keep of a record, if anything. The record itself shares memory with its page. */
export type Keep<Kept> = (record: HalfRecord) => Kept | undefined;

/** An audit's repair claims keys with halves of this group. No listing has them, unless it asks for the group. */
export const REPAIR_GROUP = 'rmqtx-repair';
/** A list holds no more than this many. */
export const MAX_HALVES = 200_000;
const DEFAULT_END_LAG_MS = 6000;
/** A broker tells its time in whole seconds. */
const CLOCK_GRAIN_MS = 500;

/** The same for every copy of a half, and for the message that it becomes. */
export function identityOf(message: Message): string {
  return message.messageId || `${message.bornMs}-${contentDigest(message)}`;
}

/** The brokers that may hold a topic's halves, or any topic's. Never empty. */
export async function brokersFor(ports: Ports, topic?: string): Promise<string[]> {
  if (topic === undefined) return brokerNames(ports);
  return [...new Set((await ports.reader.queues(topic)).map(({ broker }) => broker))];
}

/** Undefined without the grant to read them. */
export function settingsOf({ brokers }: Ports, broker: string): Promise<BrokerSettings | undefined> {
  return unlessDenied(brokers.settings(broker));
}

export function halfLogOf({ reader, brokers }: Ports, broker: string): Promise<Queue> {
  return halfLogIn(reader, broker, brokers.settings(broker));
}

/** The halves that the broker will ask about again. One that was ended seconds ago may still be among them. */
export function readPending({ reader }: Ports, broker: string, query: HalfQuery): AsyncIterable<HalfRecord> {
  return matching(reader.pendingHalves(broker, query.topic, query.signal), query);
}

/** The halves that the broker gave up on. One may since have been resumed or delivered. */
export function readDiscarded(
  { reader }: Ports,
  broker: string,
  query: HalfQuery,
): AsyncIterable<HalfRecord> {
  return matching(reader.discardedHalves(broker, query.topic, query.signal), query);
}

/** The pending halves, then the discarded ones, so that one that is discarded meanwhile shows at least once. */
export async function* readHeld(
  ports: Ports,
  broker: string,
  query: HalfQuery,
): AsyncIterable<HalfRecord & { fate: HalfFate }> {
  const schedule = (await checkSchedules(ports, [broker])).get(broker) ?? DEFAULT_SCHEDULE;
  for await (const record of readPending(ports, broker, query)) {
    // A broker that may drop a half without trace won't do so before it has used up its checks.
    const isYoung = ports.clock.nowMs() - record.half.storedMs < schedule.checkMax * schedule.checkIntervalMs;
    yield { ...record, fate: record.state === 'pending' || isYoung ? 'pending' : 'unknown' };
  }
  for await (const record of readDiscarded(ports, broker, query)) yield { ...record, fate: 'discarded' };
}

/**
 * A 5.x broker keeps ends in memory for some seconds, during which a committed half reads as pending.
 * So a half that was stored that recently is listed only if it is still there afterwards.
 */
export async function listPending<Kept>(
  ports: Ports,
  broker: string,
  query: HalfQuery,
  keep: Keep<Kept>,
): Promise<Kept[]> {
  let newestMs = 0;
  const first = await collect(readPending(ports, broker, query), (record) => {
    const kept = keep(record);
    if (kept !== undefined) newestMs = Math.max(newestMs, record.half.storedMs);
    return kept;
  });
  const endLagMs = first.size === 0 ? 0 : ((await settingsOf(ports, broker))?.endLagMs ?? DEFAULT_END_LAG_MS);
  if (endLagMs === 0) return [...first.values()];
  const quietMs = ((await unlessDenied(ports.brokers.nowMs(broker))) ?? newestMs) - CLOCK_GRAIN_MS - newestMs;
  if (quietMs > endLagMs) return [...first.values()];
  await ports.clock.sleep(endLagMs - Math.max(0, quietMs), query.signal);
  const keepAgain: Keep<Kept> = (record) => (first.has(nameOf(record)) ? keep(record) : undefined);
  return [...(await collect(readPending(ports, broker, query), keepAgain)).values()];
}

export async function listDiscarded<Kept>(
  ports: Ports,
  broker: string,
  query: HalfQuery,
  keep: Keep<Kept>,
): Promise<Kept[]> {
  return [...(await collect(readDiscarded(ports, broker, query), keep)).values()];
}

/** Every half of a topic that the broker keeps, ended or not: one record for its send, and one for each check. */
export async function* readHalfLog(
  ports: Ports,
  broker: string,
  { topic, sinceMs, from, to, signal }: HalfQuery & { sinceMs?: number; from?: number; to?: number },
): AsyncIterable<StoredMessage[]> {
  const { reader, clock } = ports;
  const log = await halfLogOf(ports, broker);
  const range = await reader.range(log);
  const start = from ?? (sinceMs ? await offsetSince(reader, log, range, sinceMs, clock.nowMs()) : range.min);
  for await (const page of scanQueue(reader, log, start, to ?? range.max, signal)) {
    yield page.filter((half) => topic === undefined || half.topic === topic);
  }
}

/** Follows one broker's discards. With nothing new, a read costs it two offset requests. */
export class DiscardFeed {
  private place: { next: number; readonly newFrom: number } | undefined;

  constructor(
    private readonly ports: Ports,
    private readonly broker: string,
  ) {}

  /** The first read also gives the discards of the last `withinMs()`, which are not new. */
  async *read(
    withinMs: () => Promise<number | undefined>,
    signal?: AbortSignal,
  ): AsyncIterable<{ halves: readonly StoredMessage[]; isNew: boolean }> {
    const { reader, clock } = this.ports;
    const log = discardLogOf(this.broker);
    const range = await reader.range(log);
    // Offsets go back when a broker loses its store.
    if (this.place === undefined || this.place.next > range.max) {
      const [ageMs, nowMs] = [await withinMs(), clock.nowMs()];
      const next =
        ageMs === undefined ? range.max : await offsetSince(reader, log, range, nowMs - ageMs, nowMs);
      this.place = { next, newFrom: range.max };
    }
    const { place } = this;
    for (const end of [place.newFrom, range.max]) {
      for await (const halves of scanQueue(reader, log, Math.max(place.next, range.min), end, signal)) {
        yield {
          halves: halves.filter((half) => half.producerGroup !== REPAIR_GROUP),
          isNew: end > place.newFrom,
        };
        place.next = (halves.at(-1) as StoredMessage).queueOffset + 1;
      }
    }
  }
}

/**
 * Confirms absences while producers go on. A half that is committed meanwhile shows among the halves or on the
 * topic only if they are read in that order, and reading the topic can turn up a broker that has just joined.
 */
export async function halvesThenTopic(steps: {
  brokers(): Iterable<string>;
  readHalves(broker: string): Promise<unknown>;
  readTopic(): Promise<unknown>;
}): Promise<void> {
  const asked = new Set<string>();
  const unasked = (): string[] => [...new Set(steps.brokers())].filter((broker) => !asked.has(broker));
  do {
    const brokers = unasked();
    for (const broker of brokers) asked.add(broker);
    await allFinished(brokers.map((broker) => steps.readHalves(broker)));
    await steps.readTopic();
  } while (unasked().length > 0);
}

async function* matching(records: AsyncIterable<HalfRecord>, query: HalfQuery): AsyncIterable<HalfRecord> {
  const { group, tag, signal } = query;
  for await (const record of records) {
    if (signal?.aborted) throw new RmqtxError('ABORTED', 'stopped while reading the halves');
    if (record.group === REPAIR_GROUP && group !== REPAIR_GROUP) continue;
    if ((group ?? record.group) === record.group && (tag ?? record.half.tag) === record.half.tag)
      yield record;
  }
}

/** One entry a half: its latest record wins. */
async function collect<Kept>(
  records: AsyncIterable<HalfRecord>,
  keep: Keep<Kept>,
): Promise<Map<string, Kept>> {
  const halves = new Map<string, Kept>();
  for await (const record of records) {
    const kept = keep(record);
    if (kept === undefined || halves.set(nameOf(record), kept).size <= MAX_HALVES) continue;
    throw new RmqtxError('BAD_INPUT', `more than ${MAX_HALVES} halves on ${record.broker} match`, {
      hint: 'narrow it with --topic, --group or --since',
    });
  }
  return halves;
}

function nameOf({ half }: HalfRecord): string {
  return [half.topic, identityOf(half)].join(' ');
}
