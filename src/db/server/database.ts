import { RmqtxError } from '../../model/errors.js';
import type { Clock } from '../../util/clock.js';
import type {
  Database,
  DatabaseOptions,
  Dialect,
  Rows,
  Sql,
  TextRow,
  Transaction,
  UserStatement,
  Value,
} from '../database.js';
import { dialectAt } from '../dialects.js';
import type { Connection } from './connection.js';
import type { Driver, DriverClass } from './driver.js';
import { isTrouble } from './failure.js';
import { Pool } from './pool.js';
import { ServerSql, ServerTransaction } from './transaction.js';
import { parseServerUrl } from './url.js';

const MAX_DEADLOCKS = 10;
const DEADLOCK_PAUSE_MS = 10;
/** How long a deadlock makes later transactions take turns. */
const CAUTION_MS = 60_000;

const SCHEMA_ON_SEARCH_PATH = `SELECT COALESCE((SELECT n.nspname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relname IN ('rmqtx_meta', 'rmqtx_outbox_claims') AND pg_table_is_visible(c.oid) ORDER BY c.relname LIMIT 1),
  current_schema())`;

export async function openServer(
  Driver: DriverClass,
  url: string,
  { readOnly = false, schema }: DatabaseOptions,
  clock: Clock,
): Promise<Database> {
  const address = parseServerUrl(url);
  const pool = await Pool.open({ Driver, address, readOnly }).catch((error: unknown) => {
    if (!address.tls?.optional || !isTrouble(error, 'tls')) throw error;
    return Pool.open({ Driver, address: { ...address, tls: undefined }, readOnly });
  });
  const inSchema = (name: string | undefined): Database =>
    new ServerDatabase(dialectAt(url), address.location, name, pool, clock);
  if (schema !== undefined || !address.parameters.has('search_path')) return inSchema(schema);
  // Users' own connections lack the URL's search path, so our SQL must name the schema to which it leads.
  const [found] = await inSchema(undefined).rows<[string | null]>(SCHEMA_ON_SEARCH_PATH);
  return inSchema(found?.[0] ?? undefined);
}

/** PostgreSQL or MySQL. */
class ServerDatabase extends ServerSql implements Database {
  private takeTurnsUntilMs = Number.NEGATIVE_INFINITY;

  constructor(
    dialect: Dialect,
    readonly location: string,
    schema: string | undefined,
    private readonly pool: Pool,
    clock: Clock,
  ) {
    super(dialect, schema, clock);
  }

  call<Result>(request: (driver: Driver) => Promise<Result>): Promise<Result> {
    return this.throughDeadlocks((connection) => connection.call(request));
  }

  override insert(rows: Rows): Promise<number> {
    return this.transaction((tx) => tx.insert(rows));
  }

  /**
   * A batch locks old keys, new keys and the user's rows in no order that all processes could share. So those
   * that have met in a deadlock take turns for a while, and the rest never wait for each other.
   */
  transaction<Result>(work: (tx: Transaction) => Promise<Result>, use?: 'lent'): Promise<Result> {
    return this.throughDeadlocks((connection) => {
      const lock = use !== 'lent' && this.clock.elapsedMs() < this.takeTurnsUntilMs ? 'turn' : undefined;
      return new ServerTransaction(connection, this, this.clock).perform(lock, work);
    });
  }

  changeSchema(work: (sql: Sql) => Promise<void>): Promise<void> {
    return this.throughDeadlocks((connection) =>
      new ServerTransaction(connection, this, this.clock).perform('schema', work),
    );
  }

  columnsOf(table: string, sql: Sql = this): Promise<string[]> {
    return (sql as ServerSql).call((driver) => driver.columnsOf(table, this.schema));
  }

  async prepare(statement: UserStatement): Promise<void> {
    try {
      await this.call((driver) => driver.prepare(statement));
    } catch (error) {
      if (!isTrouble(error, 'statement')) throw error;
      throw new RmqtxError('BAD_INPUT', error.message, { hint: `check the SQL against ${this.location}` });
    }
  }

  async *stream(statement: UserStatement, values: readonly Value[]): AsyncGenerator<TextRow[]> {
    const connection = await this.pool.borrow();
    let finished = false;
    try {
      const batches = connection.driver.stream(statement, values);
      while (!finished) {
        const next = await connection.call(() => batches.next());
        if (next.done) finished = true;
        else yield next.value;
      }
    } finally {
      if (!finished) connection.destroy('its rows were left unread');
      this.pool.giveBack(connection);
    }
  }

  close(): Promise<void> {
    return this.pool.close();
  }

  private async throughDeadlocks<Result>(work: (connection: Connection) => Promise<Result>): Promise<Result> {
    for (let deadlocks = 0; ; deadlocks++) {
      try {
        return await this.pool.use(work);
      } catch (error) {
        if (!isTrouble(error, 'deadlock') || deadlocks === MAX_DEADLOCKS) throw error;
      }
      this.takeTurnsUntilMs = this.clock.elapsedMs() + CAUTION_MS;
      await this.clock.sleep(Math.random() * DEADLOCK_PAUSE_MS * 2 ** Math.min(deadlocks, 6));
    }
  }
}
