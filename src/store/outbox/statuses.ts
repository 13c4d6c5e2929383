import type { Database } from '../../db/database.js';
import { identifier } from '../../db/dialects.js';
import { quote, RmqtxError } from '../../model/errors.js';

/** The values of the status column, as SQL. */
export interface Statuses {
  readonly waiting: string;
  readonly sent: string;
  /** Undefined for a column of two values. A parked row then still reads as waiting. */
  readonly parked: string | undefined;
  /** Conditions that between them match each row that is neither waiting nor finished. An index serves each. */
  others(column: string): string[];
}

/** As the database names it; empty where that makes no difference. */
async function typeOf(db: Database, table: string, column: string): Promise<string> {
  const { name } = db.dialect;
  if (name === 'sqlite') return '';
  if (name === 'postgres') {
    return String(
      await db.rows(`SELECT pg_typeof((SELECT ${identifier(column, name)} FROM ${table} LIMIT 0))::text`),
    );
  }
  const columns = await db.rows<[string, string | Buffer]>(`SHOW COLUMNS FROM ${table}`);
  return String(columns.find(([each]) => each.toLowerCase() === column.toLowerCase())?.[1]);
}

export async function statusesOf(
  db: Database,
  table: string,
  column: string,
  given: readonly string[] = ['0', '1', '2'],
): Promise<Statuses> {
  if (
    given.length < 2 ||
    new Set(given).size < given.length ||
    !given.every((each) => /^-?[\p{L}\p{N}_]+$/u.test(each))
  ) {
    throw new RmqtxError('USAGE', `${quote(given.join())} is not a list of different status values`, {
      hint: 'give those for waiting, sent and failed, as in --statuses NEW,SENT,FAILED',
    });
  }
  const type = await typeOf(db, table, column);
  const values = /^(boolean|bit|bit\(1\))$/.test(type) ? given.slice(0, 2) : given;
  // A server converts quoted digits to the column's type, except to MySQL's bits. SQLite converts bare ones.
  const takesBare = db.dialect.name === 'sqlite' || type.startsWith('bit(');
  const literal = (value: string): string =>
    takesBare && /^(0|-?[1-9]\d*)$/.test(value) ? value : `'${value}'`;
  const [waiting, sent, parked] = values.map(literal) as [string, string, string?];
  // If the database sorts them otherwise, the ranges only grow.
  const bounds = values
    .toSpliced(2, 1)
    .sort((a, b) => Number(a) - Number(b) || (a < b ? -1 : 1))
    .map(literal);
  const others = (status: string): string[] => {
    // MySQL finds an enum's values in an index, but not its ranges.
    const ranges =
      type.startsWith('enum(') && !type.includes('?')
        ? [`${status} IN ${type.slice('enum'.length)}`]
        : [...bounds, undefined].map((bound, at) =>
            [at > 0 && `${status} > ${bounds[at - 1]}`, bound && `${status} < ${bound}`]
              .filter(Boolean)
              .join(' AND '),
          );
    return [
      `${status} IS NULL`,
      ...ranges.map((range) => `${range} AND ${status} NOT IN (${bounds.join()})`),
    ];
  };
  return { waiting, sent, parked, others };
}
