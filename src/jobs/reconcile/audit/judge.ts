import { mayHaveExpired } from '../../../inspect/topic/times.js';
import { type Finding, type KeyFacts, type Verdict, verdictFor } from '../../../model/verdict.js';
import { type KeyTraces, SEEN } from './join.js';

/** What holds for every key of an audit. */
export interface Evidence {
  readonly topic: string;
  readonly source: string;
  scanned: boolean;
  halvesRead: boolean;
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

/** Undefined for a key that the audit's window doesn't cover. */
export function judge(key: string, traces: KeyTraces, evidence: Evidence): Finding | undefined {
  if (!isCovered(traces, evidence)) return undefined;
  const { copies, half, listed, rowMs, storedMs } = traces;
  const isTooNew = !listed && storedMs > evidence.knownUntilMs;
  const facts: KeyFacts = {
    standing: 'commit',
    strays: listed || isTooNew ? 0 : copies,
    copies: listed ? copies : 0,
    altered: false,
    scanned: evidence.scanned && !isTooNew,
    inFlight: false,
    beyondRetention: isBeyondRetention(traces, evidence),
    half: evidence.halvesRead || half === 'pending' ? half : 'unknown',
  };
  const verdict = verdictFor(facts);
  const timeMs = Number.isNaN(rowMs) ? storedMs : rowMs;
  return {
    topic: evidence.topic,
    key,
    verdict,
    copies,
    detail: detailOf(verdict, traces, evidence),
    time: Number.isNaN(timeMs) ? undefined : new Date(timeMs).toISOString(),
  };
}

function detailOf(verdict: Verdict, { copies, rowMs }: KeyTraces, { source, scanned }: Evidence): string {
  switch (verdict) {
    case 'phantom':
      return `on the topic, but not in ${source}`;
    case 'duplicate':
      return `${copies} copies on the topic`;
    case 'unverified':
      if (copies > 0) return `stored after ${source} was written; export it again, or set --until`;
      return scanned
        ? 'not on the topic; whether its half is still pending is unknown'
        : 'not seen, and its absence is unproven';
    case 'pending':
      return 'its half is waiting for a check';
    case 'expired':
      return Number.isNaN(rowMs)
        ? 'not on the topic; with no time for the row, its message may have expired'
        : 'not on the topic, and older than what the broker keeps';
    case 'discarded':
      return 'not on the topic; the broker gave up asking about its half';
    case 'lost':
      return 'not on the topic, and no half is pending';
    default:
      return '';
  }
}
