import type { StoredMessage } from '../../../broker/message.js';
import type { Reader } from '../../../broker/reader.js';
import { scanQueue } from '../../../broker/scan.js';
import { keptSinceMs, offsetSince } from '../../../inspect/queue-search.js';
import { type Queue, queueName } from '../../../model/queue.js';
import { allFinished, chunks } from '../../../util/collections.js';
import type { Ports } from '../../context.js';
import type { Report } from '../report.js';
import { DAY_MS } from './zone.js';

const QUEUES_AT_ONCE = 16;
const DEFAULT_RETENTION_MS = 3 * DAY_MS;

export type PageVisitor = (queue: Queue, page: readonly StoredMessage[]) => void;

/** The offsets `[from, to)` that were read, or are about to be. */
interface Stretch {
  readonly queue: Queue;
  from: number;
  to: number;
}

/** Reads a topic in up to three parts: the window, what came after it, and what came before. */
export class TopicScan {
  readonly brokers = new Set<string>();
  private readonly stretches = new Map<string, Stretch>();
  private readonly failed = new Set<Stretch>();
  private readonly reader: Reader;
  private routeFailed = false;

  constructor(
    private readonly ports: Ports,
    private readonly topic: string,
    private readonly report: Report,
    private readonly signal: AbortSignal | undefined,
  ) {
    this.reader = ports.reader;
  }

  /** Whether every queue gave all that was asked of it. */
  get complete(): boolean {
    return !this.routeFailed && this.failed.size === 0;
  }

  /** Fixes where the window ends on each queue. Rows read after this include those of all its messages. */
  async plan(sinceMs: number | undefined, nowMs: number): Promise<void> {
    await this.route();
    await this.each(async (stretch) => {
      const range = await this.reader.range(stretch.queue);
      stretch.from = sinceMs
        ? await offsetSince(this.reader, stretch.queue, range, sinceMs, nowMs)
        : range.min;
      stretch.to = range.max;
    });
  }

  readWindow(visit: PageVisitor): Promise<void> {
    return this.each(({ queue, from, to }) => this.read(queue, from, to, visit));
  }

  async readLater(visit: PageVisitor): Promise<void> {
    const routed = await this.report.orGap(this.topic, () => this.route().then(() => true));
    this.routeFailed ||= !routed;
    await this.each(async (stretch) => {
      const { max } = await this.reader.range(stretch.queue);
      await this.read(stretch.queue, stretch.to, max, visit);
      stretch.to = Math.max(stretch.to, max);
    });
  }

  readEarlier(visit: PageVisitor): Promise<void> {
    return this.each(async (stretch) => {
      const { min } = await this.reader.range(stretch.queue);
      await this.read(stretch.queue, min, stretch.from, visit);
      stretch.from = Math.min(stretch.from, min);
    });
  }

  /** Every queue still holds all that it stored from this time on; 0 if nothing has expired. */
  async keptSinceMs(): Promise<number> {
    let latestMs = 0;
    await this.each(async ({ queue }) => {
      const sinceMs = await keptSinceMs(this.ports, queue);
      latestMs = Math.max(latestMs, sinceMs);
    });
    return latestMs;
  }

  /** A topic that was moved or made anew shows no expiry, yet knows nothing of rows older than this. */
  async reachMs(): Promise<number> {
    const { brokers, clock } = this.ports;
    const settings = await Promise.allSettled([...this.brokers].map((broker) => brokers.settings(broker)));
    const retentions = settings.map((each) =>
      each.status === 'fulfilled' ? each.value.retentionMs : DEFAULT_RETENTION_MS,
    );
    let earliestMs = clock.nowMs() - Math.min(...retentions);
    await this.each(async ({ queue, from }) => {
      const [oldest] = (await this.reader.pull(queue, from, 1)).messages;
      earliestMs = Math.min(earliestMs, oldest?.storedMs ?? earliestMs);
    });
    return earliestMs;
  }

  /** A queue that joins the route meanwhile is read from its start. */
  private async route(): Promise<void> {
    for (const queue of await this.reader.queues(this.topic)) {
      this.brokers.add(queue.broker);
      if (!this.stretches.has(queueName(queue)))
        this.stretches.set(queueName(queue), { queue, from: 0, to: 0 });
    }
  }

  private async read(queue: Queue, from: number, to: number, visit: PageVisitor): Promise<void> {
    for await (const page of scanQueue(this.reader, queue, from, to, this.signal)) {
      visit(queue, page);
      this.report.recordsRead += page.length;
    }
  }

  /** A queue that has failed is left alone from then on, since reading part of it twice would invent duplicates. */
  private async each(work: (stretch: Stretch) => Promise<void>): Promise<void> {
    for (const group of chunks([...this.stretches.values()], QUEUES_AT_ONCE)) {
      await allFinished(
        group
          .filter((stretch) => !this.failed.has(stretch))
          .map(async (stretch) => {
            const place = `${this.topic} on ${stretch.queue.broker}`;
            if (!(await this.report.orGap(place, () => work(stretch).then(() => true))))
              this.failed.add(stretch);
          }),
      );
    }
  }
}
