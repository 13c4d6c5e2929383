import { Socket } from 'node:net';
import { RmqtxError } from '../../model/errors.js';
import { systemClock } from '../../util/clock.js';
import type { Driver, DriverClass } from './driver.js';
import { isTrouble, ServerError } from './failure.js';
import type { ServerAddress } from './url.js';

export interface Server {
  readonly Driver: DriverClass;
  readonly address: ServerAddress;
  readonly readOnly: boolean;
}

const CONNECT_MS = 10_000;
const SILENCE_MS = 5000;
/** For a reply that left the server just before it was asked about. */
const GRACE_MS = 2000;
const GOODBYE_MS = 1000;

/** One session on a server. Its calls throw RmqtxErrors, and none waits on a dead connection for long. */
export class Connection {
  readonly driver: Driver;
  private readonly socket = new Socket();
  private closing = false;
  private lost: ServerError | undefined;
  private readonly pending = new Set<(error: unknown) => void>();

  private constructor(private readonly server: Server) {
    this.driver = new server.Driver(server.address, this.socket, server.readOnly);
    this.socket.setNoDelay().setKeepAlive(true, SILENCE_MS);
    // The driver has the better error, if it has one, so it goes first.
    this.socket.once('close', () => setImmediate(() => this.destroy('the server closed the connection')));
  }

  static async open(server: Server): Promise<Connection> {
    const connection = new Connection(server);
    try {
      await connection.promptly((driver) => driver.logIn());
      const { replica } = await connection.promptly((driver) => driver.start());
      // A replica's rows may be old, and a ledger's never can be.
      if (replica && !server.readOnly) throw new ServerError('replica', server.address, 'it is read-only');
      return connection;
    } catch (error) {
      connection.destroy('it could not be opened');
      throw error;
    }
  }

  get usable(): boolean {
    return !this.closing && this.lost === undefined && this.socket.readyState === 'open';
  }

  /** An idle connection doesn't keep the process alive. */
  setIdle(idle: boolean): void {
    if (idle) this.socket.unref();
    else this.socket.ref();
  }

  /** Waits for as long as the server is really working on it. */
  call<Result>(request: (driver: Driver) => Promise<Result>): Promise<Result> {
    return this.watched(request, SILENCE_MS, (finished) => this.whileWorking(finished));
  }

  /** What an error of the driver's library means. */
  explain(cause: unknown): ServerError {
    return new ServerError(this.driver.troubleIn(cause), this.server.address, cause);
  }

  destroy(reason: unknown): void {
    this.lost ??= new ServerError('lost', this.server.address, reason);
    this.socket.destroy();
    for (const reject of this.pending) reject(this.lost);
  }

  /** Ends the session even if it is busy: a server notices a closed socket only between statements. */
  async abandon(reason: string): Promise<void> {
    this.destroy(reason);
    await this.aside((other) => other.cancel(this.driver.sessionId)).catch(() => {});
  }

  async close(): Promise<void> {
    this.closing = true;
    await this.watched((driver) => driver.close(), GOODBYE_MS).catch(() => {});
    this.destroy('the connection was closed');
  }

  private promptly<Result>(request: (driver: Driver) => Promise<Result>): Promise<Result> {
    return this.watched(request, CONNECT_MS);
  }

  /** Ends the connection if the request is still pending once `limitMs` has passed and `patience` has run out. */
  private async watched<Result>(
    request: (driver: Driver) => Promise<Result>,
    limitMs: number,
    patience?: (finished: AbortSignal) => Promise<void>,
  ): Promise<Result> {
    if (this.lost !== undefined) throw this.lost;
    let overdue: AbortController | undefined;
    const timer = setTimeout(async () => {
      overdue = new AbortController();
      // After a stall of our own, the reply may be waiting unread.
      await systemClock.turn();
      await patience?.(overdue.signal);
      if (!overdue.signal.aborted) this.destroy('the server did not answer');
    }, limitMs);
    let fail = (_error: unknown): void => {};
    try {
      return await new Promise<Result>((resolve, reject) => {
        fail = reject;
        this.pending.add(fail);
        request(this.driver).then(resolve, reject);
      });
    } catch (cause) {
      if (cause instanceof RmqtxError) throw cause;
      const error = this.explain(cause);
      if (isTrouble(error, 'lost', 'replica')) this.destroy(cause);
      throw error;
    } finally {
      this.pending.delete(fail);
      clearTimeout(timer);
      overdue?.abort();
    }
  }

  /** A slow statement and a dead connection sound alike, so a second connection asks the server which it is. */
  private async whileWorking(finished: AbortSignal): Promise<void> {
    while (!finished.aborted) {
      const { bytesRead } = this.socket;
      const working = await this.isWorking().catch((error: unknown) => isTrouble(error, 'crowded'));
      await systemClock.sleep(working ? SILENCE_MS : GRACE_MS, finished);
      if (!working && this.socket.bytesRead === bytesRead) return;
    }
  }

  /** A pooler may have no session to spare for the question, and reports a lost server by itself. */
  private isWorking(): Promise<boolean> {
    return this.aside(async (other) => this.driver.pooled || other.isWorking(this.driver.sessionId));
  }

  private async aside<Result>(request: (other: Driver) => Promise<Result>): Promise<Result> {
    const other = new Connection(this.server);
    try {
      return await other.promptly((driver) => driver.logIn().then(() => request(driver)));
    } finally {
      await other.close();
    }
  }
}
