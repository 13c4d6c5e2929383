import { asRmqtxError, RmqtxError } from '../../model/errors.js';
import type { Deadline } from '../../util/clock.js';
import { type ClusterOptions, REQUEST_TIMEOUT_MS } from '../options.js';
import { tooLate } from '../producer.js';
import { type Frame, FrameParser, NO_BODY } from './frame.js';
import { InFlight, OPAQUE_MASK } from './in-flight.js';
import { type Fields, FrameWriter, RequestTemplate } from './request.js';
import { dial, type Target, type Wire } from './socket.js';
import { closed, type Stage, stranger, unreachable } from './unreachable.js';

export interface ConnectionOptions extends Pick<ClusterOptions, 'credentials' | 'tls'> {
  /** Takes the requests that a broker sends. */
  readonly onRequest?: (request: Frame, connection: Connection) => void;
}

/** Exactly one of the callbacks runs, and never during `send`. */
export interface Waiter {
  /** The request fails unsent if this passes before it is written. */
  readonly sendBy?: Deadline;
  onReply(reply: Frame): void;
  /** `sent` is false when no byte of the request left this process. */
  onFailure(error: RmqtxError, sent: boolean): void;
}

interface Pending {
  readonly waiter: Waiter;
  readonly sequence: number;
  readonly dueMs: number;
  readonly sweep: number;
}

/** Consecutive requests that share a deadline, and are written or dropped together. */
interface Run {
  readonly sendBy: Deadline | undefined;
  readonly first: number;
  last: number;
  buffers: Buffer[];
}

/** Few enough for the kernel to take in one write, so that none waits in Node's queue past its deadline. */
const MAX_TIMED_RUN = 256;
const SWEEP_MS = 250;
/** However long our own event loop was blocked, a request gets this many sweeps to be answered. */
const LEAST_SWEEPS = 4;
const CONNECT_SWEEPS = 12;

/** One socket to one server, with pipelined requests. Once it fails it stays dead: open another. */
export class Connection {
  private readonly writer = new FrameWriter();
  private readonly parser = new FrameParser();
  private pending = new InFlight<Pending>();
  private dialled: Target = { address: '', label: 'the name server', hint: 'check --namesrv' };
  private wire: Wire | undefined;
  private stage: Stage = 'connecting';
  private failure: RmqtxError | undefined;
  private timer: NodeJS.Timeout | undefined;
  private sweeps = 0;
  private dialledAtSweep = Number.POSITIVE_INFINITY;
  private turnStartMs: number | undefined;
  /** Not yet written. The frames of the open run are still in the writer. */
  private readonly runs: Run[] = [];
  private openRun: Run | undefined;
  private written = 0;
  private newestAnswered = 0;

  /** Requests can be made at once: they wait for the target and the socket. */
  constructor(
    target: string | Target | Promise<Target>,
    private readonly options: ConnectionOptions = {},
  ) {
    const hint = 'check the address, and that the server is running';
    Promise.resolve(typeof target === 'string' ? { address: target, label: target, hint } : target)
      .then((found) => this.dial(found))
      .catch((error) => this.fail(asRmqtxError(error)));
  }

  get alive(): boolean {
    return this.failure === undefined;
  }

  get target(): Target {
    return this.dialled;
  }

  /** Resolves with the reply, whatever its code, and rejects when none comes. */
  request(
    code: number,
    fields: Fields = {},
    body: Buffer | string = NO_BODY,
    timeoutMs?: number,
  ): Promise<Frame> {
    const template = new RequestTemplate(code, fields, [], this.options.credentials);
    const bytes = typeof body === 'string' ? Buffer.from(body) : body;
    return new Promise((onReply, onFailure) =>
      this.send(template, [], bytes, { onReply, onFailure }, timeoutMs),
    );
  }

  /** The same without a promise. The requests of one turn share one write. */
  send(
    template: RequestTemplate,
    values: readonly string[],
    body: Buffer,
    waiter: Waiter,
    timeoutMs = REQUEST_TIMEOUT_MS,
  ): void {
    const failure = this.failure;
    if (failure !== undefined) {
      process.nextTick(() => waiter.onFailure(failure, false));
      return;
    }
    if (this.turnStartMs === undefined) {
      this.turnStartMs = Math.round(performance.now());
      // The immediate lets replies that came while the loop was blocked be read before they are missed.
      this.timer ??= setInterval(() => setImmediate(() => this.sweep()), SWEEP_MS);
      process.nextTick(() => this.flush());
    }
    const sequence = this.pending.nextSequence();
    const dueMs = this.turnStartMs + timeoutMs - SWEEP_MS;
    const { sendBy } = waiter;
    const run = this.openRun;
    if (run && (run.sendBy !== sendBy || (sendBy && sequence - run.first >= MAX_TIMED_RUN))) this.closeRun();
    this.openRun ??= { sendBy, first: sequence, last: sequence, buffers: [] };
    this.openRun.last = sequence;
    this.writer.add(template, sequence & OPAQUE_MASK, values, body);
    this.pending.add({ waiter, sequence, dueMs, sweep: this.sweeps });
  }

