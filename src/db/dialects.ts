import { quote, RmqtxError } from '../model/errors.js';
import type { Dialect } from './database.js';

export const SERVER_LOANS = 12;

export const DIALECTS: Readonly<Record<Dialect['name'], Dialect>> = {
  sqlite: {
    name: 'sqlite',
    types: { integer: 'INTEGER', name: 'TEXT', text: 'TEXT', bytes: 'BLOB' },
    // A transaction holds the one write lock from its start.
    forUpdate: '',
    clustered: 'WITHOUT ROWID',
    partialIndexes: true,
    loansAtOnce: 1,
  },
  postgres: {
    name: 'postgres',
    types: { integer: 'BIGINT', name: 'TEXT COLLATE "C"', text: 'TEXT', bytes: 'BYTEA' },
    forUpdate: 'FOR UPDATE',
    clustered: '',
    partialIndexes: true,
    loansAtOnce: SERVER_LOANS,
  },
  mysql: {
    name: 'mysql',
    types: {
      integer: 'BIGINT',
      // An index holds 3072 bytes, and would count four for each character of a VARCHAR.
      name: 'VARBINARY(512)',
      text: 'MEDIUMTEXT CHARACTER SET utf8mb4',
      bytes: 'MEDIUMBLOB',
    },
    forUpdate: 'FOR UPDATE',
    clustered: '',
    partialIndexes: false,
    loansAtOnce: SERVER_LOANS,
  },
};

/** A mistyped URL or another tool's connection string. Taken for a path, it would be printed, password and all. */
const NOT_A_PATH =
  /:\/\/|^\s*(postgres(ql)?|mysql|mariadb|jdbc|r2dbc):|^(?![a-z]:\\).*:.*@|\b(password|pwd)\s*=/is;

/** The dialect of the database at a path or URL. */
export function dialectAt(location: string): Dialect {
  // Other tools put their own name before the scheme, or their driver's after it.
  const server = /^(?:jdbc:|r2dbc:)?(postgres(?:ql)?|mysql2?|mariadb)(?:\+\w+)?:\/\//i.exec(location)?.[1];
  if (server !== undefined) return /^p/i.test(server) ? DIALECTS.postgres : DIALECTS.mysql;
  if (!NOT_A_PATH.test(location)) return DIALECTS.sqlite;
  const scheme = /^[a-z][a-z\d+]+:\/\//i.exec(location)?.[0];
  throw new RmqtxError('USAGE', `${scheme ?? 'that location'} is not a database that rmqtx knows`, {
    hint: 'give a file path, postgres://user@host/database or mysql://user@host/database',
  });
}

/** Takes a dialect's name too, and needs no connection. */
export function dialectFor(nameOrLocation: string): Dialect {
  const isName = /^(postgres(ql)?|mysql)$/i.test(nameOrLocation);
  return dialectAt(isName ? `${nameOrLocation}://` : nameOrLocation);
}

export function identifier(name: string, dialect: Dialect['name']): string {
  // The adapters take every ? for a parameter.
  if (name === '' || /[?\p{Cc}]/u.test(name)) {
    throw new RmqtxError('USAGE', `${quote(name)} cannot be the name of a table or column here`, {
      hint: 'give the name as the database lists it, without quotes',
    });
  }
  // SQLite may read an unknown name in double quotes as text.
  const mark = dialect === 'postgres' ? '"' : '`';
  return mark + name.replaceAll(mark, mark + mark) + mark;
}

export function validateSchema(schema: string | undefined, dialect: Dialect['name']): void {
  if (schema === undefined) return;
  if (dialect === 'sqlite') {
    throw new RmqtxError('USAGE', 'a SQLite ledger has no schema', {
      hint: 'leave out --ledger-schema, or give --ledger a postgres:// or mysql:// URL',
    });
  }
  // PostgreSQL would cut a longer name short.
  if (/^[\p{L}\p{N}_-]+$/u.test(schema) && Buffer.byteLength(schema) < 64) return;
  throw new RmqtxError('USAGE', `${quote(schema)} cannot be the ledger's schema`, {
    hint: 'use up to 63 bytes of letters, digits, _ and -',
  });
}

/** Quoted text, or an `rmqtx_` word that doesn't name a column, an index or a table's new name. */
const OUR_TABLE = /'[^']*'|"[^"]*"|`[^`]*`|\b(?=rmqtx_)(?<!\.|\b(?:AS|TO|INDEX(?: IF NOT EXISTS)?) )(\w+)/g;

/** Puts the schema before each of our tables, so that no search path has to find them. */
export function qualify(sql: string, schema: string | undefined, dialect: Dialect['name']): string {
  if (schema === undefined) return sql;
  const prefix = identifier(schema, dialect);
  return sql.replace(OUR_TABLE, (text, table?: string) =>
    table === undefined ? text : `${prefix}.${table}`,
  );
}
