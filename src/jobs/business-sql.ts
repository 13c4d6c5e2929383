import { isUtf8 } from 'node:buffer';
import type { UserStatement, Value } from '../db/database.js';
import { bindUserSql } from '../db/user-sql.js';
import type { SourceEvent } from '../model/source.js';
import type { Work } from '../store/ledger/transitions.js';

function valueIn({ event, columns }: SourceEvent, name: string): Value | undefined {
  if (name === 'key') return event.key;
  if (name === 'body') return isUtf8(event.body) ? event.body.toString() : event.body;
  if (columns !== undefined) {
    if (Object.hasOwn(columns, name)) return columns[name];
    const lower = name.toLowerCase();
    const column = Object.keys(columns).find((each) => each.toLowerCase() === lower);
    if (column !== undefined) return columns[column];
  }
  if (name === 'tag') return event.tag ?? null;
  return name === 'topic' ? event.topic : undefined;
}

/** The user's statements, bound to `:key`, `:body`, `:tag`, `:topic` and the row's columns. Throws if one is missing. */
export function businessWork(statements: readonly UserStatement[], row: SourceEvent): Work {
  const values = statements.map((statement) => bindUserSql(statement, (name) => valueIn(row, name)));
  return async (tx) => {
    for (const [index, statement] of statements.entries())
      await tx.execute(statement, values[index] as Value[]);
  };
}
