import type { Database, TextRow, UserStatement } from '../../../db/database.js';
import { bindUserSql, prepareUserSql } from '../../../db/user-sql.js';
import { asRmqtxError, at, RmqtxError } from '../../../model/errors.js';
import type { Clock, Deadline } from '../../../util/clock.js';
import { withDeadline } from '../../../util/deadline.js';
import type { AnswerReason } from '../reasons.js';

export interface Ruling {
  readonly reason: AnswerReason;
  /** The keys that it is about: all of the half's, until the table has shown which have rows. */
  readonly keys: readonly string[];
  readonly error?: RmqtxError;
  /** For a commit: after this, the look at the topic that allowed it is too old. */
  readonly sendBy?: Deadline;
}

/** One key can have several events, such as "created" and "paid". The tag tells them apart. */
export interface TaggedKey {
  readonly key: string;
  readonly tag: string | undefined;
}

/** No tag can hold the separator. */
export function eventName(key: string, tag = ''): string {
  return `${tag}\x02${key}`;
}

/** Rules on each event by the service's own table, and returns the rulings by `eventName`. It never throws. */
export type AskTable = (events: readonly TaggedKey[], signal?: AbortSignal) => Promise<Map<string, Ruling>>;

const FLAG = '--check-sql';
const QUERY_PATIENCE_MS = 10_000;
/** One silent query may be a locked row. This many in a row are an outage, and the rest needn't wait for it. */
const OUTAGE_AFTER = 3;

export async function prepareTable(db: Database, sql: string, clock: Clock): Promise<AskTable> {
  const [statement] = (await prepareUserSql(db, FLAG, sql, 'query')) as [UserStatement];
  if (!statement.names.includes('key') || statement.names.some((name) => name !== 'key' && name !== 'tag')) {
    throw new RmqtxError('BAD_INPUT', `${FLAG} must use :key, and no other parameter than :tag`, {
      hint: 'for example: select order_id from t_order where order_id = :key',
    });
  }
  const late = (): RmqtxError =>
    new RmqtxError('DATABASE_UNREACHABLE', `${db.location} did not answer in ${QUERY_PATIENCE_MS / 1000}s`, {
      hint: 'check the database, and that the key column has an index',
    });

  async function ask({ key, tag }: TaggedKey): Promise<Ruling> {
    try {
      const values = bindUserSql(statement, (name) => (name === 'key' ? key : (tag ?? null)));
      const rows = await withDeadline(clock, QUERY_PATIENCE_MS, late, () => db.execute(statement, values))();
      return { keys: [key], reason: reasonForRows(key, rows) };
    } catch (cause) {
      const down = asRmqtxError(cause).code === 'DATABASE_UNREACHABLE';
      return { keys: [key], reason: down ? 'database-down' : 'query-failed', error: at(FLAG, cause) };
    }
  }

  return async (events, signal) => {
    const rulings = new Map<string, Ruling>();
    let failures: Ruling[] = [];
    for (const event of events) {
      const name = eventName(event.key, event.tag);
      if (rulings.has(name)) continue;
      const skip = failures.length >= OUTAGE_AFTER || signal?.aborted;
      const ruling: Ruling = skip
        ? { keys: [event.key], reason: 'database-down', error: failures[0]?.error }
        : await ask(event);
      if (!skip) failures = ruling.reason === 'database-down' ? [...failures, ruling] : [];
      rulings.set(name, ruling);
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

/** A message may carry several keys, such as an order's and a customer's, or a batch's. Those with rows decide. */
export function rulingAmong(candidates: readonly Ruling[]): Ruling {
  const known = candidates.filter(({ reason }) => reason !== 'no-row');
  const failed = known.find(({ error }) => error !== undefined);
  if (failed !== undefined) return failed;
  const [first] = known;
  const keys = (first ? known : candidates).flatMap((each) => each.keys);
  if (first === undefined) return { keys, reason: keys.length === 0 ? 'no-key' : 'no-row' };
  return {
    keys,
    reason: known.every(({ reason }) => reason === first.reason) ? first.reason : 'several-keys',
  };
}
