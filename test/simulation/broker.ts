import type { Process } from './process.js';
import { type Content, type Entry, Replica } from './replica.js';
import type { World } from './world.js';

export const HALF = 'RMQ_SYS_TRANS_HALF_TOPIC';
export const OP = 'RMQ_SYS_TRANS_OP_HALF_TOPIC';
export const DISCARD = 'TRANS_CHECK_MAX_TIME_TOPIC';

/** The longest that an end stays in memory before its op record is written. */
export const OP_LAG_MS = 3000;

export interface Schedule {
  readonly transactionTimeoutMs: number;
  readonly checkIntervalMs: number;
  readonly checkMax: number;
}

export interface Member {
  readonly clientId: string;
  readonly groups: Set<string>;
  check(half: Entry): void;
}

/** Who ends a half. Without a process, it is not rmqtx. */
export interface Ender {
  readonly process?: Process;
  /** It could not have ruled out an earlier copy. */
  readonly excused?: boolean;
}

export interface Witness {
  /** The broker has accepted an end request that was `meant` for one half, and found `half`. */
  ended(half: Entry, meant: Entry, decision: string, by: Ender): void;
  /** A discarded half is about to be checked again. */
  resumed(half: Entry, by: Process): void;
  halfStored(half: Entry): void;
  stored(copy: Entry): void;
  lost(entries: readonly Entry[]): void;
  changed(): void;
}

export const checksOf = (half: Content) => half.checks ?? 0;

function withChecks(half: Content, checks: number): Content {
  return { ...half, checks, properties: { ...half.properties, TRANSACTION_CHECK_TIMES: String(checks) } };
}

/** A master with one commit log. Like the real one, it remembers no outcome and trusts offsets alone. */
export class Broker extends Replica {
  up = true;
  inRoute = true;
  /** Grows with each crash. A connection belongs to one life. */
  life = 0;
  /** The usual time until a record can be read. */
  lagMs = 1;
  /** Until then its disk or its slave confirms nothing, so what it stores stays hidden. */
  stalledUntilMs = 0;
  /** Until then there is no slave: records can be read, and no send is answered as safe. */
  aloneUntilMs = 0;
  readonly members = new Set<Member>();
  readonly onCrash = new Set<(formerMaster: Replica | undefined) => void>();
  /** The consumer groups' offsets. */
  readonly offsets = new Map<string, number>();
  /** The connection that holds each named turn. */
  readonly turns = new Map<string, object>();
  private savedCursor = 0;
  private unwrittenOps: number[] = [];
  private readonly ended = new Set<number>();
  private turn = 0;

  constructor(
    world: World,
    readonly name: string,
    readonly schedule: Schedule,
    /** What it waits for before it shows a record. With a slave, a controller moves the master. */
    readonly waitsFor: 'none' | 'disk' | 'slave' | 'quorum',
    skewMs: number,
    private readonly witness: Witness,
  ) {
    super(world, skewMs);
    const pass = () => {
      if (this.up) this.checkPass();
      world.after(schedule.checkIntervalMs, pass);
    };
    world.after(world.random.between(0, schedule.checkIntervalMs), pass);
  }

  get replicates(): boolean {
    return Math.max(this.stalledUntilMs, this.aloneUntilMs) <= this.world.nowMs;
  }

  stall(ms: number): void {
    this.stalledUntilMs = Math.max(this.stalledUntilMs, this.world.nowMs + ms);
    this.world.log(this.name, () => `hides what it stores for ${ms} ms`);
  }

  /** The slave takes over, with the log that it had copied. The former master may stay up, and answer reads. */
  failOver(downMs: number, behindMs: number, staysUp: boolean): void {
    const unconfirmed = this.log.find(({ confirmedAtMs }) => confirmedAtMs > this.world.nowMs);
    const lostFromMs = Math.min(
      this.world.nowMs + 1 - behindMs,
      unconfirmed?.writtenAtMs ?? Number.POSITIVE_INFINITY,
    );
    this.stalledUntilMs = 0;
    this.crash(downMs, lostFromMs, staysUp);
  }

  append(queue: Entry[], content: Content): Entry {
    const { world, log } = this;
    const lagMs = world.strikes('dispatch-lag')
      ? world.random.between(1, world.strikes('stalled-dispatch') ? 15_000 : 900)
      : this.lagMs;
    const confirmedAtMs = Math.max(world.nowMs, this.stalledUntilMs);
    const entry = {
      bornMs: this.nowMs,
      ...content,
      boundQueueId: content.queueId,
      read: false,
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
  end(handle: Entry, decision: string, by: Ender = {}): boolean {
    const half = this.log[handle.commitLogOffset];
    if (half?.queue !== this.queue(HALF) || half.queueOffset !== handle.queueOffset) return false;
    if (half.commitLogOffset < this.keptFrom) return false;
    this.witness.ended(half, handle, decision, by);
    if (decision === 'commit') this.publish(half);
    if (!this.world.strikes('lost-op') && this.unwrittenOps.push(half.queueOffset) === 1) {
      const { life } = this;
      this.world.after(this.world.random.between(0, OP_LAG_MS), () => life === this.life && this.writeOps());
    }
    this.witness.changed();
    return true;
  }

  /** Appends a discarded half afresh, however often it has been resumed or delivered. */
  resume(commitLogOffset: number, by: Process): boolean {
    const half = this.log[commitLogOffset];
    if (half?.queue !== this.queue(DISCARD) || commitLogOffset < this.keptFrom) return false;
    this.world.log(this.name, () => `resumed ${half.keys} ${half.tag} for ${by.name}`);
    this.witness.resumed(half, by);
    this.storeHalf(withChecks(half, 0));
    return true;
  }

  /** The halves that a later pass will ask about, or discard. */
  pending(): Entry[] {
    return this.queue(HALF)
      .slice(this.cursor)
      .filter(({ queueOffset }) => !this.ended.has(queueOffset) && !this.unwrittenOps.includes(queueOffset));
  }

  /** Loses what was written from `lostFromMs` on. */
  crash(downMs: number, lostFromMs: number, staysUp = false): void {
    const { world, log } = this;
    this.up = false;
    this.life++;
    this.unwrittenOps = [];
    this.members.clear();
    this.turns.clear();

    const lost = log.splice(log.findLastIndex(({ writtenAtMs }) => writtenAtMs < lostFromMs) + 1);
    for (const { queue } of lost) queue.pop();
    this.ended.clear();
    for (const op of this.queue(OP)) this.noteOp(op);
    this.cursor = Math.min(this.savedCursor, this.queue(HALF).length);
    this.savedCursor = this.cursor;
    const formerMaster = staysUp ? this.frozen() : undefined;
    for (const tell of this.onCrash) tell(formerMaster);
    this.onCrash.clear();
    world.log(
      this.name,
      () => `${staysUp ? 'switched' : 'crashed'} for ${downMs} ms, and lost ${lost.length} records`,
    );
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
      const copy = this.append(halves, withChecks(half, checks));
      world.log(this.name, () => `check ${checks} of ${half.keys} is readable at ${copy.visibleAtMs} ms`);
      const members = [...this.members].filter(({ groups }) => groups.has(half.producerGroup as string));
      if (members.length > 0 && !world.strikes('dropped-check'))
        members[this.turn++ % members.length].check(copy);
    }
    this.witness.changed();
  }
}
