import { CLOCK_MARGIN_MS } from '../../../inspect/topic/times.js';
import { type EventState, HELD } from '../../../model/state.js';
import {
  type Cause,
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

export const LEDGER_OLDER = {
  cause: 'ledger-older',
  detail: 'sent by this ledger, which has no commit of it: the ledger is older than the topic',
} as const;

export interface Evidence {
  /** When the reading of halves and topic began. */
  readonly asOfMs: number;
  readonly halves: HalfFates;
  /** The queues where the event's copy could lie; absent if they aren't known. */
  readonly queues: readonly QueueCoverage[] | undefined;
  /** Its copy could also lie on a queue that was retired. */
  readonly retired: boolean;
  /** The records with the key, the topic and the latest attempt's marker. */
  readonly sightings: readonly Sighting[];
  /** Records with our marker that no commit accounts for. */
  readonly strays: number;
  /** Those strays were sent after the moment that this ledger was restored to. */
  readonly restored: boolean;
  /** Other producers' records of a key that is rolled back here. */
  readonly contradictions: number;
}

export interface Judged {
  finding: Finding;
  readonly event?: EventState;
  readonly sightings?: readonly Sighting[];
  /** Committed, and absent from a complete scan with no half known to be coming. */
  readonly repairable?: boolean;
}

export function judge(event: EventState, evidence: Evidence): Judged {
  const { asOfMs, queues, retired } = evidence;
  const standing = standingOf(event);
  const sightings = standing === 'commit' ? evidence.sightings : [];
  const facts: KeyFacts = {
    standing,
    strays: evidence.strays + evidence.contradictions,
    copies: sightings.length,
    altered: sightings.some(({ contentDigest }) => contentDigest !== event.contentDigest),
    scanned: queues?.every(({ scan }) => scan !== undefined) ?? false,
    inFlight: event.claimMs > asOfMs || event.changedMs + DISPATCH_MARGIN_MS > asOfMs,
    beyondRetention:
      retired || (queues?.some(({ scan }) => isBlindTo(scan?.position?.blind, event)) ?? false),
    half: evidence.halves.of(event),
  };
  const verdict = verdictFor(facts);
  const finding = {
    topic: event.topic,
    key: event.key,
    verdict,
    copies: facts.copies + facts.strays,
    ...explain(verdict, event, facts, evidence),
    time: new Date(event.changedMs).toISOString(),
  };
  const repairable =
    verdict === 'lost' ||
    verdict === 'discarded' ||
    (verdict === 'expired' && retired) ||
    (verdict === 'unverified' && facts.scanned && standing === 'commit');
  return { finding, event, sightings, repairable };
}

function isBlindTo(blind: { untilMs: number } | undefined, { changedMs }: EventState): boolean {
  return blind !== undefined && changedMs < blind.untilMs + CLOCK_MARGIN_MS;
}

type Explanation = { cause?: Cause; detail: string };

function explain(verdict: Verdict, event: EventState, facts: KeyFacts, evidence: Evidence): Explanation {
  const { state } = event;
  switch (verdict) {
    case 'phantom':
      if (evidence.strays === 0) {
        return {
          cause: 'other-producer',
          detail: 'rolled back here, but another ledger or producer delivered it',
        };
      }
      if (evidence.restored) return LEDGER_OLDER;
      if (facts.standing === 'commit') return { detail: 'an abandoned attempt is on the topic' };
      return { detail: `on the topic, but ${state} in the ledger` };
    case 'mismatch':
      return { detail: 'the body or tag on the topic differs from what was committed' };
    case 'unsent':
      return { detail: 'its last attempt was abandoned' };
    case 'abandoned':
      return { detail: 'its local transaction did not commit' };
    case 'pending':
      if (HELD.includes(state)) return { detail: 'held until you resolve it' };
      if (facts.standing === 'open') return { detail: 'undecided' };
      return {
        detail: facts.half === 'pending' ? 'committed; waiting for a check' : 'committed moments ago',
      };
    case 'expired':
      return evidence.retired
        ? { cause: 'queue-retired', detail: 'committed, never sighted, and its queue has been retired' }
        : { detail: 'committed, never sighted, and older than what the broker keeps' };
    case 'lost':
      return whyLost(event);
    default:
      return { detail: detailOf(verdict, facts) };
  }
}

/** A commit follows a stored half, so a ledger's key is never lost for not having been sent. */
function whyLost({ state, claimMs }: EventState): Explanation {
  if (state === 'seen') return { cause: 'broker-lost', detail: 'was on the topic once, and is gone' };
  if (state === 'acknowledged') {
    return { cause: 'broker-lost', detail: 'its commit was confirmed, but the broker does not have it' };
  }
  const commit = claimMs === 0 ? 'before any commit was sent' : 'and its commit was never confirmed';
  return { detail: `its half was rolled back by another producer or lost by the broker, ${commit}` };
}
