import { RmqtxError } from '../../model/errors.js';
import { type Queue, queueName } from '../../model/queue.js';
import type { Inbox } from '../../store/inbox/inbox.js';
import type { HeldPosition, Position, Positions } from '../../store/inbox/positions.js';
import { allFinished } from '../../util/collections.js';
import { type BrokerGroup, retryArrival, sharedGroup } from './group.js';
import { Progress } from './progress.js';
import { readOn } from './read-on.js';
import { asOutage, startOf, Tail, type Tailing } from './tail.js';
import type { Arrival, Batch, Feed } from './types.js';

/** Starts the id of a member that reads by offset, and so takes a share of the queues. */
export const QUEUE_READER = 'remoting-';

const REBALANCE_MS = 1000;
const ROUTE_LIFE_MS = 10_000;
/** A broker that has left the route is taken to be failing over for this long, and then to be retired. */
const FAILOVER_MS = 20_000;

/** Reads this member's share of the queues by offset, with the positions in the ledger. */
export class QueueFeed implements Feed {
  private readonly tails = new Map<string, Tail>();
  private readonly progress: Progress;
  /** When each broker was last in the route. */
  private readonly routedBrokers = new Map<string, number>();
  private queues: readonly Queue[] = [];
  private others: readonly string[] = [];
  private waker = new AbortController();
  private rebalancedMs = Number.NEGATIVE_INFINITY;
  private routedMs = Number.NEGATIVE_INFINITY;
  private turn = 0;

  constructor(
    private readonly tailing: Tailing,
    private readonly group: BrokerGroup,
    private readonly inbox: Inbox,
    private readonly positions: Positions,
    route: Route,
  ) {
    this.progress = new Progress(tailing, group, inbox);
    this.adopt(route);
  }

  async take(count: number, waitMs: number, isBusy: (lane: unknown) => boolean): Promise<Batch | undefined> {
    const { tailing } = this;
    const { clock } = tailing;
    if (clock.elapsedMs() - this.rebalancedMs >= REBALANCE_MS) await this.rebalance();
    if (waitMs > 0 && this.readyTails().length === 0) {
      this.waker = new AbortController();
      await clock.sleep(waitMs, this.waker.signal);
    }
    await clock.turn();
    const ready = this.readyTails().filter((tail) => !isBusy(tail));
    if (ready.length === 0) return undefined;

    const arrivals: Arrival[] = [];
    const moves: [Tail, Position][] = [];
    // A batch smaller than the number of queues must not always favour the first.
    const order = [...ready.splice(this.turn++ % ready.length), ...ready];
    for (const [index, tail] of order.entries()) {
      const { queue } = tail;
      const { messages, position } = tail.take(Math.ceil((count - arrivals.length) / (order.length - index)));
      if (queue.topic === tailing.topic)
        for (const message of messages) arrivals.push({ message, lane: tail, queue });
      else arrivals.push(...messages.flatMap((message) => retryArrival(tailing, message, tail, queue)));
      if (position === undefined) continue;
      moves.push([tail, position]);
      tail.unrecorded++;
    }
    return {
      arrivals,
      record: async (tx) => {
        for (const [{ queue }, position] of moves) await this.positions.save(tx, queue, position);
      },
      recorded: () => {
        for (const [tail, { next }] of moves) {
          tail.unrecorded--;
          if (this.tails.get(queueName(tail.queue)) === tail) this.progress.note(tail.queue, next ?? 0);
        }
      },
    };
  }

  /** Every queue counts, since its reader may have died a moment ago. */
  async drained(): Promise<boolean> {
    const { tailing } = this;
    this.adopt(await this.group.queues());
    const { queues, others } = this;
    if (others.length > 0) throw sharedGroup(tailing.group, others);
    for (const [broker, atMs] of this.routedBrokers) {
      if (atMs < this.routedMs && this.routedMs - atMs < FAILOVER_MS)
        throw new RmqtxError('BROKER_UNREACHABLE', `broker ${broker} has left the route of ${tailing.topic}`);
    }
    const positions = await this.positions.of(queues);
    const drained = await allFinished(
      queues.map(async (queue, index) => {
        const start = await startOf(tailing, queue, positions[index] as HeldPosition).catch(asOutage);
        const { from, messages } = await readOn(tailing.reader, queue, start, 1).catch(asOutage);
        return messages.length === 0 && from.next === start.next;
      }),
    );
    return !drained.includes(false);
  }

