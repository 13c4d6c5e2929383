/** The port to a database. Everything above it is SQL that SQLite, PostgreSQL and MySQL all accept. */

export type Value = string | number | Buffer | null;

/** A list stands for the `?` of `IN (?)`, and is never empty. */
export type Param = Value | readonly number[] | readonly string[];

export interface Rows {
  readonly table: string;
  /** Columns with one value for all the rows. */
  readonly shared?: Readonly<Record<string, Value>>;
  readonly columns: readonly string[];
  /** Row after row, in one flat list. */
  readonly values: readonly Value[];
  /** Leave out rows that break a unique constraint, rather than fail. */
  readonly skipExisting?: boolean;
}

/** One statement written by the user, cut at its parameters. */
export interface UserStatement {
  /** One more than there are names. */
  readonly pieces: readonly string[];
  readonly names: readonly string[];
}

/** Cells are exact text, so that a big integer keeps every digit. */
export type TextRow = readonly (string | null)[];

/** `key-lookup`: find each key of the statement's list through an index, whatever the statistics say. */
export type Hint = 'key-lookup';

/**
 * Failures are RmqtxErrors: DATABASE_UNREACHABLE when trying again may help, else DATABASE_ERROR or a closer code.
 * `rows`, `run` and `insert` take our own SQL, and find its `rmqtx_` tables in the ledger's schema.
 */
export interface Sql {
  /** Rows as arrays, with integers as numbers. Parameters are written `?`. */
  rows<Row extends readonly unknown[]>(sql: string, params?: readonly Param[], hint?: Hint): Promise<Row[]>;
  /** Returns how many rows changed. */
  run(sql: string, params?: readonly Param[], hint?: Hint): Promise<number>;
  /** Returns how many rows were inserted. */
  insert(rows: Rows): Promise<number>;
  execute(statement: UserStatement, values: readonly Value[]): Promise<TextRow[]>;
  /** The wall clock that all users of this database share. */
  nowMs(): Promise<number>;
}

/** Work that failed and was undone, in a transaction that goes on. */
export interface WorkFailure {
  readonly error: unknown;
}

/** What users' code may use until its work ends. */
export interface Loan {
  /** The driver's connection, on which nothing can end the transaction or outlast it. */
  readonly connection: unknown;
  execute: Sql['execute'];
}

export interface LoanTerms {
  readonly withinMs: number;
  /** The error for work that takes longer. */
  late(): Error;
  readonly signal?: AbortSignal;
}

export interface Transaction extends Sql {
  /** Runs work in a savepoint. Throws only if the whole transaction is lost. */
  isolated(work: () => Promise<unknown>): Promise<WorkFailure | undefined>;
  /**
   * `isolated` for users' code. At the deadline or signal its connection is taken away. On a server that loses
   * the transaction, so give each loan its own there.
   */
  lend(work: (loan: Loan) => unknown, terms: LoanTerms): Promise<WorkFailure | undefined>;
}

export interface Dialect {
  readonly name: 'sqlite' | 'postgres' | 'mysql';
  readonly types: {
    /** 64 bits. */
    readonly integer: string;
    /** Up to 512 bytes of text, compared as bytes, and usable in an index. */
    readonly name: string;
    readonly text: string;
    readonly bytes: string;
  };
  /** Ends a SELECT whose rows must not change until the transaction does. */
  readonly forUpdate: string;
  /** Ends the definition of a table that is best stored in the order of its composite key. */
  readonly clustered: string;
  readonly partialIndexes: boolean;
  /** How many transactions may be lent side by side, leaving connections for everything else. */
  readonly loansAtOnce: number;
}

export interface Database extends Sql {
  readonly dialect: Dialect;
  /** A full path, or a URL without its password. */
  readonly location: string;
  /** Where the `rmqtx_` tables are, unless the connection's default. */
  readonly schema: string | undefined;
  /** Our SQL as it must read on a connection that isn't ours. */
  qualified(sql: string): string;
  /**
   * Durable once it resolves. If it throws, the commit may still have happened, so read before acting.
   * `work` must use only the transaction that it is given. After a deadlock it runs again from its start, so it
   * must change nothing else. One that will be `lent` may take long, so it never makes others wait their turn.
   */
  transaction<Result>(work: (tx: Transaction) => Promise<Result>, use?: 'lent'): Promise<Result>;
  /** Runs DDL, while no other process does. */
  changeSchema(work: (sql: Sql) => Promise<void>): Promise<void>;
  /** Empty if there is no such table. */
  columnsOf(table: string, sql?: Sql): Promise<string[]>;
  /** Throws BAD_INPUT if the database can't prepare the statement. Runs nothing. */
  prepare(statement: UserStatement): Promise<void>;
  /** Reads a result of any size in batches. Binary cells are given as `bytesAsText` has them. */
  stream(statement: UserStatement, values: readonly Value[]): AsyncIterable<TextRow[]>;
  close(): Promise<void>;
}

export interface DatabaseOptions {
  /** Whether a missing SQLite file may be created. */
  readonly create?: boolean;
  readonly readOnly?: boolean;
  /** For the `rmqtx_` tables: a PostgreSQL schema, or another MySQL database on the same server. */
  readonly schema?: string;
}
