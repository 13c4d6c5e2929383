import type { Handle } from '../../broker/producer.js';
import { RmqtxError } from '../../model/errors.js';
import { type BusinessEvent, contentDigest, propertiesDigest } from '../../model/event.js';
import type { Word } from '../../model/script.js';
import type { AttemptRef } from '../../model/state.js';
import type { Intent } from '../../store/ledger/begin.js';
import type { KnownQueue } from '../../store/ledger/catalog.js';
import type { Business } from '../../store/ledger/transitions.js';

/** The local transaction, which runs once the half is stored. */
export type Local =
  /** The work commits with the decision. It runs again if its database transaction is lost. */
  | ({ readonly kind: 'ledger'; readonly word: Word } & Business)
  /** Nothing happens outside the ledger while `ask` waits, so the attempt can still be fenced. */
  | { readonly kind: 'ask'; ask(): Promise<Word> }
  /** Work that can't be fenced: the key is held first, and stays held if `run` throws or says unknown. */
  | { readonly kind: 'external'; run(): Promise<Word> }
  /** The caller may write a decision, with no claim, in a transaction of its own. It is read back afterwards. */
  | { readonly kind: 'caller'; run(attempt: AttemptRef): Promise<void> };

export type SendOutcome = 'committed' | 'rolledBack' | 'unknown' | 'skipped' | 'failed';

export interface SendResult {
  readonly outcome: SendOutcome;
  /** What still has to happen: a check or the sweep for a `commit`, the user's decision for a `held` key. */
  readonly pending?: 'commit' | 'held';
  /** Why it failed, or why its commit is pending when it shouldn't be. */
  readonly error?: RmqtxError;
}

export type Done = (result: SendResult, flight: Flight) => void;

/** One event on its way through a sender. */
export class Flight implements Intent, AttemptRef {
  readonly contentDigest: number;
  readonly propertiesDigest: number;
  readonly byLibrary: boolean;
  topicId = 0;
  queue: KnownQueue | undefined = undefined;
  id = 0;
  /** 0 until this sender has begun one. */
  attempt = 0;
  attempts = 0;
  busyReplies = 0;
  /** The half failed in a way that a new attempt may get past. */
  retryable = false;
  /** When its first half failed. */
  failingSinceMs: number | undefined = undefined;
  /** Present once the half is stored. */
  handle: Handle | undefined = undefined;
  /** An end request has gone out for that handle, and is never repeated. */
  ended = false;
  /** The decision that this sender tried to write. */
  word: Word | undefined = undefined;
  /** Why the attempt is being abandoned, or its commit is late. */
  error: RmqtxError | undefined = undefined;

  constructor(
    readonly event: BusinessEvent,
    readonly local: Local,
    readonly done: Done,
    /** Withdraws the event while it waits for an attempt. */
    readonly signal?: AbortSignal,
  ) {
    this.contentDigest = contentDigest(event);
    this.propertiesDigest = propertiesDigest(event);
    this.byLibrary = local.kind === 'caller' || (local.kind === 'ledger' && local.lend !== undefined);
  }
}

export function stoppedEarly(): RmqtxError {
  return new RmqtxError('ABORTED', 'stopped before the event was sent');
}

export const RESULT_OF: Readonly<Record<Word, SendResult>> = {
  commit: { outcome: 'committed' },
  rollback: { outcome: 'rolledBack' },
  unknown: { outcome: 'unknown', pending: 'held' },
  'unknown:commit': { outcome: 'unknown', pending: 'commit' },
  'unknown:rollback': { outcome: 'unknown' },
};
