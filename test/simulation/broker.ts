import { EPOCH_MS, type World } from './world.js';

export const HALF = 'RMQ_SYS_TRANS_HALF_TOPIC';
export const OP = 'RMQ_SYS_TRANS_OP_HALF_TOPIC';
export const DISCARD = 'TRANS_CHECK_MAX_TIME_TOPIC';

export interface Content {
  /** For a half, the topic and queue that it is bound for. */
  readonly topic: string;
  readonly queueId: number;
  readonly messageId: string;
  readonly keys: string;
  readonly body: Buffer;
  readonly tag?: string;
  readonly properties: Record<string, string>;
}

export interface Entry extends Content {
  readonly queue: Entry[];
  readonly queueOffset: number;
  readonly commitLogOffset: number;
  /** By the broker's clock. */
  readonly storedMs: number;
  readonly writtenAtMs: number;
  /** When the slave has it too. No reader sees it before. */
  readonly confirmedAtMs: number;
  readonly visibleAtMs: number;
  /** Whether any process has pulled it. */
  read?: boolean;
}

export interface Schedule {
  readonly transactionTimeoutMs: number;
  readonly checkIntervalMs: number;
  readonly checkMax: number;
}

export interface Member {
  readonly groups: Set<string>;
  check(half: Entry): void;
}

export interface Witness {
  /** The broker has accepted an end request that was `meant` for one half, and found `half`. */
  ended(half: Entry, meant: Entry, decision: string, excused: boolean): void;
  halfStored(half: Entry): void;
  stored(copy: Entry): void;
  lost(entries: readonly Entry[]): void;
  changed(): void;
}

export const checksOf = (half: Content) => Number(half.properties.TRANSACTION_CHECK_TIMES ?? 0);

/** A master with one commit log. Like the real one, it remembers no outcome and trusts offsets alone. */
export class Broker {
  up = true;
  inRoute = true;
  /** Grows with each crash. A connection belongs to one life. */
  life = 0;
  /** The usual time until a record can be read. */
  lagMs = 1;
  /** Until then the slave counts as in sync and copies nothing, so what the master stores stays hidden. */
  stalledUntilMs = 0;
  /** Until then there is no slave: records can be read, and no send is answered as safe. */
  aloneUntilMs = 0;
  readonly members = new Set<Member>();
  readonly onCrash = new Set<() => void>();
  /** The next half that a check pass looks at. */
  cursor = 0;
  /** Everything before this commit-log offset has expired. */
  keptFrom = 0;
  readonly log: Entry[] = [];
  private savedCursor = 0;
  private readonly queues = new Map<string, Entry[]>();
  private unwrittenOps: number[] = [];
  private readonly ended = new Set<number>();
  private turn = 0;

  constructor(
    private readonly world: World,
    readonly name: string,
    readonly schedule: Schedule,
    private readonly skewMs: number,
    private readonly witness: Witness,
  ) {
    const pass = () => {
      if (this.up) this.checkPass();
      world.after(schedule.checkIntervalMs, pass);
    };
    world.after(world.random.between(0, schedule.checkIntervalMs), pass);
  }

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

  /** The master's own figures, with one byte a record. It counts as behind only what is confirmed. */
  runtime(): Record<string, string> {
    const reached = (time: 'confirmedAtMs' | 'visibleAtMs') =>
      this.log.findLastIndex((entry) => entry[time] <= this.world.nowMs) + 1;
    return {
      commitLogMaxOffset: String(this.log.length),
      dispatchBehindBytes: String(reached('confirmedAtMs') - reached('visibleAtMs')),
    };
  }

  get replicates(): boolean {
    return Math.max(this.stalledUntilMs, this.aloneUntilMs) <= this.world.nowMs;
  }

  stallReplica(ms: number): void {
    this.stalledUntilMs = Math.max(this.stalledUntilMs, this.world.nowMs + ms);
    this.world.log(this.name, () => `hides what it stores for ${ms} ms`);
  }

  /** The slave takes over. Its log ends where it had got to, and its copy of the offsets is older. */
  failOver(downMs: number, behindMs: number): void {
    const unconfirmed = this.log.find(({ confirmedAtMs }) => confirmedAtMs > this.world.nowMs);
    const lostFromMs = Math.min(
      this.world.nowMs + 1 - behindMs,
      unconfirmed?.writtenAtMs ?? Number.POSITIVE_INFINITY,
    );
    this.stalledUntilMs = 0;
    this.crash(downMs, lostFromMs);
  }

  append(queue: Entry[], { topic, queueId, messageId, keys, body, tag, properties }: Content): Entry {
    const { world, log } = this;
    const lagMs = world.strikes('dispatch-lag')
      ? world.random.between(1, world.strikes('stalled-dispatch') ? 15_000 : 900)
      : this.lagMs;
    const confirmedAtMs = Math.max(world.nowMs, this.stalledUntilMs);
    const entry = {
      topic,
      queueId,
      messageId,
      keys,
      body,
      tag,
      properties,
      queue,
      queueOffset: queue.length,
      commitLogOffset: log.length,
      storedMs: this.nowMs,
      writtenAtMs: world.nowMs,
      confirmedAtMs,
      visibleAtMs: Math.max(confirmedAtMs + lagMs, log.at(-1)?.visibleAtMs ?? 0),
    };
    log.push(entry);
    queue.push(entry);
    return entry;
  }

