import type { Dialect, TextRow, Transaction, UserStatement } from '../db/database.js';
import { bindUserSql, parseUserSql, requireAllowed } from '../db/user-sql.js';
import type { BusinessTransaction } from './types.js';

const MAX_CACHED = 200;

/** Presents the ledger's transactions to users' code, parsing each of their statements once. */
export function businessTransactions(
  dialect: Dialect['name'],
): <Connection>(tx: Transaction) => BusinessTransaction<Connection> {
  const parsed = new Map<string, UserStatement[]>();
  const statementsOf = (sql: string): UserStatement[] => {
    let statements = parsed.get(sql);
    if (statements === undefined) {
      statements = parseUserSql(sql, dialect);
      for (const statement of statements) requireAllowed('query', statement, 'change');
      if (parsed.size === MAX_CACHED) parsed.clear();
      parsed.set(sql, statements);
    }
    return statements;
  };
  return <Connection>(tx: Transaction) => ({
    connection: tx.connection as Connection,
    async query(sql, params = {}) {
      let rows: TextRow[] = [];
      for (const statement of statementsOf(sql)) {
        const values = bindUserSql(statement, (name) =>
          Object.hasOwn(params, name) ? params[name] : undefined,
        );
        rows = await tx.execute(statement, values);
      }
      return rows;
    },
  });
}
