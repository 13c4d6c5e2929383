import type { BrokerSettings } from '../../broker/brokers.js';
import { isRocksDbLog } from '../../broker/half-log.js';
import type { HalfRecord } from '../../broker/reader.js';
import { type HalfQuery, halfLogOf, type Keep, settingsOf } from '../../inspect/halves.js';
import type { KeyFrom } from '../../inspect/key-from.js';
import { placesIn } from '../../inspect/key-places.js';
import { isoTime } from '../../util/clock.js';
import type { Ports } from '../context.js';

/** A half without its body. A field is null where the half or its broker doesn't tell. */
export interface HalfSummary {
  readonly topic: string;
  /** Several are joined by spaces. */
  readonly key: string | null;
  readonly group: string;
  readonly state: HalfRecord['state'];
  readonly checks: number | null;
  readonly checkMax: number | null;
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
  /** Only halves born from then on. */
  readonly sinceMs?: number;
  readonly keyFrom: KeyFrom;
}

/** What a list of halves can't show. */
export class BlindSpots {
  /** Brokers in RocksDB mode, which count no checks and keep no trace of a half that they gave up on. */
  readonly onRocksDb: string[] = [];
  /** Brokers that don't show this account their settings. */
  readonly withoutSettings: string[] = [];
  /** The values of `--key-from` that one half without a key suggests. */
  keyPlaces: readonly string[] | undefined;
}

/** Reads a broker's settings, and gives the function that summarizes those of its halves that pass the filter. */
export async function summarizerFor(
  ports: Ports,
  broker: string,
  { sinceMs = Number.NEGATIVE_INFINITY, keyFrom }: HalfFilter,
  blindSpots: BlindSpots,
): Promise<Keep<HalfSummary>> {
  const settings = await settingsOf(ports, broker);
  if (settings === undefined) blindSpots.withoutSettings.push(broker);
  if (isRocksDbLog(await halfLogOf(ports, broker))) blindSpots.onRocksDb.push(broker);
  return (record) => {
    if (record.half.bornMs < sinceMs) return undefined;
    const summary = summarize(record, keyFrom, settings, ports.clock.nowMs());
    if (summary.key === null)
      blindSpots.keyPlaces ??= placesIn(record.half).filter((place) => place !== 'keys');
    return summary;
  };
}

function timeLeftMs(
  { half, state, checks }: HalfRecord,
  settings: BrokerSettings | undefined,
  nowMs: number,
): number | null {
  if (state !== 'pending' || checks === undefined || settings === undefined) return null;
  const { transactionTimeoutMs, checkIntervalMs, checkMax, retentionMs } = settings;
  // Each check stores a new copy, and the pass after the last check discards it.
  const nextPassMs = checks === 0 ? half.bornMs + transactionTimeoutMs : half.storedMs + checkIntervalMs;
  const discardMs = Math.max(nowMs, nextPassMs) + Math.max(0, checkMax - checks) * checkIntervalMs;
  return Math.max(0, Math.min(discardMs, half.bornMs + retentionMs) - nowMs);
}

export function summarize(
  record: HalfRecord,
  keyFrom: KeyFrom,
  settings: BrokerSettings | undefined,
  nowMs: number,
): HalfSummary {
  const { half, group, state, checks, broker } = record;
  return {
    topic: half.topic,
    key: keyFrom(half).join(' ') || null,
    group,
    state,
    checks: checks ?? null,
    checkMax: settings?.checkMax ?? null,
    ageMs: Math.max(0, nowMs - half.bornMs),
    timeLeftMs: timeLeftMs(record, settings, nowMs),
    broker,
    messageId: half.messageId,
    tag: half.tag ?? null,
    born: isoTime(half.bornMs),
  };
}
