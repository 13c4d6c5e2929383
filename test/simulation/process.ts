import type { Clock } from '../../src/util/clock.js';
import type { Broker } from './broker.js';
import { EPOCH_MS, type World } from './world.js';

/** One run of a command. Everything reaches it through `deliver`, which is how it is paused and killed. */
export class Process implements Clock {
  alive = true;
  /** The brokers that the name servers have ever listed to it. */
  readonly brokersListed = new Set<Broker>();
  readonly startedAtMs: number;
  /** Set while it runs work that belongs to an earlier instant. */
  frozenAtMs: number | undefined;
  readonly onExit: (() => void)[] = [];
  private backlog: (() => void)[] | undefined;
  /** Time that the wall clock has counted, and the elapsed one has not. */
  private suspendedMs = 0;
  private readonly skewMs: number;
  private readonly timerSlack: number;

  constructor(
    readonly world: World,
    readonly name: string,
    /** Scales the chance of a fault at each step, for a process that takes many idle ones. */
    readonly exposure: number,
    maxSkewMs: number,
  ) {
    this.startedAtMs = world.nowMs;
    this.skewMs = world.random.pick([0, 0, -maxSkewMs, maxSkewMs]);
    this.timerSlack = world.random.pick([1, 2, 4, 4]);
  }

  nowMs(): number {
    return EPOCH_MS + this.skewMs + (this.frozenAtMs ?? this.world.nowMs);
  }

  elapsedMs(): number {
    return (this.frozenAtMs ?? this.world.nowMs) - this.suspendedMs;
  }

  random(): number {
    return this.world.random.next();
  }

  sleep(ms: number, signal?: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      if (signal?.aborted) return resolve();
      const wake = () => {
        signal?.removeEventListener('abort', wake);
        resolve();
      };
      signal?.addEventListener('abort', wake);
      // A timer may fire late, and idle polling is most of what a run costs.
      this.after(ms <= 1000 ? ms * this.timerSlack : ms, wake);
    });
  }

  turn(): Promise<void> {
    return new Promise((resolve) => this.after(0, resolve));
  }

  after(delayMs: number, run: () => void): void {
    this.world.after(delayMs, () => this.deliver(run));
  }

  deliver(run: () => void): void {
    if (!this.alive) return;
    if (this.backlog === undefined) run();
    else this.backlog.push(run);
  }

  /** Called on each side of every effect. Returns whether the process lived through it. */
  step(weight = 1): boolean {
    const { world } = this;
    if (!this.alive) return false;
    if (world.strikes('kill', weight * this.exposure)) this.exit('killed');
    else if (world.strikes('pause', weight * this.exposure)) this.pauseAtRandom();
    return this.alive;
  }

  pauseAtRandom(): void {
    const { world } = this;
    this.pause(world.random.between(1, world.random.pick([1000, 8000, 25_000])), world.strikes('suspend'));
  }

  exit(how: string): void {
    if (!this.alive) return;
    this.alive = false;
    this.world.log(this.name, () => how);
    for (const run of this.onExit) run();
  }

  /** As by SIGSTOP, or by a suspend of its machine. */
  pause(ms: number, suspended = false): void {
    if (this.backlog !== undefined) return;
    const backlog: (() => void)[] = [];
    this.backlog = backlog;
    this.world.log(this.name, () => `${suspended ? 'suspended' : 'paused'} for ${ms} ms`);
    this.world.after(ms, () => {
      this.backlog = undefined;
      if (suspended) this.suspendedMs += ms;
      for (const run of backlog) this.after(0, run);
    });
  }
}
