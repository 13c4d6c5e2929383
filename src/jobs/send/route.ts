import type { Cluster } from '../../broker/cluster.js';
import { ReadOnlyError } from '../../broker/producer.js';
import { RmqtxError } from '../../model/errors.js';
import type { Queue } from '../../model/queue.js';
import { validateGroup, validateTopic } from '../../model/validate.js';
import type { KnownQueue } from '../../store/ledger/catalog.js';
import { type Retrying, retry } from '../../util/retry.js';
import type { Context } from '../context.js';
import { requireTransactional } from '../topic/topic.js';
import type { Flight } from './flight.js';

const ROUTE_LIFE_MS = 30_000;
/** A master that is drained for maintenance stays read-only for longer than a restart takes. */
const READ_ONLY_PATIENCE_MS = 120_000;
const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 1000;

export function validateSendGroup(group: string | undefined, endpoints: string | undefined): void {
  if (group === undefined) return;
  validateGroup(group);
  if (endpoints === undefined) return;
  throw new RmqtxError('USAGE', "over gRPC the producer group is always the topic's name", {
    hint: 'leave the group out',
  });
}

/**
 * The queues for halves, or an error that names the fix. A read-only master is waited for, and so is any outage of
 * a topic that has worked before. `onTry` runs before each lookup.
 */
export async function transactionalQueues(
  cluster: Cluster,
  topic: string,
  retrying: Retrying,
  { workedBefore = false, onTry = (): void => {} } = {},
): Promise<readonly Queue[]> {
  validateTopic(topic);
  const lookUp = async (): Promise<readonly Queue[]> => {
    onTry();
    const queues = await cluster.producer.queues(topic);
    await requireTransactional(cluster, topic);
    return queues;
  };
  try {
    return await (workedBefore ? retry(retrying, lookUp) : lookUp());
  } catch (error) {
    if (!(error instanceof ReadOnlyError)) throw error;
    if (!workedBefore) await refuseReadOnlyTopic(cluster, topic);
    return retry({ ...retrying, patienceMs: READ_ONLY_PATIENCE_MS }, lookUp);
  }
}

/** A route looks the same whether the brokers are read-only or the topic is, but the topic's own settings differ. */
async function refuseReadOnlyTopic({ direct }: Cluster, topic: string): Promise<void> {
  if (direct === undefined) return;
  const brokers = await direct.brokers.list([topic]);
  const configs = await Promise.allSettled(brokers.map(({ name }) => direct.topics.config(name, topic)));
  if (configs.length === 0 || configs.some((each) => each.status === 'rejected' || each.value?.writable))
    return;
  throw new RmqtxError('TOPIC_MISMATCH', `topic ${topic} is read-only`, {
    hint: `see its permissions: rmqtx topic describe ${topic}`,
  });
}

/** A sender's view of one topic: its route, and the events that wait for it. */
export class Route {
  readonly group: string;
  readonly waiting: Flight[] = [];
  opening = false;
  /** Since when halves have failed, with none stored. */
  failingSinceMs: number | undefined;
  /** Before the next lookup. It grows while every master fails. */
  private pauseMs = 0;
  /** Keys only: under this much churn, a map's discarded tables would keep finished events alive. */
  private readonly busyKeys = new Set<string>();
  private readonly followers = new Map<string, Flight[]>();
  private topicId = 0;
  private routed: readonly KnownQueue[] = [];
  private queues: readonly KnownQueue[] = [];
  private readonly avoidedUntilMs = new Map<string, number>();
  private next = 0;
  private freshUntilMs = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly context: Context,
    readonly topic: string,
    group: string,
  ) {
    this.group = context.cluster.producer.groupFor(topic, group);
  }

  get fresh(): boolean {
    return this.context.clock.elapsedMs() < this.freshUntilMs;
  }

  /** A key that is already on its way waits its turn, or the second attempt would supersede the first. */
  enter(flight: Flight): void {
    const { key } = flight.event;
    const { size } = this.busyKeys;
    if (this.busyKeys.add(key).size > size) this.waiting.push(flight);
    else if (!this.followers.get(key)?.push(flight)) this.followers.set(key, [flight]);
  }

  leave({ event: { key } }: Flight): void {
    const followers = this.followers.size === 0 ? undefined : this.followers.get(key);
    if (followers === undefined) this.busyKeys.delete(key);
    else this.waiting.push(followers.shift() as Flight);
    if (followers?.length === 0) this.followers.delete(key);
  }

  /** Looks the route up again, and passes over the queue's broker for a while. Returns whether others remain. */
  avoid(queue: Queue | undefined): boolean {
    const nowMs = this.context.clock.elapsedMs();
    this.failingSinceMs ??= nowMs;
    this.freshUntilMs = Number.NEGATIVE_INFINITY;
    if (queue !== undefined) this.avoidedUntilMs.set(queue.broker, nowMs + ROUTE_LIFE_MS);
    if (this.preferred().length > 0) return true;
    this.pauseMs ||= FIRST_PAUSE_MS;
    return false;
  }

  stored(queue: Queue | undefined): void {
    this.failingSinceMs = undefined;
    if (this.pauseMs === 0) return;
    // Of masters that all failed, this one is the first to work again.
    this.pauseMs = 0;
    if (queue !== undefined) this.avoidedUntilMs.delete(queue.broker);
  }

  private preferred(): KnownQueue[] {
    const nowMs = this.context.clock.elapsedMs();
    return this.routed.filter(({ broker }) => (this.avoidedUntilMs.get(broker) ?? nowMs) <= nowMs);
  }

  assign(flight: Flight): void {
    flight.topicId = this.topicId;
    flight.queue = this.queues.length === 0 ? undefined : this.queues[this.next++ % this.queues.length];
  }

  async open(signal: AbortSignal, onTry: () => void): Promise<void> {
    const { cluster, ledger, clock } = this.context;
    const retrying = { clock, signal };
    if (this.pauseMs > 0) await clock.sleep(this.pauseMs, signal);
    this.pauseMs = Math.min(2 * this.pauseMs, LONGEST_PAUSE_MS);
    const queues = await transactionalQueues(cluster, this.topic, retrying, {
      workedBefore: this.topicId !== 0,
      onTry,
    });
    // A broker that dies leaves the route, and only this record then tells reconcile what it can't read.
    const known = await retry(retrying, () => ledger.catalog.remember(this.topic, queues, this.group));
    // A proxy chooses the queue, so none is recorded for the attempt.
    this.routed = cluster.transport === 'grpc' ? [] : known;
    const preferred = this.preferred();
    this.queues = preferred.length > 0 ? preferred : this.routed;
    // Short runs would otherwise all start on the first queue.
    if (this.topicId === 0) this.next = clock.nowMs() % 1024;
    this.topicId = ledger.catalog.topicId(this.topic) as number;
    this.freshUntilMs = clock.elapsedMs() + ROUTE_LIFE_MS;
  }
}
