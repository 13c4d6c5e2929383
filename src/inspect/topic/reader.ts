import type { StoredMessage } from '../../broker/message.js';
import type { Reader } from '../../broker/reader.js';
import { scanQueue } from '../../broker/scan.js';
import { hasCode, RmqtxError } from '../../model/errors.js';
import { type Anchor, type Queue, queueName } from '../../model/queue.js';
import { forEachConcurrently } from '../../util/collections.js';
import type { Reading } from '../reading.js';
import { keptSinceMs, offsetSince, type Searcher } from './times.js';

const QUEUES_AT_ONCE = 16;
const DEFAULT_RETENTION_MS = 72 * 3_600_000;
const IF_GONE =
  'if it is gone for good, run once: rmqtx reconcile --adopt-cluster (with no ledger, run this again)';

/** Returns true to read no further. */
export type PageVisitor = (queue: Queue, page: readonly StoredMessage[]) => unknown;

export interface TopicReaderOptions {
  /** Gets the gaps, and the count of records. */
  readonly reading: Reading;
  /** Queues that the topic has had. A name server forgets a broker that is down, and only these tell of it. */
  readonly known?: readonly Queue[];
  /** Reads this queue alone, which needs no name server. */
  readonly only?: Queue;
  readonly signal?: AbortSignal;
}

/** Differs for another record at the same offset, as after a broker has lost data. */
export function recordIdentity({ commitLogOffset, storedMs, messageId }: StoredMessage): string {
  return `${commitLogOffset}:${storedMs}:${messageId}`;
}

export async function stillHolds(reader: Reader, queue: Queue, anchors: readonly Anchor[]): Promise<boolean> {
  for (const { offset, identity } of anchors) {
    const { messages, min } = await reader.pull(queue, offset, 1);
    // A record that has expired was not lost.
    if (offset >= min && (messages[0] && recordIdentity(messages[0])) !== identity) return false;
  }
  return true;
}

/** The offsets `[from, to)` that were read, or are about to be. */
interface Stretch {
  readonly from: number;
  readonly to: number;
  readonly anchors: readonly Anchor[];
}

/**
 * Reads a topic on every broker of its route, in up to three parts: a window, what came after it, and what came
 * before. A message is absent only if `readLater` has run and the reader is still `complete`.
 */
export class TopicReader {
  /** Those that the route has listed. */
  readonly brokers = new Set<string>();
  private readonly queuesByName = new Map<string, Queue>();
  private readonly stretches = new Map<Queue, Stretch>();
  private readonly failed = new Set<Queue>();
  private routeFailed = false;

  constructor(
    private readonly ports: Searcher,
    private readonly topic: string,
    private readonly options: TopicReaderOptions,
  ) {
    this.include(options.only ? [options.only] : (options.known ?? []));
  }

  /** Whether every queue gave all that was asked of it. */
  get complete(): boolean {
    return !this.routeFailed && this.failed.size === 0;
  }

  /** Every queue that it knows of, in the route or not. */
  get queues(): Queue[] {
    return [...this.queuesByName.values()];
  }

  /** Adds the queues that are new in the route, and makes a gap of each that has left it. Throws without a route. */
  async route(): Promise<readonly Queue[]> {
    const { topic, options } = this;
    if (options.only) return [options.only];
    const routed = await this.ports.reader.queues(topic).catch((error: unknown) => {
      if (!hasCode(error, 'TOPIC_NOT_FOUND') || this.queuesByName.size === 0) throw error;
      throw new RmqtxError(error.code, error.message, { hint: `check that its broker is up; ${IF_GONE}` });
    });
    this.include(routed);
    for (const { broker } of routed) this.brokers.add(broker);
    const names = new Set(routed.map(queueName));
    await this.each(async (queue) => {
      if (names.has(queueName(queue))) return;
      const isCut = routed.some(({ broker }) => broker === queue.broker);
      const what = isCut ? `queue ${queue.queueId} of ${queue.broker}` : queue.broker;
      throw new RmqtxError('BROKER_UNREACHABLE', `${what} has left the route of ${topic}`, {
        hint: `bring it back; ${IF_GONE}`,
      });
    });
    return routed;
  }

  /** Fixes the window on each queue: from that time, or from its start, to its present end. */
  async plan(sinceMs: number | undefined): Promise<void> {
    const { reader, clock } = this.ports;
    await this.route();
    await this.each(async (queue) => {
      const range = await reader.range(queue);
      const from = sinceMs
        ? await offsetSince(reader, queue, range, sinceMs, await clock.nowMs())
        : range.min;
      this.stretches.set(queue, { from, to: range.max, anchors: await this.anchorBefore(queue, range) });
    });
  }

