import type { Socket } from 'node:net';
import type { Param, Rows, TextRow, UserStatement, Value } from '../database.js';
import type { Trouble } from './failure.js';
import type { ServerAddress } from './url.js';

export const LOCK_WAIT_SECONDS = 20;
/** The server ends a transaction whose client has gone quiet, which frees its locks. */
export const QUIET_CLIENT_SECONDS = 30;
export const STREAM_BATCH = 2000;

export interface Reply {
  readonly rows: unknown[][];
  readonly count: number;
}

/** Locks that a transaction holds from its start, apart from those on rows. */
export type LockName = 'schema' | 'turn';

/** What differs between servers, on one connection. It throws its library's own errors. */
export interface Driver {
  /** The library's connection. */
  readonly native: unknown;
  /** Logs in and sets the session up. Returns the server's number for it. */
  start(readOnly: boolean): Promise<{ sessionId: number; replica: boolean }>;
  troubleIn(error: unknown): Trouble;
  /** Whether the server is still working on another session's statement. */
  isWorking(sessionId: number): Promise<boolean>;
  query(sql: string, params: readonly Param[]): Promise<Reply>;
  insert(rows: Rows): Promise<number>;
  execute(statement: UserStatement, values: readonly Value[]): Promise<TextRow[]>;
  prepare(statement: UserStatement): Promise<void>;
  /** Leaves the connection unusable unless it is read to its end. */
  stream(statement: UserStatement, values: readonly Value[]): AsyncIterator<TextRow[]>;
  nowMs(): Promise<number>;
  /** Finds an index too, where one is created apart from its table. */
  hasTable(name: string): Promise<boolean>;
  begin(lock: LockName | undefined): Promise<void>;
  end(verb: 'COMMIT' | 'ROLLBACK'): Promise<void>;
  close(): Promise<void>;
}

/** The driver connects the socket. */
export type DriverClass = new (address: ServerAddress, socket: Socket) => Driver;

const MARK = /'[^']*'|"[^"]*"|`[^`]*`|(NOT IN \(\?\)|IN \(\?\)|\?)/gi;

/** Replaces each `?`, `IN (?)` and `NOT IN (?)` outside quotes. */
export function replaceMarks(
  sql: string,
  params: readonly Param[],
  render: (mark: string, param: Param, index: number) => string,
): string {
  if (params.length === 0) return sql;
  let index = 0;
  return sql.replace(MARK, (text, mark?: string) =>
    mark === undefined ? text : render(mark.toUpperCase(), params[index] as Param, index++),
  );
}

export function fillStatement({ pieces }: UserStatement, render: (index: number) => string): string {
  return pieces.reduce((text, piece, index) => text + render(index - 1) + piece);
}