  async close(): Promise<void> {
    for (const tail of this.tails.values()) tail.stop();
    await this.progress.finish();
  }

  private readyTails(): Tail[] {
    const tails = [...this.tails.values()];
    const failed = tails.find(({ error }) => error !== undefined);
    if (failed !== undefined) throw failed.error;
    return tails.filter(({ ready }) => ready);
  }

  /** A queue is given up only with its position recorded. */
  private async rebalance(): Promise<void> {
    const { positions, tails, tailing } = this;
    const queues = this.others.length > 0 ? [] : this.queues;
    const me = positions.memberId;
    const members = (await positions.members()).filter((id) => id.startsWith(QUEUE_READER));
    let held = await positions.of(queues);
    const handovers = queues.flatMap((queue, index): [Queue, string, string][] => {
      const holder = held[index]?.memberId as string;
      const isMine = members[index % members.length] === me;
      const tail = tails.get(queueName(queue));
      if (tail !== undefined) tail.paused = !isMine;
      if (!isMine) return holder === me && !tail?.unrecorded ? [[queue, me, '']] : [];
      return members.includes(holder) ? [] : [[queue, holder, me]];
    });
    const before = this.countOwn([...tails.values()].map(({ queue }) => queue));
    for (const [queue] of handovers) this.drop(queueName(queue));
    if (handovers.length > 0) {
      await this.inbox.db.transaction(async (tx) => {
        for (const handover of handovers) await positions.hand(tx, ...handover);
      });
      held = await positions.of(queues);
    }

    const mine = new Map<string, Queue>();
    for (const [index, position] of held.entries()) {
      const queue = queues[index] as Queue;
      const name = queueName(queue);
      if (position.memberId !== me) continue;
      mine.set(name, queue);
      if (tails.has(name)) continue;
      tails.set(name, new Tail(tailing, queue, position, () => this.waker.abort()));
      if (position.next !== null) this.progress.note(queue, position.next);
    }
    for (const name of tails.keys()) if (!mine.has(name)) this.drop(name);
    const count = this.countOwn([...mine.values()]);
    if (count !== before) tailing.observe({ kind: 'queues', held: count, total: this.countOwn(this.queues) });
    void this.progress.report();
    this.refreshRoute();
    this.rebalancedMs = tailing.clock.elapsedMs();
  }

  /** Without the retry queues. */
  private countOwn(queues: readonly Queue[]): number {
    return queues.filter(({ topic }) => topic === this.tailing.topic).length;
  }

  private drop(name: string): void {
    this.tails.get(name)?.stop();
    this.tails.delete(name);
    this.progress.forget(name);
  }

  private refreshRoute(): void {
    const nowMs = this.tailing.clock.elapsedMs();
    if (nowMs - this.routedMs < ROUTE_LIFE_MS) return;
    this.routedMs = nowMs;
    this.group.queues().then(
      (route) => this.adopt(route),
      // The last route serves while the name servers are away.
      () => {},
    );
  }

  private adopt({ queues, others }: Route): void {
    if (others.length !== this.others.length)
      this.tailing.observe({ kind: 'other-clients', clients: others });
    if (queues.length !== this.queues.length) this.rebalancedMs = Number.NEGATIVE_INFINITY;
    this.queues = queues;
    this.others = others;
    this.tailing.takeOver ||= others.length > 0;
    this.routedMs = this.tailing.clock.elapsedMs();
    for (const { broker } of queues) this.routedBrokers.set(broker, this.routedMs);
  }
}

type Route = Awaited<ReturnType<BrokerGroup['queues']>>;
