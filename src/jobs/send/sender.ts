import { setMaxListeners } from 'node:events';
import { asRmqtxError, type RmqtxError } from '../../model/errors.js';
import type { BusinessEvent } from '../../model/event.js';
import type { Begun } from '../../store/ledger/begin.js';
import type { Move, Moved } from '../../store/ledger/transitions.js';
import type { Written } from '../../store/ledger/writer.js';
import { retry } from '../../util/retry.js';
import type { Context } from '../context.js';
import { type Done, Flight, type Local, type SendResult, stoppedEarly } from './flight.js';
import { Route } from './route.js';
import { type Step, Steps } from './steps.js';
import { Window } from './window.js';

export interface SenderOptions {
  readonly group?: string;
  /** After this long, a checker may fence an attempt that is still undecided. */
  readonly decideWithinMs?: number;
  /** The most events between intent and decision. */
  readonly maxInFlight?: number;
  /** Called as each event passes a step. */
  readonly onStep?: (step: Step) => void;
}

export const DEFAULT_DECIDE_WITHIN_MS = 30_000;
export const DEFAULT_MAX_IN_FLIGHT = 2048;
const MAX_BYTES_IN_FLIGHT = 8 * 1024 * 1024;
/** The longest that finished work waits for company, and only while more is on its way. */
const LINGER_MS = 10;
/** A slower commit means heavy local work, which a smaller window keeps inside its deadline. */
const SLOW_WRITE_MS = 1000;

/** Takes many events through the steps of a send together: one database commit and one socket write a batch. */
export class Sender {
  readonly window: Window;
  private readonly routes = new Map<string, Route>();
  private readonly steps: Steps;
  private readonly stopping = new AbortController();
  private moves: Move[] = [];
  private movers: Flight[] = [];
  private acknowledged: number[] = [];
  /** Events that have begun and have no move queued: at the broker, or in local work. */
  private away = 0;
  private awayBytes = 0;
  private unfinished = 0;
  private writing = false;
  private lingering: AbortController | undefined;
  private idle: (() => void)[] = [];
  /** Acknowledgements whose write failed. They go with the next one; without that, a checker finds the copies. */
  private unrecorded: { ids: number[]; error: RmqtxError } | undefined;

  constructor(
    private readonly context: Context,
    private readonly options: SenderOptions = {},
  ) {
    // Each half that waits out a busy broker listens for the stop.
    setMaxListeners(0, this.stopping.signal);
    this.window = new Window(options.maxInFlight ?? DEFAULT_MAX_IN_FLIGHT);
    this.steps = new Steps(context, this, this.stopping.signal, options.onStep);
  }

  /** The event must be valid. `done` runs once, and never during this call. */
  submit(event: BusinessEvent, local: Local, done: Done, signal?: AbortSignal): void {
    const flight = new Flight(event, local, done, signal);
    this.routeOf(flight).enter(flight);
    this.unfinished++;
    this.schedule();
  }

  /** Begins nothing more and stops waiting for claims. Events that have begun still finish. */
  stop(): void {
    this.stopping.abort();
    this.schedule();
  }

  /** Resolves once every submitted event has finished, with the error if some acknowledgement isn't in the ledger. */
  async drain(): Promise<RmqtxError | undefined> {
    await new Promise<void>((resolve) => {
      this.idle.push(resolve);
      this.schedule();
    });
    return this.unrecorded?.error;
  }

  routeOf({ event: { topic } }: Flight): Route {
    let route = this.routes.get(topic);
    if (route === undefined) {
      route = new Route(this.context, topic, this.options.group ?? this.context.ledger.group);
      this.routes.set(topic, route);
    }
    return route;
  }

  /** The event takes a place in the window, until it arrives with its next change to the ledger. */
  depart(flight: Flight): void {
    this.away++;
    this.awayBytes += flight.event.body.length;
  }

  arrive(flight: Flight, move: Move): void {
    this.away--;
    this.awayBytes -= flight.event.body.length;
    this.enqueue(flight, move);
  }

  enqueue(flight: Flight, move: Move): void {
    this.movers.push(flight);
    this.moves.push(move);
    this.schedule();
  }

  /** Queues the event for a new attempt, ahead of those that have had none. */
  retry(flight: Flight): void {
    this.routeOf(flight).waiting.unshift(flight);
    this.schedule();
  }

  acknowledge({ id }: Flight): void {
    this.acknowledged.push(id);
  }

  finish(flight: Flight, result: SendResult): void {
    this.routeOf(flight).leave(flight);
    this.unfinished--;
    flight.done(result, flight);
    this.schedule();
  }

  failWaiting(route: Route, error: RmqtxError): void {
    while (route.waiting.length > 0) {
      for (const flight of route.waiting.splice(0)) this.finish(flight, { outcome: 'failed', error });
    }
  }

