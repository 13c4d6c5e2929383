import type Driver from 'better-sqlite3';
import type { Clock } from '../../util/clock.js';
import { withSavepoint } from '../batch.js';
import type {
  Loan,
  LoanTerms,
  Param,
  Rows,
  TextRow,
  Transaction,
  UserStatement,
  Value,
  WorkFailure,
} from '../database.js';
import { LoanGuard } from '../loan.js';
import { sqliteError } from './errors.js';
import { lendSqlite } from './loan.js';

/** Multi-row inserts come in a few sizes, so that few statements are prepared. */
const INSERT_SIZES = [128, 16, 1];
const MAX_STATEMENTS = 500;

export function textRow(row: unknown): TextRow {
  return (row as unknown[]).map((cell) => (cell === null ? null : String(cell)));
}

/** Statements on one better-sqlite3 connection, with no locking of its own. */
export class SqliteSql implements Transaction {
  private readonly statements = new Map<string, Driver.Statement>();
  private readonly userStatements = new WeakMap<UserStatement, Driver.Statement>();

  constructor(
    private readonly connection: Driver.Database,
    private readonly clock: Clock,
    private readonly needsTransaction: boolean,
  ) {}

  async rows<Row extends readonly unknown[]>(sql: string, params: readonly Param[] = []): Promise<Row[]> {
    return this.guard(() => this.prepared(sql).all(bind(params)) as Row[]);
  }

  async run(sql: string, params: readonly Param[] = []): Promise<number> {
    return this.guard(() => this.prepared(sql).run(bind(params)).changes);
  }

  async insert({ table, shared = {}, columns, values, skipExisting }: Rows): Promise<number> {
    const names = Object.keys(shared);
    const head = `INSERT INTO ${table} (${[...names, ...columns].join()}) VALUES `;
    const row = `(${[...names.map((name) => `@${name}`), ...columns.map(() => '?')].join()})`;
    const tail = skipExisting ? ' ON CONFLICT DO NOTHING' : '';
    return this.guard(() => {
      let inserted = 0;
      let at = 0;
      for (const size of INSERT_SIZES) {
        const width = size * columns.length;
        if (at + width > values.length) continue;
        const statement = this.prepared(head + row + `,${row}`.repeat(size - 1) + tail);
        for (; at + width <= values.length; at += width) {
          // Spread arguments bind several times faster than an array's elements.
          inserted += statement.run(...values.slice(at, at + width), shared).changes;
        }
      }
      return inserted;
    });
  }

  async execute(statement: UserStatement, values: readonly Value[]): Promise<TextRow[]> {
    return this.guard(() => {
      const prepared = this.preparedForUser(statement);
      if (prepared.reader) return prepared.all(...values).map(textRow);
      prepared.run(...values);
      return [];
    });
  }

  async nowMs(): Promise<number> {
    return this.clock.nowMs();
  }

  isolated(work: () => Promise<unknown>): Promise<WorkFailure | undefined> {
    return withSavepoint((sql) => this.run(sql), work);
  }

  lend(work: (loan: Loan) => unknown, terms: LoanTerms): Promise<WorkFailure | undefined> {
    const guard = new LoanGuard('sqlite');
    const { connection, clearUp } = lendSqlite(this.connection, guard);
    return this.isolated(() => guard.run(work, connection, this, terms, this.clock).finally(clearUp));
  }

  preparedForUser(statement: UserStatement): Driver.Statement {
    let prepared = this.userStatements.get(statement);
    if (prepared === undefined) {
      prepared = this.connection.prepare(statement.pieces.join('?'));
      if (prepared.reader) prepared.raw().safeIntegers();
      this.userStatements.set(statement, prepared);
    }
    return prepared;
  }

  private prepared(sql: string): Driver.Statement {
    let statement = this.statements.get(sql);
    if (statement === undefined) {
      statement = this.connection.prepare(sql.replaceAll('IN (?)', 'IN (SELECT value FROM json_each(?))'));
      if (statement.reader) statement.raw();
      if (this.statements.size === MAX_STATEMENTS) this.statements.clear();
      this.statements.set(sql, statement);
    }
    return statement;
  }

  private guard<Result>(work: () => Result): Result {
    try {
      // After INSERT OR ROLLBACK, the next statement would otherwise commit on its own.
      if (this.needsTransaction && !this.connection.inTransaction)
        throw new Error('the transaction was rolled back');
      return work();
    } catch (error) {
      throw sqliteError(this.connection.name, error);
    }
  }
}

function bind(params: readonly Param[]): unknown[] {
  return params.map((param) => (Array.isArray(param) ? JSON.stringify(param) : param));
}
