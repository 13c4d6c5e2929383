import type { Direct } from '../../../broker/cluster.js';
import type { Producer } from '../../../broker/producer.js';
import type { KeyFrom } from '../../../inspect/key-from.js';
import type { Clock } from '../../../util/clock.js';
import type { AskTable } from './table.js';

/** The service that is stood in for, and the ways to reach its cluster and its table. */
export interface Service extends Direct {
  readonly topic: string;
  readonly group: string;
  readonly keyFrom: KeyFrom;
  readonly askTable: AskTable;
  readonly producer: Producer;
  readonly clock: Clock;
}

export interface Policy {
  /** A younger half may belong to a transaction that is still running. */
  readonly minAgeMs: number;
  /** The age at which a half with no row is rolled back. Without it, never. */
  readonly rollbackAfterMs?: number;
  /** How long before a half's birth another attempt could have delivered its key. Without it, at any time. */
  readonly lookBackMs?: number;
  /** Whether a key on the topic retires a half even when their tags or bodies differ. */
  readonly retireOtherContent?: boolean;
}

/** The brokers that hold the topic. Throws TOPIC_NOT_FOUND. */
export async function brokersOf({ reader, topic }: Service): Promise<string[]> {
  return [...new Set((await reader.queues(topic)).map(({ broker }) => broker))];
}
