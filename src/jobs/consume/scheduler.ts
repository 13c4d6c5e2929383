import type { Clock } from '../../util/clock.js';
import type { Incoming } from './event.js';

/** A lane with this many unfinished events is given no more for now. */
const LANE_BACKLOG = 16;

export interface Order {
  readonly concurrency: number;
  laneOf(event: Incoming): unknown;
  /** After this long, later events of the lane go ahead of a slow one. Those of its key never do. */
  readonly overtakeAfterMs?: number;
}

/** Runs events one by one: in order within a lane and within a key, and otherwise side by side. */
export class Scheduler {
  private readonly lastOfLane = new Map<unknown, Promise<void>>();
  private readonly lastOfKey = new Map<unknown, Promise<void>>();
  private readonly unfinished = new Map<unknown, number>();
  private readonly waitingForSlot: (() => void)[] = [];
  private running = 0;
  private finishing = new AbortController();

  constructor(
    private readonly clock: Clock,
    private readonly order: Order,
  ) {}

  /** Whether enough work is waiting. The backlog of a lane that is held up doesn't count. */
  get full(): boolean {
    const backlogs = [...this.unfinished.values()].filter((count) => count < LANE_BACKLOG);
    return (
      backlogs.reduce((sum, count) => sum + count, 0) >= Math.max(LANE_BACKLOG, this.order.concurrency) * 4
    );
  }

  get idle(): boolean {
    return this.unfinished.size === 0;
  }

  readonly isBusy = (lane: unknown): boolean => (this.unfinished.get(lane) ?? 0) >= LANE_BACKLOG;

  /** Waits until an event finishes, or for that long. */
  progress(waitMs: number): Promise<void> {
    this.finishing = new AbortController();
    return this.clock.sleep(waitMs, this.finishing.signal);
  }

  async run<Result>(event: Incoming, work: () => Promise<Result>): Promise<Result> {
    const { order, unfinished } = this;
    const lane = queueUp(this.lastOfLane, order.laneOf(event));
    const key = queueUp(this.lastOfKey, event.storedKey);
    const done = new AbortController();
    unfinished.set(event.lane, (unfinished.get(event.lane) ?? 0) + 1);
    await lane.ready;
    if (order.overtakeAfterMs !== undefined)
      void this.clock.sleep(order.overtakeAfterMs, done.signal).then(lane.leave);
    await key.ready;
    if (this.running < order.concurrency) this.running++;
    else await new Promise<void>((resolve) => this.waitingForSlot.push(resolve));
    try {
      return await work();
    } finally {
      const next = this.waitingForSlot.shift();
      if (next === undefined) this.running--;
      else next();
      done.abort();
      lane.leave();
      key.leave();
      const left = (unfinished.get(event.lane) as number) - 1;
      if (left > 0) unfinished.set(event.lane, left);
      else unfinished.delete(event.lane);
      this.finishing.abort();
    }
  }
}

function queueUp(
  lastOf: Map<unknown, Promise<void>>,
  name: unknown,
): { ready?: Promise<void>; leave(): void } {
  const ready = lastOf.get(name);
  let resolve = (): void => {};
  const mine = new Promise<void>((each) => {
    resolve = each;
  });
  lastOf.set(name, mine);
  return {
    ready,
    leave() {
      if (lastOf.get(name) === mine) lastOf.delete(name);
      resolve();
    },
  };
}
