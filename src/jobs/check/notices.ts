import type { RmqtxError } from '../../model/errors.js';
import type { Decision } from '../../model/script.js';
import type { AnswerReason } from './reasons.js';

export type { AnswerReason };

/** With this few checks left, a half is close to being discarded. */
export const LAST_CHECKS = 2;

export interface Answer {
  readonly kind: 'answer';
  readonly topic: string;
  readonly key: string;
  readonly tag: string | undefined;
  readonly answer: Decision | 'unknown';
  readonly reason: AnswerReason;
  /** How many more times the broker will ask; unknown where it doesn't count. */
  readonly checksLeft: number | undefined;
  /** From the check's arrival to its answer. */
  readonly latencyMs: number;
  readonly error?: RmqtxError;
}

/** What a checker tells its observer, which may log, count or alert. */
export type Notice =
  | Answer
  | {
      kind: 'swept';
      topic: string;
      key: string;
      action: 'fenced' | 'seen' | 'resent' | 'resent-unverified' | `resolved-${Decision}`;
    }
  /** Checks beyond the queue's bound. The broker asks again. */
  | { kind: 'dropped'; count: number }
  /** After each registration, whether or not anything changed. */
  | {
      kind: 'membership';
      groups: readonly string[];
      joined: readonly string[];
      failures: readonly RmqtxError[];
    }
  /** The ledger, or a stand-in's database, is down or back. */
  | { kind: 'ledger' | 'database'; error: RmqtxError | undefined }
  /** A commit that the sweep couldn't finish. It will try again. */
  | { kind: 'stuck'; topic: string; key: string; error: RmqtxError }
  /** A round of background work failed. It will run again. */
  | { kind: 'trouble'; task: string; error: RmqtxError }
  /** The broker gave up on one of this checker's halves. */
  | { kind: 'discarded'; topic: string; key: string; tag: string | undefined; broker: string }
  /** Something that this cluster doesn't show, so no alert can cover it. */
  | { kind: 'blind'; reason: string }
  /** What the user's command said about a held key. */
  | { kind: 'asked'; topic: string; key: string; outcome: Decision | 'unknown'; reason?: string }
  /** A stand-in stays out of the group while it has other producers. */
  | { kind: 'service-online' | 'service-gone'; group: string; clientIds: readonly string[] }
  /** The broker discards a half before it reaches a stand-in's minimum age. */
  | { kind: 'short-window'; broker: string; windowMs: number };

export type Observer = (notice: Notice) => void;
