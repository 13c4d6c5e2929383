import type { ClusterOptions } from '../../broker/options.js';
import type { ErrorCode } from '../../model/errors.js';
import type { AnswerReason } from '../check/notices.js';
import type { SendOutcome } from '../send/flight.js';
import type { Step } from '../send/steps.js';

/** Holds a child's `Assignment` as JSON. Other users can read a command line, but not an environment. */
export const ASSIGNMENT_VARIABLE = 'RMQTX_DRILL_ASSIGNMENT';

/** Each window sends this one key, and its local transaction adds one row to this table. */
export const KEY = 'order-1';
export const ORDERS_TABLE = 'drill_orders';
/** A consumer's work adds one row to this one. */
export const EFFECTS_TABLE = 'drill_effects';

export type SenderFault = 'half-reply-lost' | 'commit-lost' | 'commit-reply-lost' | 'work-throws' | 'stall';

export interface SenderRole {
  readonly kind: 'sender';
  readonly fault?: SenderFault;
  readonly crashAt?: Step;
  /** Commit in the ledger and tell the broker nothing, which leaves the half to a check. */
  readonly silent?: boolean;
  readonly decideWithinMs?: number;
}

export interface CheckerRole {
  readonly kind: 'checker';
  /** The ledger fails from the first check until the parent lets the child resume. */
  readonly outage?: boolean;
  /** Its sweep can't send a half again, so a delivery shows that a check was answered. */
  readonly checksOnly?: boolean;
}

/** Its group has the topic's name. */
export interface ConsumerRole {
  readonly kind: 'consumer';
  /** Die once the work is durable, before the broker is told. Without it, ask for the message again. */
  readonly crash?: boolean;
}

export type Role = SenderRole | CheckerRole | ConsumerRole;

export interface Assignment {
  readonly role: Role;
  readonly connection: ClusterOptions;
  readonly ledger: string;
  readonly topic: string;
}

export interface ChildError {
  readonly code: ErrorCode;
  readonly message: string;
  readonly hint: string | undefined;
}

/** What a child tells its parent. The parent's only message means: resume. */
export type ChildMessage =
  | { kind: 'fault' }
  /** An end request reached the transport and was answered. */
  | { kind: 'ended'; decision: string }
  | { kind: 'sent'; outcome: SendOutcome; error: ChildError | undefined }
  | { kind: 'answer'; answer: string; reason: AnswerReason }
  | { kind: 'resent' }
  | { kind: 'consumed'; received: number; duplicates: number }
  | { kind: 'done' }
  | { kind: 'error'; error: ChildError };

export interface Parent {
  tell(message: ChildMessage): void;
  readonly resumed: Promise<unknown>;
}