  readWindow(visit: PageVisitor): Promise<void> {
    return this.each(async (queue) => {
      const { from, to } = this.stretches.get(queue) as Stretch;
      await this.read(queue, from, to, visit);
    });
  }

  /** Reads on to the end of all that the brokers have stored by now, which they may take a while to show. */
  async readLater(visit: PageVisitor): Promise<void> {
    const { reader } = this.ports;
    if (!(await this.options.reading.orGap(this.topic, () => this.route()))) this.routeFailed = true;
    const shown = new Map<string, Promise<void>>();
    await this.each(async (queue) => {
      if (!shown.has(queue.broker)) shown.set(queue.broker, reader.dispatched(queue.broker));
      await shown.get(queue.broker);
      const range = await reader.range(queue);
      const before = this.stretches.get(queue) ?? { from: range.min, to: range.min, anchors: [] };
      const anchors = range.max > before.to ? await this.anchorBefore(queue, range) : before.anchors;
      await this.read(queue, before.to, range.max, visit);
      if (range.max < before.to || !(await stillHolds(reader, queue, before.anchors)))
        throw lostRecords(queue);
      this.stretches.set(queue, { from: before.from, to: range.max, anchors });
    });
  }

  readEarlier(visit: PageVisitor): Promise<void> {
    return this.each(async (queue) => {
      const stretch = this.stretches.get(queue) as Stretch;
      const { min } = await this.ports.reader.range(queue);
      await this.read(queue, min, stretch.from, visit);
      this.stretches.set(queue, { ...stretch, from: Math.min(stretch.from, min) });
    });
  }

  /** Every queue still holds all that it stored from this time on; 0 if nothing has expired. Ask it after reading. */
  async keptSinceMs(): Promise<number> {
    const times = [0];
    await this.each(async (queue) => times.push(await keptSinceMs(this.ports, queue)));
    return Math.max(...times);
  }

  /** A topic that was moved or made anew shows no expiry, yet knows nothing of times before this. */
  async reachMs(): Promise<number> {
    const { reader, brokers, clock } = this.ports;
    const settings = await Promise.allSettled([...this.brokers].map((broker) => brokers.settings(broker)));
    const retentions = settings.map((each) =>
      each.status === 'fulfilled' ? each.value.retentionMs : DEFAULT_RETENTION_MS,
    );
    const times = [(await clock.nowMs()) - Math.min(...retentions)];
    await this.each(async (queue) => {
      const { messages } = await reader.pull(queue, (this.stretches.get(queue) as Stretch).from, 1);
      times.push(...messages.map(({ storedMs }) => storedMs));
    });
    return Math.min(...times);
  }

  /** A queue whose work fails is a gap, and is left alone from then on: reading part of it twice would invent copies. */
  each(work: (queue: Queue) => Promise<unknown>): Promise<void> {
    const queues = this.queues.filter((queue) => !this.failed.has(queue));
    return forEachConcurrently(queues, QUEUES_AT_ONCE, async (queue) => {
      const place = `${this.topic} on ${queue.broker}`;
      if (!(await this.options.reading.orGap(place, () => work(queue).then(() => true))))
        this.failed.add(queue);
    });
  }

  /** For a caller that keeps its own positions, within `each`. */
  async read(queue: Queue, from: number, to: number, visit: PageVisitor): Promise<void> {
    const { reading, signal } = this.options;
    for await (const page of scanQueue(this.ports.reader, queue, from, to, signal)) {
      reading.recordsRead += page.length;
      if ((await visit(queue, page)) === true) return;
    }
  }

  private include(queues: readonly Queue[]): void {
    for (const queue of queues) {
      if (!this.queuesByName.has(queueName(queue))) this.queuesByName.set(queueName(queue), queue);
    }
  }

  private async anchorBefore(queue: Queue, { min, max }: { min: number; max: number }): Promise<Anchor[]> {
    if (min === max) return [];
    const [last] = (await this.ports.reader.pull(queue, max - 1, 1)).messages;
    if (last === undefined) throw lostRecords(queue);
    return [{ offset: max - 1, identity: recordIdentity(last) }];
  }
}

export function lostRecords(queue: Queue): RmqtxError {
  return new RmqtxError('BROKER_ERROR', `${queueName(queue)} lost records while it was being read`, {
    hint: 'its master may have changed; run the command again',
  });
}