  /** Requests in flight fail with ABORTED. */
  close(): void {
    this.fail(new RmqtxError('ABORTED', `the connection to ${this.dialled.label} was closed`));
  }

  private dial(target: Target): void {
    if (!this.alive) return;
    const { tls } = this.options;
    this.dialled = target;
    this.dialledAtSweep = this.sweeps;
    this.wire = dial(target, tls, {
      onOpen: () => {
        this.stage = 'unanswered';
        this.flush();
      },
      onData: (chunk) => this.receive(chunk),
      onWritten: () => this.writeRuns(),
      onClose: (error) => this.fail(closed(target, this.stage, tls !== undefined, error)),
    });
  }

  private flush(): void {
    this.turnStartMs = undefined;
    this.closeRun();
    this.writeRuns();
  }

  private closeRun(): void {
    if (this.openRun === undefined) return;
    this.openRun.buffers = this.writer.take();
    this.runs.push(this.openRun);
    this.openRun = undefined;
  }

  private writeRuns(): void {
    const { wire, runs } = this;
    if (wire === undefined || this.stage === 'connecting') return;
    while (this.alive && runs.length > 0 && !(runs[0]?.sendBy && wire.isBackedUp())) {
      const run = runs.shift() as Run;
      const { sendBy, buffers } = run;
      const writes = sendBy && buffers.length > 1 ? [Buffer.concat(buffers)] : buffers;
      // Nothing may come between this test and the write: the process can be paused at any instant.
      if (sendBy?.passed()) {
        this.drop(run);
        continue;
      }
      for (const bytes of writes) wire.write(bytes);
      this.written = run.last;
    }
  }

  private drop({ first, last }: Run): void {
    const error = tooLate();
    for (let sequence = first; sequence <= last; sequence++) {
      const pending = this.pending.take(sequence);
      if (pending !== undefined) process.nextTick(() => pending.waiter.onFailure(error, false));
    }
  }

  private receive(chunk: Buffer): void {
    let frames: Frame[];
    try {
      frames = this.parser.push(chunk);
    } catch (error) {
      const { message } = asRmqtxError(error);
      const garbled = unreachable(this.dialled, `was disconnected: ${message}`, undefined, error);
      this.fail(this.stage === 'answered' ? garbled : stranger(this.dialled, chunk));
      return;
    }
    for (const frame of frames) {
      this.stage = 'answered';
      if (frame.isReply) this.settle(frame);
      else if (this.alive) this.options.onRequest?.(frame, this);
    }
  }

  private settle(reply: Frame): void {
    const pending = this.pending.take(reply.opaque);
    if (pending === undefined) return;
    if (pending.sequence > this.newestAnswered) this.newestAnswered = pending.sequence;
    pending.waiter.onReply(reply);
  }

  private sweep(): void {
    this.sweeps++;
    if (this.pending.size === 0) {
      clearInterval(this.timer);
      this.timer = undefined;
    } else if (this.stage === 'connecting' && this.sweeps - this.dialledAtSweep >= CONNECT_SWEEPS) {
      this.fail(unreachable(this.dialled, 'did not accept a connection in time'));
    }
    const nowMs = performance.now();
    for (const { waiter, sequence, dueMs, sweep } of this.pending.values()) {
      if (!this.alive) return;
      if (nowMs < dueMs || this.sweeps - sweep < LEAST_SWEEPS) continue;
      const error = unreachable(this.dialled, 'did not answer in time');
      // A later reply proves that the server has this request. Otherwise it may sit in a buffer, and a
      // commit that arrived after its claim expired would deliver twice.
      if (sequence > this.newestAnswered) {
        this.fail(error);
      } else {
        this.pending.take(sequence);
        waiter.onFailure(error, true);
      }
    }
  }

  private fail(error: RmqtxError): void {
    if (!this.alive) return;
    this.failure = error;
    clearInterval(this.timer);
    this.wire?.reset();
    this.closeRun();
    this.runs.length = 0;
    const lost = this.pending.values();
    this.pending = new InFlight();
    process.nextTick(() => {
      for (const { waiter, sequence } of lost) waiter.onFailure(error, sequence <= this.written);
    });
  }
}
