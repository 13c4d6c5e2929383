import { stat } from 'node:fs/promises';
import type { Database, Dialect, TextRow, UserStatement } from '../../../db/database.js';
import { bindUserSql, prepareUserSql } from '../../../db/user-sql.js';
import { type KeyFileOptions, readKeys } from '../../../input/keys.js';
import { foldName } from '../../../input/row.js';
import { at, quote, RmqtxError } from '../../../model/errors.js';
import { DAY_MS, fixedZone, offsetText, wallText, type Zone } from './zone.js';

export interface Window {
  readonly sinceMs: number;
  /** Exclusive. */
  readonly untilMs: number;
}

/** A day inside what every database can hold, so that no zone takes it outside. */
export const ALL_TIME: Window = { sinceMs: DAY_MS, untilMs: Date.UTC(9999, 11, 30) };

/** The user's own list of committed keys. */
export interface KeySource {
  /** For messages: "the query", or a file's name. */
  readonly name: string;
  /** Whether reading it again shows what has changed since. */
  readonly live: boolean;
  /** When it was written, if it can't know of anything later. */
  readonly writtenMs?: number;
  /** The ends of the window that it applies itself. */
  readonly applies: { readonly since: boolean; readonly until: boolean };
  /** The zone of its times, unless the user says otherwise. */
  usualZone(): Promise<Zone>;
  /** The clock that its rows' times come from, if it has one. */
  nowMs?(): Promise<number>;
  /** Each row is a key, and optionally its time. */
  read(window: Window, zone: Zone): AsyncIterable<readonly TextRow[]>;
}

const SESSION_OFFSET_SECONDS: Readonly<Record<Dialect['name'], string>> = {
  sqlite: 'SELECT 0',
  postgres: 'SELECT CAST(EXTRACT(TIMEZONE FROM now()) AS integer)',
  mysql: 'SELECT TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), NOW())',
};

export async function querySource(db: Database, query: string): Promise<KeySource> {
  const [statement] = (await prepareUserSql(db, '--query', query, 'query')) as [UserStatement];
  const uses = (end: string): boolean => statement.names.some((name) => name === end || name === `${end}_ms`);
  const valuesFor = ({ sinceMs, untilMs }: Window, zone: Zone): ReturnType<typeof bindUserSql> => {
    // PostgreSQL heeds the offset for a column that has a zone, and ignores it for one that has none.
    const text = (atMs: number): string =>
      wallText(atMs, zone) + (db.dialect.name === 'postgres' ? offsetText(zone.offsetMs(atMs)) : '');
    const values = { since: text(sinceMs), until: text(untilMs), since_ms: sinceMs, until_ms: untilMs };
    return bindUserSql(statement, (name) => new Map(Object.entries(values)).get(name));
  };
  return {
    name: 'the query',
    live: true,
    applies: { since: uses('since'), until: uses('until') },
    nowMs: () => db.nowMs(),
    async usualZone() {
      const [[seconds] = [0]] = await db.rows<[number]>(SESSION_OFFSET_SECONDS[db.dialect.name]);
      return fixedZone(Number(seconds) * 1000);
    },
    async *read(window, zone) {
      try {
        yield* db.stream(statement, valuesFor(window, zone));
      } catch (error) {
        throw at('--query', error);
      }
    },
  };
}

export interface FileSourceOptions extends KeyFileOptions {
  readonly timeColumn?: string;
}

export async function fileSource(path: string, options: FileSourceOptions): Promise<KeySource> {
  const { timeColumn } = options;
  // If it can't be read, readKeys says why.
  const stats = path === '-' ? undefined : await stat(path).catch(() => undefined);
  const name = path === '-' ? 'stdin' : path;
  return {
    name,
    live: false,
    writtenMs: stats?.isFile() ? stats.mtimeMs : undefined,
    applies: { since: false, until: false },
    usualZone: async () => fixedZone(0),
    async *read() {
      let column: string | undefined;
      for await (const rows of readKeys(path, options)) {
        yield rows.map(({ key, columns, line }) => {
          if (timeColumn === undefined) return [key];
          column ??= Object.keys(columns).find((each) => foldName(each) === foldName(timeColumn));
          if (column !== undefined) return [key, columns[column] ?? null];
          throw new RmqtxError(
            'BAD_INPUT',
            `${name}, line ${line}: no column is named ${quote(timeColumn)}`,
            {
              hint: `give --time-column one of: ${Object.keys(columns).slice(0, 12).join(', ')}`,
            },
          );
        });
      }
    },
  };
}
