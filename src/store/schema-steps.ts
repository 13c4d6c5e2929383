import type { Database, Dialect, Sql } from '../db/database.js';

/**
 * One statement of an upgrade, and when it is due. MySQL commits each DDL statement alone, so an upgrade that was
 * interrupted is run again from its start. `needs` and `lacks` name a `table` or a `table.column`.
 */
export interface Step {
  readonly sql: string;
  readonly needs?: string;
  readonly lacks?: string;
  /** An expression over the old table that gives what the column of `lacks` will hold. */
  readonly value?: string;
}

/** Takes `CREATE TABLE IF NOT EXISTS`, or the same for an index. Servers want the right to create even what exists. */
export function createTable(sql: string): Step {
  return { sql, lacks: /IF NOT EXISTS (\w+)/.exec(sql)?.[1] };
}

/** A running rmqtx doesn't read the format again, so a new name is also what stops an older one's statements. */
export function renameColumn(
  dialect: Dialect,
  table: string,
  from: string,
  to: string,
  definition: string,
): Step {
  // MySQL 5.7 has no RENAME COLUMN.
  const change =
    dialect.name === 'mysql' ? `CHANGE ${from} ${to} ${definition}` : `RENAME COLUMN ${from} TO ${to}`;
  return {
    sql: `ALTER TABLE ${table} ${change}`,
    needs: `${table}.${from}`,
    lacks: `${table}.${to}`,
    value: from,
  };
}

export function addColumn(table: string, column: string, definition: string): Step {
  const value = /\bDEFAULT ('[^']*'|\S+)/.exec(definition)?.[1] ?? 'NULL';
  return {
    sql: `ALTER TABLE ${table} ADD COLUMN ${column} ${definition}`,
    needs: table,
    lacks: `${table}.${column}`,
    value,
  };
}

/** For a drop, or a change of rows that is safe to repeat. */
export function whileExists(needs: string, sql: string): Step {
  return { sql, needs };
}

export async function exists(db: Database, name: string, sql?: Sql): Promise<boolean> {
  const [table = '', column] = name.split('.');
  const columns = await db.columnsOf(table, sql);
  return column === undefined ? columns.length > 0 : columns.includes(column);
}

/** Call it inside `changeSchema`. */
export async function runSteps(db: Database, sql: Sql, steps: readonly Step[]): Promise<void> {
  for (const { sql: statement, needs, lacks } of steps) {
    if (needs !== undefined && !(await exists(db, needs, sql))) continue;
    if (lacks === undefined || !(await exists(db, lacks, sql))) await sql.run(statement);
  }
}
