import { hasCode, RmqtxError } from '../../model/errors.js';
import type { Clock } from '../../util/clock.js';
import { withSavepoint } from '../batch.js';
import type {
  Dialect,
  Hint,
  Loan,
  LoanTerms,
  Param,
  Rows,
  Sql,
  TextRow,
  Transaction,
  UserStatement,
  Value,
  WorkFailure,
} from '../database.js';
import { qualify } from '../dialects.js';
import { LoanGuard } from '../loan.js';
import type { Connection } from './connection.js';
import { type Driver, type LockName, QUIET_CLIENT_SECONDS } from './driver.js';
import { isTrouble } from './failure.js';

/** The longest idle limit that both servers take. */
const MAX_QUIET_SECONDS = 2_000_000;
const ENDED = new RmqtxError('DATABASE_ERROR', 'the transaction has ended');

/** The port's statements, on whichever connection `call` provides. */
export abstract class ServerSql implements Sql {
  constructor(
    readonly dialect: Dialect,
    readonly schema: string | undefined,
    protected readonly clock: Clock,
  ) {}

  abstract call<Result>(request: (driver: Driver) => Promise<Result>): Promise<Result>;

  qualified(sql: string): string {
    return qualify(sql, this.schema, this.dialect.name);
  }

  async rows<Row extends readonly unknown[]>(
    sql: string,
    params: readonly Param[] = [],
    hint?: Hint,
  ): Promise<Row[]> {
    return (await this.call((driver) => driver.query(this.qualified(sql), params, hint)))
      .rows as unknown as Row[];
  }

  async run(sql: string, params: readonly Param[] = [], hint?: Hint): Promise<number> {
    return (await this.call((driver) => driver.query(this.qualified(sql), params, hint))).count;
  }

  async insert(rows: Rows): Promise<number> {
    if (rows.values.length === 0) return 0;
    return this.call((driver) => driver.insert({ ...rows, table: this.qualified(rows.table) }));
  }

  execute(statement: UserStatement, values: readonly Value[]): Promise<TextRow[]> {
    return this.call((driver) => driver.execute(statement, values));
  }

  nowMs(): Promise<number> {
    return this.call((driver) => driver.nowMs());
  }
}

export class ServerTransaction extends ServerSql implements Transaction {
  /** Why no further statement may run. */
  private over: unknown;

  constructor(
    private readonly session: Connection,
    { dialect, schema }: ServerSql,
    clock: Clock,
  ) {
    super(dialect, schema, clock);
  }

  async call<Result>(request: (driver: Driver) => Promise<Result>): Promise<Result> {
    if (this.over !== undefined) throw this.over;
    try {
      return await this.session.call(request);
    } catch (error) {
      // A deadlock is no fault of the statement that met it, so all of the work must run again.
      if (hasCode(error, 'DATABASE_UNREACHABLE')) this.over ??= error;
      throw error;
    }
  }

  isolated(work: () => Promise<unknown>): Promise<WorkFailure | undefined> {
    return withSavepoint((sql) => this.call((driver) => driver.query(sql, [])), work);
  }

  async lend(work: (loan: Loan) => unknown, terms: LoanTerms): Promise<WorkFailure | undefined> {
    const guard = new LoanGuard(this.dialect.name, (cause) => {
      const error = this.session.explain(cause);
      if (isTrouble(error, 'deadlock')) this.over ??= error;
    });
    const quietSeconds = Math.min(Math.ceil(terms.withinMs / 1000) + QUIET_CLIENT_SECONDS, MAX_QUIET_SECONDS);
    const connection = await this.call((driver) => driver.startLoan(guard, quietSeconds));
    try {
      await guard.run(work, connection, this, terms, this.clock);
      await this.call((driver) => driver.endLoan(true));
      return undefined;
    } catch (error) {
      if (guard.takenAway) {
        this.over = error;
        await this.session.abandon('its work was stopped');
      }
      // If this fails too, the whole transaction is lost, and the work's error says why.
      await this.call((driver) => driver.endLoan(false)).catch(() => Promise.reject(error));
      return { error };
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