  /** Whether a write is worth its fixed cost now. With nothing more on its way, it always is. */
  private isRipe(): boolean {
    if (this.moves.length > 0) return this.moves.length >= this.away;
    if (this.acknowledged.length > 0 && this.unfinished === 0 && this.idle.length > 0) return true;
    return this.away * 2 < this.window.size && this.canBegin();
  }

  private canBegin(): boolean {
    if (this.away >= this.window.size || this.awayBytes >= MAX_BYTES_IN_FLIGHT) return false;
    for (const route of this.routes.values()) if (route.waiting.length > 0 && !route.opening) return true;
    return false;
  }

  private schedule(): void {
    if (this.writing) return;
    if (this.isRipe()) void this.write();
    else if (this.moves.length > 0 || this.acknowledged.length > 0 || this.canBegin()) this.linger();
    else if (this.unfinished === 0) for (const resolve of this.idle.splice(0)) resolve();
  }

  private linger(): void {
    if (this.lingering !== undefined) return;
    const lingering = new AbortController();
    this.lingering = lingering;
    void this.context.clock.sleep(LINGER_MS, lingering.signal).then(async () => {
      if (!lingering.signal.aborted) await this.write();
    });
  }

  private async write(): Promise<void> {
    const { clock, ledger } = this.context;
    this.writing = true;
    this.lingering?.abort(null);
    this.lingering = undefined;
    // The rest of this turn's replies join the batch, and the last batch's requests leave first.
    await clock.turn();

    const intents = this.admit();
    const { moves, movers } = this;
    const acknowledged = this.acknowledged.concat(this.unrecorded?.ids ?? []);
    this.unrecorded = undefined;
    this.moves = [];
    this.movers = [];
    this.acknowledged = [];
    if (intents.length + moves.length + acknowledged.length > 0) {
      const begin = { intents, decideWithinMs: this.options.decideWithinMs ?? DEFAULT_DECIDE_WITHIN_MS };
      const startMs = clock.elapsedMs();
      await retry({ clock, signal: this.stopping.signal }, () =>
        ledger.writer.write({ begin, moves, acknowledged }),
      ).then(
        (written) => {
          if (clock.elapsedMs() - startMs > SLOW_WRITE_MS) this.window.shrink();
          this.proceed(written, intents, movers, moves);
        },
        (failure: unknown) => {
          const error = asRmqtxError(failure);
          if (acknowledged.length > 0) this.unrecorded = { ids: acknowledged, error };
          for (const flight of movers) this.steps.unconfirmed(flight, error);
          for (const flight of intents) this.finish(flight, { outcome: 'failed', error });
          for (const route of this.routes.values()) this.failWaiting(route, error);
        },
      );
    }
    this.writing = false;
    this.schedule();
  }

  private proceed(
    written: Written,
    intents: readonly Flight[],
    movers: readonly Flight[],
    moves: readonly Move[],
  ): void {
    movers.forEach((flight, index) => {
      this.steps.moved(flight, moves[index] as Move, written.moved[index] as Moved, written.sendBy);
    });
    intents.forEach((flight, index) => {
      this.steps.begun(flight, written.begun[index] as Begun);
    });
  }

  /** The waiting events that the window has room for, shared between the topics. */
  private admit(): Flight[] {
    const admitted: Flight[] = [];
    let bytes = this.awayBytes;
    // These keep their place: their work starts as soon as they are held.
    const room =
      this.window.size - this.away - this.moves.filter(({ transition }) => transition === 'work').length;
    const ready = [...this.routes.values()].filter((route) => route.waiting.length > 0 && this.isOpen(route));
    for (const [index, route] of ready.entries()) {
      const share = Math.ceil((room - admitted.length) / (ready.length - index));
      let count = 0;
      for (const flight of route.waiting) {
        if (count >= share || bytes >= MAX_BYTES_IN_FLIGHT) break;
        count++;
        if (flight.signal?.aborted) {
          this.finish(flight, { outcome: 'failed', error: stoppedEarly() });
          continue;
        }
        route.assign(flight);
        admitted.push(flight);
        bytes += flight.event.body.length;
      }
      route.waiting.splice(0, count);
    }
    return admitted;
  }

  private withdrawAborted({ waiting }: Route): void {
    for (const flight of waiting.splice(0)) {
      if (flight.signal?.aborted) this.finish(flight, { outcome: 'failed', error: stoppedEarly() });
      else waiting.push(flight);
    }
  }

  private isOpen(route: Route): boolean {
    const { signal } = this.stopping;
    if (signal.aborted) this.failWaiting(route, stoppedEarly());
    if (signal.aborted || route.opening) return false;
    if (route.fresh) return true;
    route.opening = true;
    void route
      .open(signal, () => this.withdrawAborted(route))
      .catch((error: unknown) =>
        this.failWaiting(route, signal.aborted ? stoppedEarly() : asRmqtxError(error)),
      )
      .finally(() => {
        route.opening = false;
        this.schedule();
      });
    return false;
  }
}
