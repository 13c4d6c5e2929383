import { RmqtxError } from '../../model/errors.js';
import { systemClock } from '../../util/clock.js';
import { SERVER_LOANS } from '../dialects.js';
import { Connection, type Server } from './connection.js';
import { QUIET_CLIENT_SECONDS } from './driver.js';

const MAX_CONNECTIONS = SERVER_LOANS + 4;
/** MySQL ends any quiet session, and a statement must not cross with that. */
const MAX_IDLE_MS = (QUIET_CLIENT_SECONDS - 10) * 1000;
const CLOSE_PATIENCE_MS = 5000;

/**
 * Gives each connection to one caller at a time, and opens them as they are needed. The drivers' pools own their
 * sockets, which `Connection` must watch and cut. A general pool such as tarn would need most of this around it:
 * failing every waiter at once in an outage, dropping idle connections after a loss, and a close that can't hang.
 */
export class Pool {
  private readonly idle: { connection: Connection; timer: NodeJS.Timeout }[] = [];
  private readonly inUse = new Set<Connection>();
  private readonly waiting: { resolve(): void; reject(error: unknown): void }[] = [];
  /** Callers that hold a connection, or are opening one. */
  private borrowers = 0;
  private readonly emptied = new AbortController();
  private closing: Promise<void> | undefined;

  private constructor(private readonly server: Server) {}

  /** Connects once, so that a wrong address or password is told now. */
  static async open(server: Server): Promise<Pool> {
    const pool = new Pool(server);
    pool.giveBack(await pool.borrow());
    return pool;
  }

  async use<Result>(work: (connection: Connection) => Promise<Result>): Promise<Result> {
    const connection = await this.borrow();
    try {
      return await work(connection);
    } finally {
      this.giveBack(connection);
    }
  }

  async borrow(): Promise<Connection> {
    if (this.closing !== undefined) {
      throw new RmqtxError('DATABASE_ERROR', `the connection to ${this.server.address.location} is closed`);
    }
    if (this.borrowers < MAX_CONNECTIONS) this.borrowers++;
    else await new Promise<void>((resolve, reject) => this.waiting.push({ resolve, reject }));
    try {
      const connection = this.takeIdle() ?? (await Connection.open(this.server));
      connection.setIdle(false);
      this.inUse.add(connection);
      return connection;
    } catch (error) {
      // Each would otherwise wait out a timeout of its own, one after another.
      if (this.inUse.size === 0) for (const { reject } of this.waiting.splice(0)) reject(error);
      this.leave();
      throw error;
    }
  }

  giveBack(connection: Connection): void {
    this.inUse.delete(connection);
    if (connection.usable) {
      connection.setIdle(true);
      this.idle.push({ connection, timer: setTimeout(() => void connection.close(), MAX_IDLE_MS).unref() });
    } else {
      // Whatever ended this one has probably ended the others, perhaps without a sound.
      for (let other = this.takeIdle(); other; other = this.takeIdle()) void other.close();
    }
    this.leave();
  }

  /** Work that has begun gets a few seconds to finish. */
  close(): Promise<void> {
    this.closing ??= (async (): Promise<void> => {
      if (this.borrowers > 0) await systemClock.sleep(CLOSE_PATIENCE_MS, this.emptied.signal);
      for (const connection of this.inUse) connection.destroy('the connection was closed');
      await Promise.all(
        this.idle.splice(0).map(({ connection, timer }) => {
          clearTimeout(timer);
          return connection.close();
        }),
      );
    })();
    return this.closing;
  }

  private takeIdle(): Connection | undefined {
    for (let last = this.idle.pop(); last; last = this.idle.pop()) {
      clearTimeout(last.timer);
      if (last.connection.usable) return last.connection;
    }
    return undefined;
  }

  private leave(): void {
    const next = this.waiting.shift();
    if (next !== undefined) next.resolve();
    else if (--this.borrowers === 0 && this.closing !== undefined) this.emptied.abort();
  }
}
