import { EPOCH_MS, type World } from './world.js';

export interface Content {
  /** For a half, the topic and queue that it is bound for. */
  readonly topic: string;
  readonly queueId: number;
  readonly messageId: string;
  readonly keys: string;
  readonly body: Buffer;
  readonly tag?: string;
  readonly properties: Record<string, string>;
  readonly bornMs?: number;
  readonly producerGroup?: string;
  readonly checks?: number;
}

export interface Entry extends Content {
  readonly boundQueueId: number;
  readonly queue: Entry[];
  readonly queueOffset: number;
  readonly commitLogOffset: number;
  /** By the broker's clock. */
  readonly storedMs: number;
  readonly writtenAtMs: number;
  /** When it is flushed or copied, on a broker that waits for that. No reader sees it before. */
  readonly confirmedAtMs: number;
  readonly visibleAtMs: number;
  /** Whether any process has pulled it. */
  read?: boolean;
}

/** One server's commit log and queues, as a reader sees them. */
export class Replica {
  readonly log: Entry[] = [];
  /** The next half that a check pass looks at. */
  cursor = 0;
  /** Everything before this commit-log offset has expired. */
  keptFrom = 0;
  private readonly queues = new Map<string, Entry[]>();

  constructor(
    protected readonly world: World,
    private readonly skewMs: number,
  ) {}

  get nowMs(): number {
    return EPOCH_MS + this.skewMs + this.world.nowMs;
  }

  queue(topic: string, queueId = 0): Entry[] {
    const name = `${topic}/${queueId}`;
    if (!this.queues.has(name)) this.queues.set(name, []);
    return this.queues.get(name) as Entry[];
  }

  /** Readers see only what has been dispatched, and has not expired. */
  range(queue: readonly Entry[]): { min: number; max: number } {
    let max = queue.length;
    while (max > 0 && queue[max - 1].visibleAtMs > this.world.nowMs) max--;
    let min = 0;
    while (min < max && queue[min].commitLogOffset < this.keptFrom) min++;
    return { min, max };
  }

  /** How many records of the log have reached that stage. */
  offset(stage: 'confirmedAtMs' | 'visibleAtMs'): number {
    return this.log.findLastIndex((entry) => entry[stage] <= this.world.nowMs) + 1;
  }

  /** A copy that gets no later record. */
  frozen(): Replica {
    const copy = new Replica(this.world, this.skewMs);
    Object.assign(copy, { log: [...this.log], cursor: this.cursor, keptFrom: this.keptFrom });
    for (const [name, queue] of this.queues) copy.queues.set(name, [...queue]);
    return copy;
  }
}
