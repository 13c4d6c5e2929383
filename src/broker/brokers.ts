import { RmqtxError } from '../model/errors.js';
import type { HalfRecord } from './reader.js';

export interface BrokerInfo {
  readonly name: string;
  readonly cluster: string;
  /** The master's address as advertised; absent while only slaves are up. */
  readonly address: string | undefined;
  /** The advertised addresses of its other replicas. */
  readonly slaves: readonly string[];
}

/** How a master is configured to copy its log. Each count includes the master. */
export interface Replication {
  /** Who chooses the master: nobody, a controller, or the replicas themselves. */
  readonly kind: 'fixed' | 'controller' | 'dledger';
  readonly replicas: number;
  /** How many hold a message before the master acknowledges it, while all are up. */
  readonly acks: number;
  /** With fewer up than this, sends fail. */
  readonly leastAcks: number;
}

/** The few settings that rmqtx needs. The broker's full reply holds its admin password. */
export interface BrokerSettings {
  readonly version: string;
  readonly transactionTimeoutMs: number;
  readonly checkIntervalMs: number;
  readonly checkMax: number;
  /** How long the broker may keep an end in memory, where no reader can see it. */
  readonly endLagMs: number;
  readonly retentionMs: number;
  readonly rejectsTransactions: boolean;
  readonly rocksDbTransactions: boolean;
  readonly flushDiskType: string;
  readonly maxMessageBytes: number;
  readonly replication: Replication;
  /** The broker's messageDelayLevel, as written. */
  readonly delayLevels?: string;
}

export interface ProducerConnection {
  readonly clientId: string;
  readonly address: string;
  readonly language: string;
}

export interface Brokers {
  /**
   * Looked up afresh. Where the name servers list several clusters, only the brokers of the one that the user
   * named, and of those that hold `topics`. A topic whose cluster is unknown could be on any.
   */
  list(topics?: readonly string[]): Promise<readonly BrokerInfo[]>;
  /** Tests the master's address and our credentials, with a request that needs no grant. */
  ping(broker: string): Promise<void>;
  settings(broker: string): Promise<BrokerSettings>;
  /** The broker's wall clock, where it tells. */
  nowMs(broker: string): Promise<number | undefined>;
  /** How many bytes of log the master has written, or with `slave`, how many that replica has copied. */
  logEnd(broker: string, slave?: string): Promise<number>;
  /** Whether the name servers keep senders away from the broker, as an operator has them do for maintenance. */
  isDrained(broker: string): Promise<boolean>;
  producers(broker: string, group: string): Promise<readonly ProducerConnection[]>;
  /** Starts the checks for a half again. The broker doesn't deduplicate: twice makes two halves. */
  resumeHalf(record: HalfRecord): Promise<void>;
}

export function noBrokers(): RmqtxError {
  return new RmqtxError('BROKER_UNREACHABLE', 'the name servers list no broker', {
    hint: 'start a broker and check its namesrvAddr; a new one can take 30 s to register',
  });
}
