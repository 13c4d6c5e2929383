import type { ClusterOptions } from '../broker/options.js';
import type { SendOutcome } from '../jobs/send/flight.js';
import type { Decision } from '../model/script.js';

export interface ConnectOptions extends Omit<ClusterOptions, 'namesrv'> {
  /** `host:port`, or several. Default: 127.0.0.1:9876, or none if only `endpoints` is given. */
  readonly namesrv?: string | readonly string[];
  /** A SQLite file, or a postgres:// or mysql:// URL. */
  readonly ledger: string;
  /** On a server, the schema that holds the ledger's tables. Default: the connection's own. */
  readonly ledgerSchema?: string;
  /** Whether a missing ledger is created. Default: true. */
  readonly createLedger?: boolean;
  readonly adoptCluster?: boolean;
  /** The producer group. Default: the ledger's own. */
  readonly group?: string;
  /** After this long a `work` fails, and a checker may roll back an undecided event. Default: 30,000. */
  readonly decideWithinMs?: number;
  /** The most events between intent and decision. Default: 2,048. */
  readonly maxInFlight?: number;
}

export interface EventInput {
  readonly topic: string;
  /** With the topic, it names the event for good: sending it again changes nothing. */
  readonly key: string;
  /** Text is sent as UTF-8. */
  readonly body: string | Uint8Array;
  readonly tag?: string;
  readonly properties?: Readonly<Record<string, string>>;
}

export interface Receipt {
  /** `skipped`: the ledger already had the key, and your work didn't run. */
  readonly outcome: Exclude<SendOutcome, 'failed'>;
  /** What the ledger holds for the key. Absent while it is held, or if it can be sent again. */
  readonly decision: Decision | undefined;
  /** False while a checker still has to deliver the commit, or the key is held. */
  readonly settled: boolean;
}

export interface Abortable {
  readonly signal?: AbortSignal;
}

/** The database transaction that also holds the decision. It is dead once your work ends. */
export interface BusinessTransaction<Connection = unknown> {
  /** BEGIN, COMMIT and ROLLBACK on it become savepoints. A better-sqlite3 `Database`, a pg client or a mysql2/promise connection. */
  readonly connection: Connection;
  /** Runs SQL with `:name` parameters on any of the three, and returns the last statement's rows as text. */
  query(
    sql: string,
    params?: Readonly<Record<string, string | number | Buffer | null>>,
  ): Promise<(readonly (string | null)[])[]>;
}
