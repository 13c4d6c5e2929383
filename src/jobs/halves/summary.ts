import type { BrokerSettings } from '../../broker/brokers.js';
import type { HalfRecord } from '../../broker/reader.js';
import type { HalfQuery } from '../../inspect/halves.js';
import type { KeyFrom } from '../../inspect/key-from.js';
import { isoTime } from '../../util/clock.js';

/** A half without its body. A field is null where the half or its broker doesn't tell. */
export interface HalfSummary {
  readonly topic: string;
  /** Several are joined by spaces. */
  readonly key: string | null;
  readonly group: string;
  readonly state: HalfRecord['state'];
  readonly checks: number | null;
  readonly checkMax: number;
  readonly ageMs: number;
  /** Until the broker discards it, if no check is answered. */
  readonly timeLeftMs: number | null;
  readonly broker: string;
  readonly messageId: string;
  readonly tag: string | null;
  /** By the producer's clock, as ISO 8601. */
  readonly born: string;
}

export interface HalfFilter extends HalfQuery {
  /** Only halves born this recently. */
  readonly withinMs?: number;
  readonly keyFrom: KeyFrom;
}

export { identityOf, MAX_HALVES } from '../../inspect/halves.js';

export function isRecent({ half }: HalfRecord, { withinMs }: HalfFilter, nowMs: number): boolean {
  return withinMs === undefined || nowMs - half.bornMs <= withinMs;
}

function timeLeftMs(
  { half, state, checks }: HalfRecord,
  settings: BrokerSettings,
  nowMs: number,
): number | null {
  if (state !== 'pending' || checks === undefined) return null;
  const { transactionTimeoutMs, checkIntervalMs, checkMax, retentionMs } = settings;
  // Each check stores a new copy, and the pass after the last check discards it.
  const nextPassMs = checks === 0 ? half.bornMs + transactionTimeoutMs : half.storedMs + checkIntervalMs;
  const discardMs = Math.max(nowMs, nextPassMs) + Math.max(0, checkMax - checks) * checkIntervalMs;
  return Math.max(0, Math.min(discardMs, half.bornMs + retentionMs) - nowMs);
}

export function summarize(
  record: HalfRecord,
  keyFrom: KeyFrom,
  settings: BrokerSettings,
  nowMs: number,
): HalfSummary {
  const { half, group, state, checks, broker } = record;
  return {
    topic: half.topic,
    key: keyFrom(half).join(' ') || null,
    group,
    state,
    checks: checks ?? null,
    checkMax: settings.checkMax,
    ageMs: Math.max(0, nowMs - half.bornMs),
    timeLeftMs: timeLeftMs(record, settings, nowMs),
    broker,
    messageId: half.messageId,
    tag: half.tag ?? null,
    born: isoTime(half.bornMs),
  };
}
