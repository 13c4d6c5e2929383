import mysql from 'mysql2';
import type { Rows, UserStatement, Value } from '../database.js';
import { fillStatement } from '../server/driver.js';

/** Far below any usual max_allowed_packet. A larger row travels alone. */
const STATEMENT_LENGTH = 512 * 1024;

export function literal(value: Value): string {
  return typeof value === 'number' ? String(value) : mysql.escape(value);
}

const timeParameters = new WeakMap<UserStatement, boolean[]>();

/** Remembers which of a statement's parameters the server takes for times. */
export function noteParameters(statement: UserStatement, parameters: readonly mysql.FieldPacket[]): void {
  const { DATETIME, TIMESTAMP } = mysql.Types;
  timeParameters.set(
    statement,
    parameters.map(({ columnType }) => columnType === DATETIME || columnType === TIMESTAMP),
  );
}

export function filled(statement: UserStatement, values: readonly Value[]): string {
  const isTime = timeParameters.get(statement);
  return fillStatement(statement, (index) => {
    const value = values[index] as Value;
    // MySQL reads an offset, but not the Z that ends most ISO 8601 times.
    return literal(isTime?.[index] && typeof value === 'string' ? value.replace(/Z$/, '+00:00') : value);
  });
}

export function* insertStatements({
  table,
  shared = {},
  columns,
  values,
  skipExisting,
}: Rows): Generator<string> {
  const head = `INSERT INTO ${table} (${[...Object.keys(shared), ...columns].join()}) VALUES `;
  // INSERT IGNORE would also let through values that don't fit. The server's count includes the rows that it left
  // out, and not every server says how many those were, so the statement counts them in its insert id.
  const [first] = columns;
  const counted = `IF(LAST_INSERT_ID(LAST_INSERT_ID() + 1), ${first}, ${first})`;
  const tail = skipExisting ? ` ON DUPLICATE KEY UPDATE ${first} = ${counted}` : '';
  const opening = `(${Object.values(shared)
    .map((value) => `${literal(value)},`)
    .join('')}`;
  const statement = (rows: string[]): string => head + rows.join() + tail;
  const startingCount = (row: string, at: number): string => {
    const value = literal(values[at] as Value);
    return `${opening}IF(LAST_INSERT_ID(0), NULL, ${value})${row.slice(opening.length + value.length)}`;
  };

  let rows: string[] = [];
  let length = 0;
  for (let at = 0; at < values.length; at += columns.length) {
    let row = opening + literal(values[at] as Value);
    for (let column = 1; column < columns.length; column++)
      row += `,${literal(values[at + column] as Value)}`;
    if (rows.length > 0 && length + row.length > STATEMENT_LENGTH) {
      yield statement(rows);
      rows = [];
      length = 0;
    }
    rows.push(`${skipExisting && rows.length === 0 ? startingCount(row, at) : row})`);
    length += row.length;
  }
  yield statement(rows);
}

/** The ledger keeps names in VARBINARY columns, and bytes in BLOBs. */
export function withNamesAsText(rows: unknown[][], fields: readonly mysql.FieldPacket[]): unknown[][] {
  for (const [column, { columnType, characterSet }] of fields.entries()) {
    if (columnType !== mysql.Types.VAR_STRING || characterSet !== mysql.Charsets.BINARY) continue;
    for (const row of rows) row[column] &&= String(row[column]);
  }
  return rows;
}

/** Turns a row of bytes into text. The server sends numbers and times as their digits, but a BIT as its bits. */
export function textRowOf(
  fields: readonly mysql.FieldPacket[],
  binary: (bytes: Buffer) => string,
): (row: unknown[]) => (string | null)[] {
  const readers = fields.map(({ columnType, characterSet }) => {
    if (columnType === mysql.Types.BIT) return (bits: Buffer) => String(BigInt(`0x${bits.toString('hex')}`));
    const isString = (columnType ?? 0) >= mysql.Types.TINY_BLOB;
    return isString && characterSet === mysql.Charsets.BINARY ? binary : String;
  });
  return (row) => row.map((cell, at) => (cell === null ? null : (readers[at] ?? String)(cell as Buffer)));
}
