import { REQUEST_TIMEOUT_MS } from '../../src/broker/options.js';
import { RmqtxError } from '../../src/model/errors.js';
import type { Broker } from './broker.js';
import type { Process } from './process.js';
import type { Replica } from './replica.js';

/** Until a client has looked the route up again. */
const ROUTE_LIFE_MS = 30_000;

type OnFailure = (error: RmqtxError, sent: boolean) => void;

/** One connection from a process to one life of a broker. Once it fails it stays dead. */
export class Link {
  alive = true;
  readonly onClose: (() => void)[] = [];
  private readonly life: number;
  /** What answers once the master has moved. It takes no writes. */
  formerMaster: Replica | undefined;
  private readonly waiting = new Set<OnFailure>();

  constructor(
    private readonly process: Process,
    readonly broker: Broker,
  ) {
    const { world } = process;
    this.life = broker.up ? broker.life : -1;
    if (!broker.up) return;
    broker.onCrash.add((formerMaster) => {
      this.formerMaster = formerMaster;
      if (formerMaster) process.after(world.random.between(1, ROUTE_LIFE_MS), () => this.close());
      // A machine that loses power sends no reset, so the link looks alive until it is used.
      else if (world.random.chance(0.5)) process.after(1, () => this.close());
    });
  }

  /**
   * `serve` runs at the broker, at most once and within the request timeout: even after the link was cut
   * or the process killed. `trouble` multiplies the chance of each fault.
   */
  request<Reply>(
    serve: (server: Replica) => Reply,
    onReply: (reply: Reply) => void,
    onFailure: OnFailure,
    trouble = 1,
  ): void {
    const { process, broker } = this;
    const { world } = process;
    if (!process.step()) return;
    if (!this.alive || this.life < 0) {
      process.after(0, () => {
        this.close();
        onFailure(this.failure(), false);
      });
      return;
    }
    const fail: OnFailure = (error, sent) => onFailure(error, sent);
    this.waiting.add(fail);
    const weight = trouble * process.exposure;
    const dueMs = world.nowMs + REQUEST_TIMEOUT_MS;
    const timeOut = (closes: boolean) =>
      process.after(dueMs - world.nowMs, () => {
        if (!this.waiting.has(fail)) return;
        if (closes) return this.close();
        this.waiting.delete(fail);
        fail(this.failure(), true);
      });

    if (world.strikes('cut', weight)) process.after(world.random.between(0, 4), () => this.close());
    if (world.strikes('dropped-request', weight)) timeOut(true);
    else {
      world.after(this.latencyMs(weight), () => {
        const server = broker.life === this.life ? broker : this.formerMaster;
        if (server === undefined) return timeOut(true);
        const reply = serve(server);
        const backMs = this.latencyMs(weight);
        if (world.strikes('dropped-reply', weight) || world.nowMs + backMs > dueMs) {
          return timeOut(world.random.chance(0.5));
        }
        process.after(backMs, () => this.waiting.delete(fail) && onReply(reply));
      });
    }
    process.step();
  }

  ask<Reply>(serve: (server: Replica) => Reply): Promise<Reply> {
    return new Promise((resolve, reject) => this.request(serve, resolve, reject));
  }

  /** A frame that the broker sends unasked. */
  push(receive: () => void): void {
    this.process.after(this.latencyMs(1), () => this.alive && receive());
  }

  close(): void {
    if (!this.alive) return;
    this.alive = false;
    for (const run of this.onClose) run();
    for (const fail of this.waiting) this.process.after(0, () => fail(this.failure(), true));
    this.waiting.clear();
  }

  private latencyMs(weight: number): number {
    const { world } = this.process;
    return world.random.between(1, world.strikes('slow-frame', weight) ? REQUEST_TIMEOUT_MS - 1 : 4);
  }

  private failure(): RmqtxError {
    return new RmqtxError('BROKER_UNREACHABLE', `${this.broker.name} did not answer`);
  }
}

/** A process's current link to each broker. */
export class Links {
  private readonly links = new Map<Broker, Link>();

  constructor(private readonly process: Process) {
    process.onExit.push(() => this.close());
  }

  to(broker: Broker): Link {
    if (!this.links.get(broker)?.alive) this.links.set(broker, new Link(this.process, broker));
    return this.links.get(broker) as Link;
  }

  leaveFormerMaster(broker: Broker): void {
    if (broker.inRoute && this.links.get(broker)?.formerMaster) this.links.get(broker)?.close();
  }

  close(): void {
    for (const link of this.links.values()) link.close();
  }
}
