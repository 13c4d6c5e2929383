import { AsyncLocalStorage, AsyncResource } from 'node:async_hooks';
import type { Loan, TextRow, UserStatement } from '../db/database.js';
import { bindUserSql, parseUserSql, requireAllowed } from '../db/user-sql.js';
import { RmqtxError } from '../model/errors.js';
import type { Ledger } from '../store/ledger/ledger.js';
import type { BusinessTransaction } from './types.js';

const MAX_CACHED = 200;

/** The user's work that the running code descends from. What it starts may outlive it, and is then free. */
const enclosingWork = new AsyncLocalStorage<{ readonly ledgerId: string; running: boolean }>();

/** Runs users' `work` and `apply` on a ledger's transactions. */
export class UserCode {
  private readonly parsed = new Map<string, UserStatement[]>();

  constructor(private readonly ledger: Ledger) {}

  /** Call it while the user's own call is on the stack: `work` will run in that async context. */
  bind<Connection, Input = void>(
    work: (tx: BusinessTransaction<Connection>, input: Input) => unknown,
  ): (loan: Loan, input: Input) => Promise<unknown> {
    const caller = new AsyncResource('rmqtx');
    return async (loan, input) => {
      const mark = { ledgerId: this.ledger.id, running: true };
      try {
        // A resource of its own, so that an `enterWith` in one run doesn't reach the next.
        const own = caller.runInAsyncScope(() => new AsyncResource('rmqtx'));
        return await own.runInAsyncScope(() =>
          enclosingWork.run(mark, async () => work(this.present(loan), input)),
        );
      } finally {
        mark.running = false;
      }
    };
  }

  /** The call would wait for the transaction that waits for it, or commit where that one may yet roll back. */
  refuseInsideWork(): void {
    const mark = enclosingWork.getStore();
    if (!mark?.running || mark.ledgerId !== this.ledger.id) return;
    throw new RmqtxError(
      'USAGE',
      "the client was called inside work or apply, which holds the ledger's transaction",
      {
        hint: 'use tx there, and call the client once transact has returned; to end consume, abort its signal',
      },
    );
  }

  private present<Connection>(loan: Loan): BusinessTransaction<Connection> {
    return {
      connection: loan.connection as Connection,
      query: async (sql, params = {}) => {
        let rows: TextRow[] = [];
        for (const statement of this.statementsOf(sql)) {
          const values = bindUserSql(statement, (name) =>
            Object.hasOwn(params, name) ? params[name] : undefined,
          );
          rows = await loan.execute(statement, values);
        }
        return rows;
      },
    };
  }

  private statementsOf(sql: string): UserStatement[] {
    let statements = this.parsed.get(sql);
    if (statements === undefined) {
      statements = parseUserSql(sql, this.ledger.db.dialect.name);
      for (const statement of statements) requireAllowed('query', statement, 'change');
      if (this.parsed.size === MAX_CACHED) this.parsed.clear();
      this.parsed.set(sql, statements);
    }
    return statements;
  }
}

/** The same options, with callbacks such as `observe` bound to the caller's async context. */
export function inCallerContext<Options extends object>(options: Options): Options {
  const bound = Object.entries(options).flatMap(([name, value]) =>
    typeof value === 'function' ? [[name, AsyncResource.bind(value)]] : [],
  );
  return { ...options, ...Object.fromEntries(bound) };
}
