import { decisionIn, type EventState } from './state.js';

export type VerdictClass = 'fault' | 'unsettled' | 'fine';

export const VERDICTS = {
  phantom: 'fault',
  mismatch: 'fault',
  duplicate: 'fault',
  delivered: 'fine',
  unverified: 'unsettled',
  'rolled-back': 'fine',
  abandoned: 'fine',
  unsent: 'unsettled',
  pending: 'unsettled',
  expired: 'unsettled',
  discarded: 'fault',
  lost: 'fault',
  foreign: 'fine',
  unconsumed: 'unsettled',
  'dead-lettered': 'fault',
} as const satisfies Record<string, VerdictClass>;

export type Verdict = keyof typeof VERDICTS;

export type Counts = Record<Verdict, number>;

export function emptyCounts(): Counts {
  return Object.fromEntries(Object.keys(VERDICTS).map((verdict) => [verdict, 0])) as Counts;
}

/** What the broker holds of a key's half. `unknown`: it couldn't be read, or this broker doesn't tell. */
export type HalfFate = 'pending' | 'discarded' | 'none' | 'unknown';

export interface KeyFacts {
  /** `open` is undecided. The last two have no live attempt; a library's caller knows that, and nobody else does. */
  readonly standing: 'commit' | 'rollback' | 'open' | 'abandoned' | 'unsent';
  /** Visible records that no commit accounts for. */
  readonly strays: number;
  readonly copies: number;
  readonly altered: boolean;
  /** Whether every queue that could hold it was read. */
  readonly scanned: boolean;
  /** Its commit may have been on the way while the topic was read. */
  readonly inFlight: boolean;
  /** It may lie among offsets that expired unread. */
  readonly beyondRetention: boolean;
  readonly half: HalfFate;
}

export function standingOf({ state, byLibrary }: EventState): KeyFacts['standing'] {
  if (state === 'abandoned') return byLibrary ? 'abandoned' : 'unsent';
  return decisionIn(state) ?? 'open';
}

/** The first verdict that fits. */
export function verdictFor(facts: KeyFacts): Verdict {
  if (facts.strays > 0) return 'phantom';
  if (facts.altered) return 'mismatch';
  if (facts.copies > 1) return 'duplicate';
  if (facts.copies === 1) return 'delivered';
  if (!facts.scanned) return 'unverified';
  if (facts.standing === 'rollback') return 'rolled-back';
  if (facts.standing === 'unsent' || facts.standing === 'abandoned') return facts.standing;
  if (facts.standing === 'open' || facts.inFlight || facts.half === 'pending') return 'pending';
  if (facts.beyondRetention) return 'expired';
  if (facts.half === 'unknown') return 'unverified';
  return facts.half === 'discarded' ? 'discarded' : 'lost';
}

/** The wording that a ledger's report and an audit share. Each has its own for the other verdicts. */
export function detailOf(verdict: Verdict, { copies, scanned }: KeyFacts): string {
  if (verdict === 'duplicate') return `${copies} copies on the topic`;
  if (verdict === 'discarded') return 'not on the topic; the broker gave up asking about its half';
  if (verdict !== 'unverified') return '';
  return scanned
    ? 'not on the topic; whether its half is still pending is unknown'
    : 'not seen, and its absence is unproven';
}

/** Why a key is `lost`, `expired` or a `phantom`, where that can be told. */
export type Cause =
  'never-sent' | 'rolled-back' | 'broker-lost' | 'ledger-older' | 'other-producer' | 'queue-retired';

export interface Finding {
  readonly topic: string;
  readonly key: string;
  /** In an audit, the tag of the key's message or half. */
  readonly tag?: string;
  readonly verdict: Verdict;
  readonly cause?: Cause;
  /** Visible records of this key, strays included. */
  readonly copies: number;
  readonly detail: string;
  /** When the key was last decided or attempted, as ISO 8601. An audit gives the row's time, or the message's. */
  readonly time?: string;
  /** Marked as known, and unchanged since. */
  readonly accepted?: true;
}
