import type { Direct } from '../../broker/cluster.js';
import type { Database } from '../../db/database.js';
import { type Queue, queueName } from '../../model/queue.js';
import type { Position, Positions } from '../../store/inbox/positions.js';
import { allFinished } from '../../util/collections.js';
import { Progress } from './progress.js';
import { readOn } from './read-on.js';
import { asOutage, startOf, Tail, type Tailing } from './tail.js';
import type { Arrival, Batch, Feed } from './types.js';

/** Starts the id of a member that reads by offset, and so takes a share of the queues. */
export const QUEUE_READER = 'remoting-';

const REBALANCE_MS = 1000;
const ROUTE_LIFE_MS = 10_000;

/** Reads this member's share of the queues by offset, with the positions in the ledger. */
export class QueueFeed implements Feed {
  private readonly tails = new Map<string, Tail>();
  private readonly progress: Progress;
  private waker = new AbortController();
  private rebalancedMs = Number.NEGATIVE_INFINITY;
  private routedMs: number;
  private turn = 0;

  constructor(
    private readonly tailing: Tailing,
    direct: Direct,
    private readonly db: Database,
    private readonly positions: Positions,
    private readonly topic: string,
    private queues: readonly Queue[],
  ) {
    this.progress = new Progress(direct, tailing.group, (error) =>
      tailing.observe({ kind: 'unreported', error }),
    );
    this.routedMs = tailing.retrying.clock.elapsedMs();
  }

  async take(count: number, waitMs: number): Promise<Batch | undefined> {
    const { clock } = this.tailing.retrying;
    if (clock.elapsedMs() - this.rebalancedMs >= REBALANCE_MS) await this.rebalance();
    if (this.readyTails().length === 0) {
      this.waker = new AbortController();
      await clock.sleep(waitMs, this.waker.signal);
    }
    await clock.turn();
    const ready = this.readyTails();
    if (ready.length === 0) return undefined;

    const arrivals: Arrival[] = [];
    const moves: [Queue, Position][] = [];
    // A batch smaller than the number of queues must not always favour the first.
    const order = [...ready.splice(this.turn++ % ready.length), ...ready];
    for (const [index, tail] of order.entries()) {
      const { messages, position } = tail.take(Math.ceil((count - arrivals.length) / (order.length - index)));
      for (const message of messages) arrivals.push({ message, lane: tail });
      if (position !== undefined) moves.push([tail.queue, position]);
    }
    return {
      arrivals,
      record: async (tx) => {
        for (const [queue, position] of moves) await this.positions.save(tx, queue, position);
      },
      recorded: () => {
        for (const [queue, { next }] of moves) this.progress.note(queue, next ?? 0);
      },
    };
  }

  /** Every queue counts, since its reader may have died a moment ago. */
  async drained(): Promise<boolean> {
    const { tailing } = this;
    const queues = await tailing.reader.queues(this.topic);
    const positions = await this.positions.of(queues);
    const drained = await allFinished(
      queues.map(async (queue, index) => {
        const start = await startOf(tailing, queue, positions[index] as Position);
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

  /** Runs between batches, so a queue is given up only with its position recorded. */
  private async rebalance(): Promise<void> {
    const { positions, tails, tailing, queues } = this;
    const me = positions.memberId;
    const members = (await positions.members()).filter((id) => id.startsWith(QUEUE_READER));
    let held = await positions.of(queues);
    const handovers = queues.flatMap((queue, index): [Queue, string, string][] => {
      const holder = held[index]?.memberId as string;
      if (members[index % members.length] !== me) return holder === me ? [[queue, me, '']] : [];
      return members.includes(holder) ? [] : [[queue, holder, me]];
    });
    const before = tails.size;
    for (const [queue] of handovers) this.drop(queueName(queue));
    if (handovers.length > 0) {
      await this.db.transaction(async (tx) => {
        for (const handover of handovers) await positions.hand(tx, ...handover);
      });
      held = await positions.of(queues);
    }

    const mine = new Set<string>();
    for (const [index, position] of held.entries()) {
      const queue = queues[index] as Queue;
      const name = queueName(queue);
      if (position.memberId !== me) continue;
      mine.add(name);
      if (tails.has(name)) continue;
      tails.set(name, new Tail(tailing, queue, position, () => this.waker.abort()));
      if (position.next !== null) this.progress.note(queue, position.next);
    }
    for (const name of tails.keys()) if (!mine.has(name)) this.drop(name);
    if (tails.size !== before) tailing.observe({ kind: 'queues', held: tails.size, total: queues.length });
    void this.progress.report();
    this.refreshRoute();
    this.rebalancedMs = tailing.retrying.clock.elapsedMs();
  }

  private drop(name: string): void {
    this.tails.get(name)?.stop();
    this.tails.delete(name);
  }

  private refreshRoute(): void {
    const nowMs = this.tailing.retrying.clock.elapsedMs();
    if (nowMs - this.routedMs < ROUTE_LIFE_MS) return;
    this.routedMs = nowMs;
    sortedQueues(this.tailing.reader, this.topic).then(
      (queues) => {
        this.queues = queues;
      },
      // The last route serves while the name servers are away.
      () => {},
    );
  }
}

/** In an order that every member arrives at. */
export async function sortedQueues(reader: Tailing['reader'], topic: string): Promise<Queue[]> {
  return (await reader.queues(topic)).toSorted((a, b) => (queueName(a) < queueName(b) ? -1 : 1));
}
