import type { Socket } from 'node:net';
import type { Hint, Param, Rows, TextRow, UserStatement, Value } from '../database.js';
import type { LoanGuard } from '../loan.js';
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
  /** The server's number for the session. Behind a pooler, that of the latest loan. */
  readonly sessionId: number;
  /** Whether a pooler stands before the server, so that each transaction may get another session. */
  readonly pooled: boolean;
  logIn(): Promise<void>;
  /** Learns what kind of server it is, and sets up whatever belongs to the connection. */
  start(): Promise<{ replica: boolean }>;
  troubleIn(error: unknown): Trouble;
  /** Whether the server is still working on another session's statement. */
  isWorking(sessionId: number): Promise<boolean>;
  /** Stops another session's statement. */
  cancel(sessionId: number): Promise<void>;
  query(sql: string, params: readonly Param[], hint?: Hint): Promise<Reply>;
  insert(rows: Rows): Promise<number>;
  execute(statement: UserStatement, values: readonly Value[]): Promise<TextRow[]>;
  prepare(statement: UserStatement): Promise<void>;
  /** Leaves the connection unusable unless it is read to its end. */
  stream(statement: UserStatement, values: readonly Value[]): AsyncIterator<TextRow[]>;
  nowMs(): Promise<number>;
  /** Finds an index too, where one is created apart from its table. */
  columnsOf(table: string, schema: string | undefined): Promise<string[]>;
  begin(lock: LockName | undefined): Promise<void>;
  end(verb: 'COMMIT' | 'ROLLBACK'): Promise<void>;
  /** Takes a savepoint, lets the transaction stay quiet for that long, and returns the connection for users' code. */
  startLoan(guard: LoanGuard, quietSeconds: number): Promise<unknown>;
  /** Keeps or undoes the work, and sees to it that nothing which it set reaches the session's next user. */
  endLoan(keep: boolean): Promise<void>;
  close(): Promise<void>;
}

/** The driver connects the socket. */
export type DriverClass = new (address: ServerAddress, socket: Socket, readOnly: boolean) => Driver;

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
