import type { Cluster } from '../../broker/cluster.js';
import { RmqtxError } from '../../model/errors.js';
import type { Queue } from '../../model/queue.js';
import { validateGroup, validateTopic } from '../../model/validate.js';
import type { KnownQueue } from '../../store/ledger/catalog.js';
import { retry } from '../../util/retry.js';
import type { Context } from '../context.js';
import { requireTransactional } from '../topic/topic.js';
import type { Flight } from './flight.js';

const ROUTE_LIFE_MS = 30_000;

export function validateSendGroup(group: string | undefined, endpoints: string | undefined): void {
  if (group === undefined) return;
  validateGroup(group);
  if (endpoints === undefined) return;
  throw new RmqtxError('USAGE', "over gRPC the producer group is always the topic's name", {
    hint: 'leave the group out',
  });
}

/** The queues for halves, or an error that names the fix. */
export async function transactionalQueues(cluster: Cluster, topic: string): Promise<readonly Queue[]> {
  validateTopic(topic);
  const queues = await cluster.producer.queues(topic);
  await requireTransactional(cluster, topic);
  return queues;
}

/** A sender's view of one topic: its route, and the events that wait for it. */
export class Route {
  readonly group: string;
  readonly waiting: Flight[] = [];
  opening = false;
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
  distrust(queue: Queue | undefined): boolean {
    this.freshUntilMs = Number.NEGATIVE_INFINITY;
    if (queue !== undefined)
      this.avoidedUntilMs.set(queue.broker, this.context.clock.elapsedMs() + ROUTE_LIFE_MS);
    return this.trusted().length > 0;
  }

  private trusted(): KnownQueue[] {
    const nowMs = this.context.clock.elapsedMs();
    return this.routed.filter(({ broker }) => (this.avoidedUntilMs.get(broker) ?? nowMs) <= nowMs);
  }

  assign(flight: Flight): void {
    flight.topicId = this.topicId;
    flight.queue = this.queues.length === 0 ? undefined : this.queues[this.next++ % this.queues.length];
  }

  /** Looks the route up. A topic that has worked before is given time to come back. */
  async open(signal: AbortSignal): Promise<void> {
    const { cluster, ledger, clock } = this.context;
    const lookUp = async (): Promise<KnownQueue[]> => {
      const queues = await transactionalQueues(cluster, this.topic);
      // A broker that dies leaves the route, and only this record then tells reconcile what it can't read.
      const known = await ledger.catalog.remember(this.topic, queues, this.group);
      // A proxy chooses the queue, so none is recorded for the attempt.
      return cluster.transport === 'grpc' ? [] : known;
    };
    this.routed = await (this.topicId === 0 ? lookUp() : retry({ clock, signal }, lookUp));
    const trusted = this.trusted();
    this.queues = trusted.length > 0 ? trusted : this.routed;
    // Short runs would otherwise all start on the first queue.
    if (this.topicId === 0) this.next = clock.nowMs() % 1024;
    this.topicId = ledger.catalog.topicId(this.topic) as number;
    this.freshUntilMs = clock.elapsedMs() + ROUTE_LIFE_MS;
  }
}
