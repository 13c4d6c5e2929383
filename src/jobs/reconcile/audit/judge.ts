import { mayHaveExpired } from '../../../inspect/topic/times.js';
import {
  detailOf,
  type Finding,
  type HalfFate,
  type KeyFacts,
  type Verdict,
  verdictFor,
} from '../../../model/verdict.js';
import { isoTime } from '../../../util/clock.js';
import { type Fate, type KeyTraces, SEEN } from './join.js';

/** What holds for every key of an audit. */
export interface Evidence {
  readonly topic: string;
  readonly source: string;
  brokers: readonly string[];
  scanned: boolean;
  /** Whether the halves and the delayed messages of every broker were read. */
  halvesRead: boolean;
  /** Messages whose key couldn't be parsed. Any of them may be a missing key's. */
  unparsed: number;
  /** Whether the source was read again after the topic. */
  reread: boolean;
  /** The source can't know of messages stored later. */
  readonly knownUntilMs: number;
  /** No row in the window is older, even one without a time. */
  readonly rowsSinceMs: number;
  /** Messages of rows older than this may have expired; 0 if none has. */
  keptSinceMs: number;
  /** The topic has no record of times before this. */
  reachMs: number;
}

/** The usual case, which needs no second look. */
export function isPlain({ rows, copies }: KeyTraces): boolean {
  return rows > 0 && copies === 1;
}

export function isAbsent({ rows, copies }: KeyTraces): boolean {
  return rows > 0 && copies === 0;
}

export function isStray({ needingRow, listed }: KeyTraces): boolean {
  return needingRow > 0 && !listed;
}

function isCovered(traces: KeyTraces, { reread }: Evidence): boolean {
  // A row that is gone on the second reading was withdrawn, and needs no message.
  if (isAbsent(traces)) return !reread || traces.has(SEEN.rowAfter);
  // A late copy of an earlier window's key would otherwise fall between two audits.
  return traces.rows > 0 || isStray(traces) || (traces.needingRow > 0 && traces.copies > 1);
}

export function earliestMsOf({ rowMs }: KeyTraces, { rowsSinceMs }: Evidence): number {
  return Number.isNaN(rowMs) ? rowsSinceMs : rowMs;
}

function isBeyondRetention(traces: KeyTraces, evidence: Evidence): boolean {
  const { keptSinceMs, reachMs } = evidence;
  return mayHaveExpired(earliestMsOf(traces, evidence), keptSinceMs) || traces.rowMs < reachMs;
}

const HALF_FATES: Readonly<Partial<Record<Fate, HalfFate>>> = {
  discarded: 'discarded',
  unknown: 'unknown',
  pending: 'pending',
  delayed: 'pending',
};

/** Undefined for a key that the audit's window doesn't cover. */
export function judge(key: string, traces: KeyTraces, evidence: Evidence, tag?: string): Finding | undefined {
  if (!isCovered(traces, evidence)) return undefined;
  const { copies, fate, listed, rowMs, storedMs } = traces;
  const isTooNew = !listed && storedMs > evidence.knownUntilMs;
  const half = HALF_FATES[fate] ?? 'none';
  const isAbsenceProved = evidence.halvesRead && evidence.unparsed === 0;
  const facts: KeyFacts = {
    standing: 'commit',
    strays: listed || isTooNew ? 0 : copies,
    copies: listed ? copies : 0,
    altered: false,
    scanned: evidence.scanned && !isTooNew,
    inFlight: false,
    beyondRetention: isBeyondRetention(traces, evidence),
    half: isAbsenceProved || half === 'pending' ? half : 'unknown',
  };
  const verdict = verdictFor(facts);
  const timeMs = Number.isNaN(rowMs) ? storedMs : rowMs;
  return {
    topic: evidence.topic,
    key,
    tag,
    verdict,
    cause: verdict === 'lost' && (fate === 'never-sent' || fate === 'rolled-back') ? fate : undefined,
    copies,
    detail: auditDetail(verdict, traces, evidence) ?? detailOf(verdict, facts),
    time: Number.isNaN(timeMs) ? undefined : isoTime(timeMs),
  };
}

function auditDetail(verdict: Verdict, traces: KeyTraces, evidence: Evidence): string | undefined {
  const { copies, rowMs, fate, fateMs } = traces;
  const { source, brokers, unparsed } = evidence;
  switch (verdict) {
    case 'phantom':
      return `on the topic, but not in ${source}`;
    case 'unverified':
      if (copies > 0) return `stored after ${source} was written; export it again, or set --until`;
      return unparsed > 0 ? 'not seen, but it may be in a message that could not be parsed' : undefined;
    case 'pending':
      return fate === 'delayed'
        ? `a delayed message, due at ${isoTime(fateMs)}`
        : 'its half is waiting for a check';
    case 'expired':
      return Number.isNaN(rowMs)
        ? 'not on the topic; with no time for the row, its message may have expired'
        : 'not on the topic, and older than what the broker keeps';
    case 'lost':
      if (fate === 'rolled-back')
        return `rolled back by its producer; its half was stored at ${isoTime(fateMs)}`;
      return fate === 'never-sent'
        ? `never sent: no message or half of it is on ${brokers.join(', ')}`
        : 'not on the topic, and no half is pending';
    default:
      return undefined;
  }
}
