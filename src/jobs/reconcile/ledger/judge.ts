import { CLOCK_MARGIN_MS } from '../../../inspect/topic/times.js';
import { type EventState, HELD } from '../../../model/state.js';
import {
  detailOf,
  type Finding,
  type KeyFacts,
  standingOf,
  type Verdict,
  verdictFor,
} from '../../../model/verdict.js';
import type { Sighting } from '../../../store/sightings/sightings.js';
import type { HalfFates } from './half-fates.js';
import type { QueueCoverage } from './survey.js';

/** A decision this recent may not have reached the broker's queues. */
const DISPATCH_MARGIN_MS = 2000;

export interface Evidence {
  /** When the reading of halves and topic began. */
  readonly asOfMs: number;
  readonly halves: HalfFates;
  /** The queues where the event's copy could lie; absent if they aren't known. */
  readonly queues: readonly QueueCoverage[] | undefined;
  /** The records with the key, the topic and the latest attempt's marker. */
  readonly sightings: readonly Sighting[];
  readonly strays: number;
}

export interface Judged {
  finding: Finding;
  readonly event?: EventState;
  readonly sightings?: readonly Sighting[];
  /** Committed, and absent from a complete scan with no half known to be coming. */
  readonly repairable?: boolean;
}

export function judge(event: EventState, evidence: Evidence): Judged {
  const { asOfMs, queues, strays } = evidence;
  const standing = standingOf(event);
  const sightings = standing === 'commit' ? evidence.sightings : [];
  const facts: KeyFacts = {
    standing,
    strays,
    copies: sightings.length,
    altered: sightings.some(({ contentDigest }) => contentDigest !== event.contentDigest),
    scanned: queues?.every(({ scan }) => scan !== undefined) ?? false,
    inFlight: event.claimMs > asOfMs || event.changedMs + DISPATCH_MARGIN_MS > asOfMs,
    beyondRetention: queues?.some(({ scan }) => isBlindTo(scan?.position?.blind, event)) ?? false,
    half: evidence.halves.of(event),
  };
  const verdict = verdictFor(facts);
  const finding = {
    topic: event.topic,
    key: event.key,
    verdict,
    copies: facts.copies + strays,
    detail: ledgerDetailOf(verdict, event, facts),
    time: new Date(event.changedMs).toISOString(),
  };
  const repairable =
    verdict === 'lost' || verdict === 'discarded' || (verdict === 'unverified' && facts.scanned);
  return { finding, event, sightings, repairable };
}

function isBlindTo(blind: { untilMs: number } | undefined, { changedMs }: EventState): boolean {
  return blind !== undefined && changedMs < blind.untilMs + CLOCK_MARGIN_MS;
}

function ledgerDetailOf(verdict: Verdict, { state }: EventState, facts: KeyFacts): string {
  switch (verdict) {
    case 'phantom':
      return facts.standing === 'commit'
        ? 'an abandoned attempt is on the topic'
        : `on the topic, but ${state} in the ledger`;
    case 'mismatch':
      return 'the body or tag on the topic differs from what was committed';
    case 'unsent':
      return 'its last attempt was abandoned';
    case 'pending':
      if (HELD.includes(state)) return 'held until you resolve it';
      if (facts.standing === 'open') return 'undecided';
      return facts.half === 'pending' ? 'committed; waiting for a check' : 'committed moments ago';
    case 'expired':
      return 'committed, never sighted, and older than what the broker keeps';
    case 'lost':
      return state === 'seen'
        ? 'was on the topic once, and is gone'
        : 'committed, not on the topic, and no half is left';
    default:
      return detailOf(verdict, facts);
  }
}
