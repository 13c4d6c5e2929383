import type { Clock } from '../../util/clock.js';

export interface QueueLimits {
  /** How many checks are worked on at once. */
  readonly maxConcurrent?: number;
  /** How many may wait. Further ones go unanswered, and the broker asks again. */
  readonly maxQueued?: number;
}

const DEFAULT_LIMITS = { maxConcurrent: 5000, maxQueued: 100_000 } as const;

/** Takes checks as fast as the socket brings them, since a broker drops those that a client reads slowly. */
export class CheckQueue<Item> {
  private waiting: Item[] = [];
  private dropped = 0;
  private working: Promise<void> | undefined;
  private closed = false;

  constructor(
    private readonly clock: Clock,
    private readonly limits: QueueLimits,
    /** Never throws. */
    private readonly answer: (batch: Item[]) => Promise<void>,
    private readonly onDropped: (count: number) => void,
  ) {}

  push(item: Item): void {
    if (this.closed) return;
    if (this.waiting.length < (this.limits.maxQueued ?? DEFAULT_LIMITS.maxQueued)) this.waiting.push(item);
    else this.dropped++;
    this.working ??= this.work();
  }

  /** Finishes the batch in hand and forgets the rest. */
  async close(): Promise<void> {
    this.closed = true;
    await this.working;
  }

  private async work(): Promise<void> {
    await this.clock.turn();
    while (this.waiting.length > 0 && !this.closed) {
      await this.answer(this.waiting.splice(0, this.limits.maxConcurrent ?? DEFAULT_LIMITS.maxConcurrent));
      if (this.dropped > 0) this.onDropped(this.dropped);
      this.dropped = 0;
      await this.clock.turn();
    }
    this.working = undefined;
  }
}
