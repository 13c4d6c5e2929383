import type { StoredMessage } from '../../broker/message.js';
import type { Reader } from '../../broker/reader.js';
import { scanQueue } from '../../broker/scan.js';
import type { KeyFrom } from '../../inspect/key-from.js';
import { CLOCK_MARGIN_MS } from '../../inspect/queue-search.js';
import { hasCode, RmqtxError } from '../../model/errors.js';
import { type Queue, queueName } from '../../model/queue.js';
import { validateGroup } from '../../model/validate.js';
import type { Finding } from '../../model/verdict.js';
import { allFinished } from '../../util/collections.js';
import type { Report } from './report.js';

export const CONSUMERS_UNCHECKED =
  'Consumers were not checked; --consumer-group G follows keys past the topic.';

/** Where a failed message waits out its delay, before it reaches the group's retry topic. */
const SCHEDULE = { topic: 'SCHEDULE_TOPIC_XXXX', longestDelayMs: 2 * 3_600_000, levels: 18 };
/** A broker that was down delivers late. */
const SCHEDULE_SLACK_MS = 3_600_000;

export interface ConsumptionOptions {
  readonly group: string;
  readonly topic: string;
  readonly keyFrom: KeyFrom;
  readonly signal: AbortSignal | undefined;
}

/** How far a consumer group has come with one topic, and which keys it has failed on. */
export class Consumption {
  /** Whether the group has ever reported an offset on the topic. */
  subscribed = false;
  private behind = false;
  private readonly offsets = new Map<string, number>();
  private readonly retrying = new Set<string>();
  private readonly dead = new Set<string>();
  private readonly retryTopic: string;
  /** Consumers that pop, as gRPC ones do, have a retry topic for each topic, named in one of two ways. */
  private readonly popRetryTopics: readonly string[];

  constructor(
    private readonly reader: Reader,
    private readonly options: ConsumptionOptions,
  ) {
    validateGroup(options.group);
    this.retryTopic = `%RETRY%${options.group}`;
    this.popRetryTopics = ['_', '+'].map((joint) => this.retryTopic + joint + options.topic);
  }

  /** Whether every delivered key is also consumed. */
  get caughtUp(): boolean {
    return !this.behind && this.retrying.size + this.dead.size === 0;
  }

  /** Follows the way that a failing message takes, so that one on the move shows in at least one place. */
  async read(report: Pick<Report, 'orGap'>): Promise<void> {
    const { group, topic } = this.options;
    const place = `group ${group}`;
    await report.orGap(place, async () => {
      for (const queue of await this.reader.queues(topic)) {
        await report.orGap(`${place} on ${queue.broker}`, () => this.readOffset(queue));
      }
    });
    await report.orGap(`retries of ${place}`, () => this.readRetries());
    await report.orGap(`dead letters of ${place}`, async () => {
      for (const queue of await this.queuesOf(`%DLQ%${group}`)) {
        await this.scan(queue, 0, (message) => {
          for (const key of this.keysOf(message)) this.dead.add(key);
        });
      }
    });
  }

  /** The first offset that the group has yet to consume. A queue that couldn't be asked accuses nobody. */
  offsetOn(queue: Queue): number {
    return this.offsets.get(queueName(queue)) ?? Number.POSITIVE_INFINITY;
  }

  failedOn(key: string): boolean {
    return this.dead.has(key) || this.retrying.has(key);
  }

  /** What a finding becomes once its key is followed past the topic. */
  follow(finding: Finding, reached: boolean): Finding {
    const { key, verdict } = finding;
    const { group } = this.options;
    if (verdict !== 'delivered') return finding;
    if (this.dead.has(key))
      return { ...finding, verdict: 'dead-lettered', detail: `group ${group} gave up on it` };
    if (reached && !this.retrying.has(key)) return finding;
    const detail = reached
      ? `group ${group} failed on it, and will retry`
      : `group ${group} has not reached it`;
    return { ...finding, verdict: 'unconsumed', detail };
  }

  private async readOffset(queue: Queue): Promise<void> {
    const offset = await this.reader.groupOffset(this.options.group, queue);
    this.subscribed ||= offset !== undefined;
    this.offsets.set(queueName(queue), offset ?? 0);
    this.behind ||= (offset ?? 0) < (await this.reader.range(queue)).max;
  }

  private async readRetries(): Promise<void> {
    const { group } = this.options;
    const queues = (
      await allFinished([this.retryTopic, ...this.popRetryTopics].map((each) => this.queuesOf(each)))
    ).flat();
    const offsets = await allFinished(queues.map((queue) => this.reader.groupOffset(group, queue)));
    const sinceMs = Date.now() - SCHEDULE.longestDelayMs - SCHEDULE_SLACK_MS - CLOCK_MARGIN_MS;
    const delayed = await this.delayedSince(
      sinceMs,
      queues.filter(({ topic }) => topic === this.retryTopic),
    );
    for (const [index, queue] of queues.entries()) {
      const offset = offsets[index] ?? 0;
      const from = delayed.size === 0 ? offset : Math.min(offset, await this.reader.offsetAt(queue, sinceMs));
      await this.scan(queue, from, (message) => {
        for (const key of this.keysOf(message)) {
          if (message.queueOffset >= offset) this.retrying.add(key);
          if (message.storedMs > (delayed.get(key) ?? Number.POSITIVE_INFINITY)) delayed.delete(key);
        }
      });
    }
    for (const key of delayed.keys()) this.retrying.add(key);
  }

  /** When each key was last put off. Its delay is over once the retry topic has a later record of it. */
  private async delayedSince(sinceMs: number, retryQueues: readonly Queue[]): Promise<Map<string, number>> {
    const delayed = new Map<string, number>();
    const queues = [...new Set(retryQueues.map(({ broker }) => broker))].flatMap((broker) =>
      Array.from({ length: SCHEDULE.levels }, (_, queueId) => ({ topic: SCHEDULE.topic, broker, queueId })),
    );
    await allFinished(
      queues.map(async (queue) =>
        this.scan(queue, await this.reader.offsetAt(queue, sinceMs), (message) => {
          if (message.properties.REAL_TOPIC !== this.retryTopic) return;
          for (const key of this.keysOf(message))
            delayed.set(key, Math.max(message.storedMs, delayed.get(key) ?? 0));
        }),
      ),
    );
    return delayed;
  }

  /** A group's retry and dead-letter topics mix all the topics that it reads. */
  private keysOf(message: StoredMessage): string[] {
    const { topic, keyFrom } = this.options;
    const origin = message.properties.RETRY_TOPIC ?? message.properties.DLQ_ORIGIN_TOPIC ?? topic;
    return origin === topic || this.popRetryTopics.includes(origin) ? keyFrom(message) : [];
  }

  /** These topics come into being on first use. */
  private queuesOf(topic: string): Promise<readonly Queue[]> {
    return this.reader
      .queues(topic)
      .catch((error) => (hasCode(error, 'TOPIC_NOT_FOUND') ? [] : Promise.reject(error)));
  }

  private async scan(queue: Queue, from: number, visit: (message: StoredMessage) => void): Promise<void> {
    const { min, max } = await this.reader.range(queue);
    for await (const page of scanQueue(this.reader, queue, Math.max(min, from), max, this.options.signal)) {
      page.forEach(visit);
    }
  }
}

/** A mistyped group looks just like one that has not started, so neither may pass for clean. */
export function unknownGroup(topics: readonly string[]): RmqtxError {
  return new RmqtxError('FAILED', `it has never reported an offset on ${topics.join(', ')}`, {
    hint: 'check the name, and that the group has run; a broadcasting group keeps its offsets to itself',
  });
}