  storeHalf(half: Content): Entry {
    const entry = this.append(this.queue(HALF), half);
    this.witness.halfStored(entry);
    return entry;
  }

  publish(content: Content): void {
    const copy = this.append(this.queue(content.topic, content.queueId), content);
    this.world.log(
      this.name,
      () =>
        `${copy.keys} is on ${copy.topic}/${copy.queueId}@${copy.queueOffset}${copy.properties.forged ? ', forged' : ''}${copy.properties.stranger ? ', from a stranger' : ''}`,
    );
    this.witness.stored(copy);
  }

  /** Ends whichever half now lies at the handle's offsets, however often it has been ended before. */
  end(handle: Entry, decision: string, excused: boolean): boolean {
    const half = this.log[handle.commitLogOffset];
    if (half?.queue !== this.queue(HALF) || half.queueOffset !== handle.queueOffset) return false;
    if (half.commitLogOffset < this.keptFrom) return false;
    this.witness.ended(half, handle, decision, excused);
    if (decision === 'commit') this.publish(half);
    if (!this.world.strikes('lost-op') && this.unwrittenOps.push(half.queueOffset) === 1) {
      const { life } = this;
      this.world.after(this.world.random.between(0, 3000), () => life === this.life && this.writeOps());
    }
    this.witness.changed();
    return true;
  }

  /** The halves that a later pass will ask about, or discard. */
  pending(): Entry[] {
    return this.queue(HALF)
      .slice(this.cursor)
      .filter(({ queueOffset }) => !this.ended.has(queueOffset) && !this.unwrittenOps.includes(queueOffset));
  }

  /** Loses what was written from `lostFromMs` on. */
  crash(downMs: number, lostFromMs: number): void {
    const { world, log } = this;
    this.up = false;
    this.life++;
    this.unwrittenOps = [];
    this.members.clear();
    for (const tell of this.onCrash) tell();
    this.onCrash.clear();

    const lost = log.splice(log.findLastIndex(({ writtenAtMs }) => writtenAtMs < lostFromMs) + 1);
    for (const { queue } of lost) queue.pop();
    this.ended.clear();
    for (const op of this.queue(OP)) this.noteOp(op);
    this.cursor = Math.min(this.savedCursor, this.queue(HALF).length);
    this.savedCursor = this.cursor;
    world.log(this.name, () => `crashed for ${downMs} ms, and lost ${lost.length} records`);
    this.witness.lost(lost);

    world.after(world.random.between(0, downMs - 1), () => {
      this.inRoute = false;
    });
    world.after(downMs, () => {
      this.up = true;
      this.inRoute = true;
    });
  }

  /** Deletes the oldest records. The newest file always stays, and so does what the check pass still needs. */
  expire(): void {
    const needed = this.queue(HALF)[this.savedCursor]?.commitLogOffset ?? this.log.length - 1;
    const dispatched = this.log.findLastIndex(({ visibleAtMs }) => visibleAtMs <= this.world.nowMs);
    this.keptFrom = Math.max(this.keptFrom, Math.min(needed, dispatched));
    this.world.log(this.name, () => `expired the records before ${this.keptFrom}`);
    this.witness.changed();
  }

  private writeOps(): void {
    const body = Buffer.from(`${this.unwrittenOps.splice(0).join()},`);
    const op = { topic: OP, queueId: 0, messageId: '', keys: '', body, tag: 'd', properties: {} };
    this.noteOp(this.append(this.queue(OP), op));
  }

  private noteOp({ body }: Entry): void {
    for (const offset of body.toString().split(',').slice(0, -1)) this.ended.add(Number(offset));
  }

  private checkPass(): void {
    const { world, schedule } = this;
    const halves = this.queue(HALF);
    if (world.random.chance(0.5)) this.savedCursor = this.cursor;
    for (const { max } = this.range(halves); this.cursor < max; this.cursor++) {
      const half = halves[this.cursor];
      if (this.ended.has(half.queueOffset)) continue;
      const checks = checksOf(half) + 1;
      if (checks > schedule.checkMax) {
        this.append(this.queue(DISCARD), half);
        world.count('discard');
        world.log(this.name, () => `discarded ${half.keys}`);
        continue;
      }
      if (checks === 1 && world.nowMs - half.writtenAtMs < schedule.transactionTimeoutMs) break;
      // A check counts even when nobody is there to be asked.
      const properties = { ...half.properties, TRANSACTION_CHECK_TIMES: String(checks) };
      const copy = this.append(halves, { ...half, properties });
      world.log(this.name, () => `check ${checks} of ${half.keys} is readable at ${copy.visibleAtMs} ms`);
      const members = [...this.members].filter(({ groups }) => groups.has(half.properties.PGROUP));
      if (members.length > 0 && !world.strikes('dropped-check'))
        members[this.turn++ % members.length].check(copy);
    }
    this.witness.changed();
  }
}
