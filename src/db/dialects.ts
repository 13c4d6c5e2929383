import { RmqtxError } from '../model/errors.js';
import type { Dialect } from './database.js';

export const DIALECTS: Readonly<Record<Dialect['name'], Dialect>> = {
  sqlite: {
    name: 'sqlite',
    types: { integer: 'INTEGER', name: 'TEXT', text: 'TEXT', bytes: 'BLOB' },
    // A transaction holds the one write lock from its start.
    forUpdate: '',
    clustered: 'WITHOUT ROWID',
    partialIndexes: true,
  },
  postgres: {
    name: 'postgres',
    types: { integer: 'BIGINT', name: 'TEXT COLLATE "C"', text: 'TEXT', bytes: 'BYTEA' },
    forUpdate: 'FOR UPDATE',
    clustered: '',
    partialIndexes: true,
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
  },
};

/** A mistyped URL or another tool's connection string. Taken for a path, it would be printed, password and all. */
const NOT_A_PATH = /:\/\/|^\s*(postgres(ql)?|mysql|jdbc):|^(?![a-z]:\\).*:.*@|\b(password|pwd)\s*=/is;

/** The dialect of the database at a path or URL. */
export function dialectAt(location: string): Dialect {
  if (/^postgres(ql)?:\/\//i.test(location)) return DIALECTS.postgres;
  if (/^mysql:\/\//i.test(location)) return DIALECTS.mysql;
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
