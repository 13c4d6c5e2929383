import type { BrokerSettings } from '../../broker/brokers.js';
import type { Message } from '../../broker/message.js';
import type { HalfRecord } from '../../broker/reader.js';
import type { KeyFrom } from '../../inspect/key-from.js';
import { contentDigest } from '../../model/event.js';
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

export interface HalfFilter {
  readonly topic?: string;
  readonly group?: string;
  /** Only halves born this recently. */
  readonly withinMs?: number;
  readonly keyFrom: KeyFrom;
  readonly signal?: AbortSignal;
}

/** More than this many aren't held at once. */
export const MAX_HALVES = 200_000;

/** The same for every copy of a half, and for the message that it becomes. */
export function identityOf(message: Message): string {
  return message.messageId || `${message.bornMs}-${contentDigest(message)}`;
}

export function passes({ half, group }: HalfRecord, filter: HalfFilter, nowMs: number): boolean {
  const isRecent = filter.withinMs === undefined || nowMs - half.bornMs <= filter.withinMs;
  return isRecent && (filter.group === undefined || filter.group === group);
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
