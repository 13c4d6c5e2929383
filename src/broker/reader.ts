import { hasCode } from '../model/errors.js';
import type { Queue } from '../model/queue.js';
import type { StoredMessage } from './message.js';

export interface OffsetRange {
  readonly min: number;
  /** Exclusive. */
  readonly max: number;
}

export interface Page extends OffsetRange {
  /** May be fewer than asked for, and is empty when the offset lies outside the range. */
  readonly messages: readonly StoredMessage[];
  /** The same for pages that came over one connection, and so from one life of the broker. */
  readonly source?: object;
}

export interface IndexedMessage extends StoredMessage {
  readonly queueId: number;
}

export interface HalfRecord {
  readonly half: StoredMessage;
  readonly broker: string;
  readonly group: string;
  /** Checks used so far; unknown where the broker doesn't count them. */
  readonly checks: number | undefined;
  /**
   * `pending`: the broker will ask again. `discarded`: it gave up. `possibly-pending`: this broker doesn't
   * let us see whether the half was silently dropped (RocksDB mode).
   */
  readonly state: 'pending' | 'discarded' | 'possibly-pending';
}

/** Reads by offset. It changes nothing on a broker, and throws rather than return a partial answer. */
export interface Reader {
  /** Every queue in the topic's route. Throws TOPIC_NOT_FOUND. */
  queues(topic: string): Promise<readonly Queue[]>;
  /** Waits until all that the broker has stored so far can be read, where it tells. */
  dispatched(broker: string): Promise<void>;
  range(queue: Queue): Promise<OffsetRange>;
  /** An offset at or before the first message stored from that time on. */
  offsetAt(queue: Queue, storedMs: number): Promise<number>;
  /** Many pulls may be in flight. With `waitMs`, the broker holds the request until a message arrives. */
  pull(queue: Queue, offset: number, count: number, waitMs?: number): Promise<Page>;
  /** The broker still holds everything that it stored in this queue from that time on; 0 if nothing expired. */
  keptSinceMs(queue: Queue): Promise<number>;
  /** Exact matches of a key or message id in the broker's index. It proves presence, never absence. */
  findByKey(broker: string, topic: string, key: string): Promise<readonly StoredMessage[]>;
  /** Like `findByKey`, but undefined unless these are all that match: the index may be off, and cuts lists short. */
  lookUp(broker: string, topic: string, key: string): Promise<readonly IndexedMessage[] | undefined>;
  /** One record for each unended half on the broker, of any topic, with re-appended copies collapsed. */
  pendingHalves(broker: string, topic?: string, signal?: AbortSignal): AsyncIterable<HalfRecord>;
  /** Every discard that the broker keeps. The half may since have been resumed or delivered. */
  discardedHalves(broker: string, topic?: string, signal?: AbortSignal): AsyncIterable<HalfRecord>;
  /** The next offset that a consumer group will read, if it ever reported one. */
  groupOffset(group: string, queue: Queue): Promise<number | undefined>;
}

/** For a read that a job can do without. */
export function unlessDenied<Result>(read: Promise<Result>): Promise<Result | undefined> {
  return read.catch((error: unknown) =>
    hasCode(error, 'PERMISSION_DENIED') ? undefined : Promise.reject(error),
  );
}
