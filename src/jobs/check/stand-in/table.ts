import type { Database, TextRow, UserStatement } from '../../../db/database.js';
import { bindUserSql, prepareUserSql } from '../../../db/user-sql.js';
import { asRmqtxError, at, RmqtxError } from '../../../model/errors.js';
import type { Clock } from '../../../util/clock.js';
import { withDeadline } from '../../../util/deadline.js';
import type { AnswerReason } from '../reasons.js';

export interface Ruling {
  readonly reason: AnswerReason;
  /** The business key; all the candidates, joined by spaces, until the table has picked one. */
  readonly key: string;
  readonly error?: RmqtxError;
}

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

/** What the rows of the user's query say about a key. */
export function reasonForRows(key: string, rows: readonly TextRow[]): AnswerReason {
  const [row, another] = rows;
  if (row === undefined) return 'no-row';
  if (another !== undefined) return 'several-rows';
  // A database may match loosely: by case, by trailing spaces, or as floating-point numbers.
  if (row[0] !== key) return 'other-key';
  const decision = row.length === 1 ? 'commit' : row[1]?.toLowerCase();
  if (decision === 'commit') return 'committed';
  return decision === 'rollback' ? 'rolled-back' : 'undecided';
}

/** A message may carry several keys, such as an order's and a customer's. The one with a row is its own. */
export function rulingAmong(candidates: readonly Ruling[]): Ruling {
  const key = candidates.map((each) => each.key).join(' ');
  const known = candidates.filter(({ reason }) => reason !== 'no-row');
  const failed = known.find(({ error }) => error !== undefined);
  if (failed !== undefined) return failed;
  if (known.length > 1) return { key, reason: 'several-keys' };
  return known[0] ?? { key, reason: candidates.length === 0 ? 'no-key' : 'no-row' };
}
