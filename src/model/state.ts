import type { EventKey } from './event.js';
import type { Queue } from './queue.js';
import type { Decision } from './script.js';

/** The ledger stores a state as its position here, with the unsettled ones first. */
export const STATES = [
  'undecided',
  /** By a scripted `unknown`. */
  'held',
  /** Held too: work outside the ledger's database has started, and its outcome isn't known. */
  'working',
  'committed',
  /** Committed, and the end request was answered. */
  'acknowledged',
  /** Committed, and read back from the topic. */
  'seen',
  'rolled-back',
  'abandoned',
] as const;

export type State = (typeof STATES)[number];

export const UNSETTLED: readonly State[] = ['undecided', 'held', 'working', 'committed'];
export const HELD: readonly State[] = ['held', 'working'];
export const COMMITTED: readonly State[] = ['committed', 'acknowledged', 'seen'];

/** How long one process alone may commit an event: longer than a request can live. */
export const CLAIM_MS = 10_000;

/** A commit must leave this soon after its claim was taken, or it could outlive the claim. */
export const CLAIM_USABLE_MS = 4000;

export interface AttemptRef {
  /** The event's id, which is that of its first attempt. */
  readonly id: number;
  readonly attempt: number;
}

/** An event's row. `attempt` is the latest one, and is current unless the state is `abandoned`. */
export interface EventState extends EventKey, AttemptRef {
  readonly state: State;
  readonly contentDigest: number;
  readonly propertiesDigest: number;
  /** Where any copy must be; absent if it could be on any queue. */
  readonly queue: Queue | undefined;
  /** Its recorded queue has left the cluster. */
  readonly onRetiredQueue?: boolean;
  readonly startedMs: number;
  readonly deadlineMs: number;
  /** When the attempt was last started, held, abandoned or decided. */
  readonly changedMs: number;
  /** When the claim expires; 0 if nobody has ever taken one. */
  readonly claimMs: number;
  /** The attempt is of `transact` or `prepare`. If it is abandoned, its caller was told, or died with it. */
  readonly byLibrary?: boolean;
}

export function decisionIn(state: State): Decision | undefined {
  if (COMMITTED.includes(state)) return 'commit';
  return state === 'rolled-back' ? 'rollback' : undefined;
}

export interface Transition {
  readonly from: readonly State[];
  readonly to: State;
  readonly claims?: true;
}

const OWN: readonly State[] = ['undecided', 'working'];

/** Every way that an attempt's state can change. Each applies only while that attempt is the latest. */
export const TRANSITIONS = {
  // By the attempt's sender, under the names of the script's words.
  commit: { from: OWN, to: 'committed', claims: true },
  rollback: { from: OWN, to: 'rolled-back' },
  unknown: { from: ['undecided', 'held'], to: 'held' },
  'unknown:commit': { from: OWN, to: 'committed' },
  'unknown:rollback': { from: OWN, to: 'rolled-back' },
  work: { from: OWN, to: 'working' },
  /** Sets the deadline to 0, which tells a checker that the work is no longer running. */
  'work-ended': { from: ['working'], to: 'working' },
  abandon: { from: ['undecided'], to: 'abandoned' },

  fence: { from: ['undecided'], to: 'abandoned' },
  'resolve:commit': { from: HELD, to: 'committed' },
  'resolve:rollback': { from: ['undecided', ...HELD, 'abandoned'], to: 'rolled-back' },

  /** Also needs the claim to be the one that was read before looking at the topic. */
  claim: { from: COMMITTED, to: 'committed', claims: true },
} as const satisfies Record<string, Transition>;

export type TransitionName = keyof typeof TRANSITIONS;
