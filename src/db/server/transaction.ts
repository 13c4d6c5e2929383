import { RmqtxError } from '../../model/errors.js';
import type { Param, Transaction } from '../database.js';
import type { Connection } from './connection.js';
import type { Driver, LockName } from './driver.js';
import { isPassing } from './failure.js';
import { ServerSql } from './sql.js';

export class ServerTransaction extends ServerSql implements Transaction {
  /** Why no further statement may run. */
  protected over: RmqtxError | undefined;

  constructor(private readonly session: Connection) {
    super();
  }

  get connection(): unknown {
    return this.session.driver.native;
  }

  async call<Result>(request: (driver: Driver) => Promise<Result>): Promise<Result> {
    if (this.over !== undefined) throw this.over;
    try {
      return await this.session.call(request);
    } catch (error) {
      // A deadlock is no fault of the statement that met it, so all of the work must run again.
      if (isPassing(error)) this.over ??= error;
      throw error;
    }
  }

  async perform<Result>(
    lock: LockName | undefined,
    work: (tx: Transaction) => Promise<Result>,
  ): Promise<Result> {
    try {
      await this.call((driver) => driver.begin(lock));
      const result = await work(this);
      await this.call((driver) => driver.end('COMMIT'));
      return result;
    } catch (error) {
      await this.session
        .call((driver) => driver.end('ROLLBACK'))
        .catch((failure: unknown) => this.session.destroy(failure));
      throw this.over ?? error;
    } finally {
      // The connection goes on to serve someone else.
      this.over ??= ENDED;
    }
  }
}

const ENDED = new RmqtxError('DATABASE_ERROR', 'the transaction has ended');

/** Both servers want the right to create even what exists, which a team that runs its own DDL withholds. */
export class SchemaTransaction extends ServerTransaction {
  override async run(sql: string, params?: readonly Param[]): Promise<number> {
    const name = /^\s*CREATE (?:TABLE|(?:UNIQUE )?INDEX) IF NOT EXISTS (\w+)/i.exec(sql)?.[1];
    if (name !== undefined && (await this.call((driver) => driver.hasTable(name)))) return 0;
    return super.run(sql, params);
  }
}

/** Thrown where a savepoint that was left out turns out to be needed. */
export const NEEDS_SAVEPOINTS = new RmqtxError('DATABASE_UNREACHABLE', 'the transaction must start again');

const SAVEPOINT = /^(RELEASE |ROLLBACK TO )?SAVEPOINT /;

/** Savepoints cost two round trips an event and are rarely rolled back to, so this one leaves them out. */
export class HopefulTransaction extends ServerTransaction {
  private omitted: { readonly sql: string; used: boolean } | undefined;
  private exposed = false;

  /** What runs on the driver's own connection goes unseen and may not be repeatable, so it gets its savepoint. */
  override get connection(): unknown {
    const { omitted } = this;
    this.exposed = true;
    this.omitted = undefined;
    if (omitted?.used) this.restart();
    // The driver queues it ahead of the caller's statements. If it fails, so will its release.
    if (omitted !== undefined) super.run(omitted.sql).catch(() => {});
    return super.connection;
  }

  override call<Result>(request: (driver: Driver) => Promise<Result>): Promise<Result> {
    if (this.omitted !== undefined) this.omitted.used = true;
    return super.call(request);
  }

  override async run(sql: string, params?: readonly Param[]): Promise<number> {
    const match = this.exposed || this.over ? null : SAVEPOINT.exec(sql);
    if (match === null) return super.run(sql, params);
    if (match[1] === 'RELEASE ') this.omitted = undefined;
    else if (match[1] === undefined && this.omitted === undefined) this.omitted = { sql, used: false };
    else if (match[1] === undefined || this.omitted?.used) this.restart();
    return 0;
  }

  private restart(): never {
    this.over ??= NEEDS_SAVEPOINTS;
    throw this.over;
  }
}
