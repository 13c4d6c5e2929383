import { RmqtxError } from '../model/errors.js';
import type { BusinessEvent } from '../model/event.js';
import type { Queue } from '../model/queue.js';
import type { Decision } from '../model/script.js';
import type { Deadline } from '../util/clock.js';
import type { Message } from './message.js';

export interface Outgoing {
  readonly event: BusinessEvent;
  readonly messageId: string;
  readonly group: string;
  /** One of `Producer.queues`. A proxy chooses for itself. */
  readonly queue: Queue | undefined;
  /** The body as a broker stored it. Remoting sends this in place of the event's. */
  readonly compressed?: { readonly bytes: Buffer; readonly sysFlag: number };
}

/** No master takes writes for the topic, as while one is drained or a slave acts for it. */
export class ReadOnlyError extends RmqtxError {
  constructor(topic: string) {
    super('BROKER_UNREACHABLE', `topic ${topic} has no writable queue`, {
      hint: `its master is drained or away, or the topic is read-only; see: rmqtx topic describe ${topic}`,
    });
  }
}

export function tooLate(): RmqtxError {
  return new RmqtxError('BROKER_UNREACHABLE', 'the request was not sent, since its deadline had passed', {
    hint: 'this process was paused, or its connection was backed up; run the command again',
  });
}

export type EndResult =
  | { kind: 'acknowledged' }
  /** Refused, timed out or cut off: unless it is `unsent`, the request may have taken effect. */
  | { kind: 'failed'; error: RmqtxError; unsent?: boolean };

/**
 * The right to end one half. It works only on the connection that delivered it: a broker that lost data
 * reuses offsets, and a handle that outlived its connection could end someone else's half.
 */
export interface Handle {
  /** False once that connection is gone. */
  readonly alive: boolean;
  /**
   * Sends one request and never repeats it. One that hasn't reached the socket by `sendBy` is dropped: a commit
   * that left after its claim had expired could deliver a second copy.
   */
  end(decision: Decision, done: (result: EndResult) => void, sendBy?: Deadline): void;
}

export type SendFailure =
  /** Not stored, because the broker is shedding load. */
  | { kind: 'busy'; error: RmqtxError }
  /** Not stored, or never sent. `error.code` says whether another try can help. */
  | { kind: 'refused'; error: RmqtxError }
  /** Timed out or cut off: it may be stored. */
  | { kind: 'uncertain'; error: RmqtxError };

export type HalfResult =
  | { kind: 'stored'; handle: Handle }
  /** Stored, but not flushed or replicated as the broker is configured to. */
  | { kind: 'unsafe'; handle: Handle; error: RmqtxError }
  | SendFailure;

export type PlainResult =
  /** `unsafe` says why it wasn't flushed or replicated as the broker is configured to. */
  { kind: 'stored'; queueOffset: number; unsafe?: RmqtxError } | SendFailure;

export interface Check {
  readonly half: Message;
  readonly group: string;
  /** Unknown behind a proxy. */
  readonly broker: string | undefined;
  /** How often the broker has asked, this time included; unknown where it doesn't count. */
  readonly checks: number | undefined;
  /** Answering `unknown` is sending nothing. */
  readonly handle: Handle;
}

export interface Subscription {
  readonly topic: string;
  readonly group: string;
}

export interface Membership {
  /** The brokers or proxies that accepted the last registration. */
  readonly joined: readonly string[];
  readonly failures: readonly RmqtxError[];
}

export interface CheckFeed {
  /** How `Brokers.producers` names this feed; unknown behind a proxy. */
  readonly clientId?: string;
  /**
   * Registers for exactly these subscriptions with every master, finding new masters and replacing dead or
   * silent connections; an empty list leaves. Call it every few seconds: it is also the heartbeat.
   * Failures are returned, never thrown.
   */
  register(subscriptions: readonly Subscription[]): Promise<Membership>;
  close(): Promise<void>;
}

/**
 * Halves, ends and checks. Sends take callbacks, since a promise for each would cost more than the wire.
 * A callback runs exactly once, never during the call, and within the request timeout.
 * Requests made in one turn of the event loop share one socket write.
 */
export interface Producer {
  /** The producer group that a half will really have. Behind a proxy it is the topic's name. */
  groupFor(topic: string, wanted: string): string;
  /**
   * Looks up afresh the queues that a half can reach. Call it before sending to a topic. Throws TOPIC_NOT_FOUND,
   * ReadOnlyError, or BROKER_UNREACHABLE if no master answers.
   */
  queues(topic: string): Promise<readonly Queue[]>;
  /** Throws TOPIC_MISMATCH if halves would be refused. Present where the topic's type is enforced: a proxy. */
  requireTransactional?(topic: string): Promise<void>;
  sendHalf(half: Outgoing, done: (result: HalfResult) => void): void;
  /** Only a feed joins a producer group; sending doesn't, where the transport allows that. `role` ends its client id. */
  openChecks(onCheck: (check: Check) => void, role?: string): CheckFeed;
}

export interface PlainProducer extends Producer {
  /** An ordinary message, visible at once. It is `refused` if it hasn't reached the socket by `sendBy`. */
  sendPlain(message: Outgoing, done: (result: PlainResult) => void, sendBy?: Deadline): void;
}
