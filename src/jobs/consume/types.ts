import type { Message } from '../../broker/message.js';
import type { Loan, Transaction } from '../../db/database.js';
import type { KeyFrom } from '../../inspect/key-from.js';
import type { OtherContentPolicy } from '../../model/consume-rule.js';
import type { RmqtxError } from '../../model/errors.js';
import type { BusinessEvent } from '../../model/event.js';
import type { Queue } from '../../model/queue.js';
import type { MonitorOptions } from '../../monitor/options.js';
import type { DueMessage } from '../../store/inbox/failures.js';
import type { RetryOptions } from '../../util/backoff.js';
import type { Clock } from '../../util/clock.js';

export interface ConsumedEvent extends BusinessEvent {
  /** The sender's own, without those that RocketMQ adds. */
  readonly properties: Readonly<Record<string, string>>;
  readonly messageId: string;
  readonly storedMs: number;
  /** How often it has failed before. */
  readonly failures: number;
}

/**
 * A handler fails an event by throwing. The first two kinds take effect once for each event, but may be called
 * again after their transaction was undone, so they must write nowhere else.
 */
export type Handler =
  /** Quick statements. A batch of events shares one transaction. */
  | { readonly kind: 'transactional'; handle(event: ConsumedEvent, tx: Transaction): unknown }
  /** Users' code. It has a deadline, and on a server a transaction of its own. */
  | { readonly kind: 'apply'; handle(event: ConsumedEvent, loan: Loan): unknown }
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
  /** The queue no longer holds what was read from it, and is read again. */
  | { kind: 'rewritten'; queue: string }
  | { kind: 'expired'; queue: string; count: number }
  /** All else is read, and the broker still has to hand back messages that the group failed on. */
  | { kind: 'retries-due'; count: number }
  /** Other clients have joined the group, and no queue is read until they have gone; empty once they have. */
  | { kind: 'other-clients'; clients: readonly string[] }
  | { kind: 'recovered' }
  /** `unreported`: the broker was not told of progress or of a parked message. `unread`: retries could not be read. */
  | { kind: 'outage' | 'unreported' | 'unread'; error: RmqtxError };

export interface ConsumeOptions extends RetryOptions, MonitorOptions {
  readonly topic: string;
  readonly group: string;
  readonly handler: Handler;
  /** `keys` (the default), `property:NAME`, `json:/pointer` or `regex:PATTERN`; or a function. */
  readonly keyFrom?: string | KeyFrom;
  /** The group moves past messages with other tags. Several tags are a list, or joined by `||`. */
  readonly tag?: string | readonly string[];
  /** For a message whose key and tag were applied with another id and body. Default: park. */
  readonly onOtherContent?: OtherContentPolicy;
  /** After this long an `apply` has failed, and loses its connection. Default: 30,000. */
  readonly applyWithinMs?: number;
  /** Goes on from offsets that another client has moved past the ledger's. Printing is refused without it. */
  readonly takeOver?: boolean;
  /** Returns once the group has read everything, no retry is waiting, and nothing has come for this long. */
  readonly untilIdleMs?: number;
  /** Returns after this many messages from the topic. */
  readonly max?: number;
  /** Reads from the oldest message. Events that were applied are still skipped. */
  readonly fromStart?: boolean;
  /** Returns, without an error, once the work in hand is recorded. */
  readonly signal?: AbortSignal;
  readonly observe?: (notice: ConsumeNotice) => void;
}

export interface ConsumeSummary {
  /** Messages taken from the topic. */
  received: number;
  applied: number;
  /** Messages whose event had been applied before. */
  duplicates: number;
  /** Parked by this run. */
  parked: number;
  /** Left waiting for another try. */
  retrying: number;
  /** Deleted by the broker before the group read them. */
  expired: number;
  /** Passed over for their tag. Present with a tag filter. */
  filtered?: number;
}

/** What every part of one consumer shares. */
export interface Run {
  readonly clock: Clock;
  readonly signal: AbortSignal;
  readonly topic: string;
  readonly group: string;
  observe(notice: ConsumeNotice): void;
  /** Repeats a step while a server is away; undefined if it was stopped meanwhile. */
  patiently<Result>(work: () => Promise<Result>, signal?: AbortSignal): Promise<Result | undefined>;
}

export interface Arrival {
  readonly message: Message;
  /** Messages of one lane keep their order. */
  readonly lane: unknown;
  /** Where it was read, if by offset. */
  readonly queue?: Queue;
  /** The dead letter that it replays. */
  readonly replays?: string;
  /** For a retry, its record of failure. */
  readonly failed?: DueMessage;
}

export interface Batch {
  readonly arrivals: readonly Arrival[];
  /** Moves the group past the batch, in the transaction that applies it or after that. */
  record?(tx: Transaction): Promise<void>;
  /** That transaction has committed. */
  recorded?(): Promise<void> | void;
}

/** Where messages come from: all that differs between the transports. */
export interface Feed {
  /** Undefined if there is nothing new after `waitMs`. Lanes that are busy are left for later. */
  take(count: number, waitMs: number, isBusy: (lane: unknown) => boolean): Promise<Batch | undefined>;
  /** Whether the whole group has read all there is, as far as the transport can tell. */
  drained(): Promise<boolean>;
  /** Is told of each try, once that is recorded. */
  tried?(messageId: string, result: 'done' | 'retrying' | 'parked'): void;
  close(): Promise<void>;
}
