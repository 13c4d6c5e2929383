import { RmqtxError } from '../model/errors.js';

/** A better-sqlite3 `Database`. */
export interface SqliteConnection {
  readonly inTransaction: boolean;
  prepare(sql: string): { run(): { changes: number } };
}

/** A pg `Client` or `PoolClient`, or a mysql2 connection. Never a pool. */
export interface ServerConnection {
  query(sql: string): unknown;
}

const MYSQL_STATUS = { inTransaction: 1, autocommit: 2 };
const PG_NO_TRANSACTION = '25P01';

function outsideTransaction(): RmqtxError {
  return new RmqtxError(
    'USAGE',
    'the connection is not in a transaction, so the decision would commit on its own',
    {
      hint: 'pass the connection on which you ran BEGIN, not a pool',
    },
  );
}

/** Runs an UPDATE in the caller's transaction, and returns how many rows it changed. */
export function updateInSqlite(connection: SqliteConnection, sql: string): number {
  if (!connection.inTransaction) throw outsideTransaction();
  return connection.prepare(sql).run().changes;
}

export async function updateInPostgres(connection: ServerConnection, sql: string): Promise<number> {
  try {
    // A savepoint is refused outside a transaction.
    const results = await connection.query(`SAVEPOINT rmqtx_record; RELEASE SAVEPOINT rmqtx_record; ${sql}`);
    return (results as { rowCount: number }[]).at(-1)?.rowCount ?? 0;
  } catch (error) {
    throw (error as { code?: string }).code === PG_NO_TRANSACTION ? outsideTransaction() : error;
  }
}

export async function updateInMysql(
  given: ServerConnection & { promise?(): ServerConnection },
  sql: string,
): Promise<number> {
  const connection = given.promise?.() ?? given;
  const run = async (text: string): Promise<{ serverStatus: number; affectedRows: number }> =>
    ((await connection.query(text)) as [{ serverStatus: number; affectedRows: number }])[0];
  const { serverStatus } = await run('DO 0');
  if (!(serverStatus & MYSQL_STATUS.inTransaction) && serverStatus & MYSQL_STATUS.autocommit)
    throw outsideTransaction();
  return (await run(sql)).affectedRows;
}
