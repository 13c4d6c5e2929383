import type { Message } from '../../broker/message.js';
import type { Transaction } from '../../db/database.js';
import type { KeyFrom } from '../../inspect/key-from.js';
import type { RmqtxError } from '../../model/errors.js';
import type { BusinessEvent } from '../../model/event.js';
import type { RetryOptions } from '../../util/backoff.js';

export interface ConsumedEvent extends BusinessEvent {
  /** The sender's own, without those that RocketMQ adds. */
  readonly properties: Readonly<Record<string, string>>;
  readonly messageId: string;
  readonly storedMs: number;
  /** How often it has failed before. */
  readonly failures: number;
}

/** A handler fails an event by throwing. */
export type Handler =
  /** Once for each key. It may be called again after its transaction was undone, so it must write nowhere else. */
  | {
      readonly kind: 'transactional';
      /** By default each event has one. Going without is faster, and one failure then repeats its whole batch. */
      readonly savepoints?: 'always' | 'after-failure';
      handle(event: ConsumedEvent, tx: Transaction): unknown;
    }
  /** At least once. The events of one queue are handled one after another. */
  | { readonly kind: 'external'; readonly concurrency?: number; handle(event: ConsumedEvent): unknown }
  /** Every message, duplicates included. A throw ends the run, and the batch comes again in the next. */
  | { readonly kind: 'print'; handle(events: readonly ConsumedEvent[]): unknown };

export type ConsumeNotice =
  /** `waitMs` is undefined when the message was parked. */
  | { kind: 'failed'; key: string; tries: number; reason: string; waitMs: number | undefined }
  | { kind: 'queues'; held: number; total: number }
  /** The ledger had no position, so the one that the broker holds for the group is used. */
  | { kind: 'resumed'; queue: string; offset: number }
  /** The queue no longer holds what was read from it, and is read again from its start. */
  | { kind: 'rewritten'; queue: string }
  | { kind: 'expired'; queue: string; count: number }
  | { kind: 'outage' | 'unreported'; error: RmqtxError };

export interface ConsumeOptions extends RetryOptions {
  readonly topic: string;
  readonly group: string;
  readonly handler: Handler;
  /** By default, KEYS. */
  readonly keyFrom?: KeyFrom;
  /** Returns once the group has read everything, no retry is waiting, and nothing has come for this long. */
  readonly untilIdleMs?: number;
  /** Returns after this many messages from the topic. */
  readonly max?: number;
  /** Reads from the oldest message. Keys that were applied are still skipped. */
  readonly fromStart?: boolean;
  /** Returns, without an error, once the work in hand is recorded. */
  readonly signal?: AbortSignal;
  readonly observe?: (notice: ConsumeNotice) => void;
}

export interface ConsumeSummary {
  /** Messages taken from the topic. */
  received: number;
  applied: number;
  /** Messages whose key had been applied before. */
  duplicates: number;
  /** Parked by this run. */
  parked: number;
  /** Left waiting for another try. */
  retrying: number;
  /** Deleted by the broker before the group read them. */
  expired: number;
}

export interface Arrival {
  readonly message: Message;
  /** Messages of one lane keep their order. */
  readonly lane: unknown;
  /** For a retry, its record of failure. */
  readonly failed?: { readonly key: string; readonly tries: number };
}

export interface Batch {
  readonly arrivals: readonly Arrival[];
  /** Moves the group past the batch, in the transaction that applies it. */
  record?(tx: Transaction): Promise<void>;
  /** That transaction has committed. */
  recorded?(): Promise<void> | void;
}

/** Where messages come from: all that differs between the transports. */
export interface Feed {
  /** Undefined if there is nothing new after `waitMs`. */
  take(count: number, waitMs: number): Promise<Batch | undefined>;
  /** Whether the whole group has read all there is, as far as the transport can tell. */
  drained(): Promise<boolean>;
  close(): Promise<void>;
}
