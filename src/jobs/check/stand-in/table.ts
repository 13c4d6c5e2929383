import type { Database, UserStatement } from '../../../db/database.js';
import { bindUserSql, prepareUserSql } from '../../../db/user-sql.js';
import { asRmqtxError, at, RmqtxError } from '../../../model/errors.js';
import type { Clock } from '../../../util/clock.js';
import { withDeadline } from '../../../util/deadline.js';
import { type Ruling, reasonForRows } from './rule.js';

/** Rules on each key by the service's own table. It never throws. */
export type AskTable = (keys: Iterable<string>, signal?: AbortSignal) => Promise<Map<string, Ruling>>;

const FLAG = '--check-sql';
const QUERY_PATIENCE_MS = 10_000;
/** One silent query may be a locked row. This many in a row are an outage, and the rest needn't wait for it. */
const OUTAGE_AFTER = 3;

export async function prepareTable(db: Database, sql: string, clock: Clock): Promise<AskTable> {
  const [statement] = (await prepareUserSql(db, FLAG, sql, 'query')) as [UserStatement];
  if (statement.names.length === 0 || statement.names.some((name) => name !== 'key')) {
    throw new RmqtxError('BAD_INPUT', `${FLAG} must use :key, and no other parameter`, {
      hint: 'for example: select order_id from t_order where order_id = :key',
    });
  }
  const late = (): RmqtxError =>
    new RmqtxError('DATABASE_UNREACHABLE', `${db.location} did not answer in ${QUERY_PATIENCE_MS / 1000}s`, {
      hint: 'check the database, and that the key column has an index',
    });

  async function ask(key: string): Promise<Ruling> {
    try {
      const values = bindUserSql(statement, () => key);
      const rows = await withDeadline(clock, QUERY_PATIENCE_MS, late, () => db.execute(statement, values))();
      return { key, reason: reasonForRows(key, rows) };
    } catch (cause) {
      const down = asRmqtxError(cause).code === 'DATABASE_UNREACHABLE';
      return { key, reason: down ? 'database-down' : 'query-failed', error: at(FLAG, cause) };
    }
  }

  return async (keys, signal) => {
    const rulings = new Map<string, Ruling>();
    let failures: Ruling[] = [];
    for (const key of new Set(keys)) {
      const skip = failures.length >= OUTAGE_AFTER || signal?.aborted;
      const ruling: Ruling = skip
        ? { key, reason: 'database-down', error: failures[0]?.error }
        : await ask(key);
      if (!skip) failures = ruling.reason === 'database-down' ? [...failures, ruling] : [];
      rulings.set(key, ruling);
    }
    return rulings;
  };
}
