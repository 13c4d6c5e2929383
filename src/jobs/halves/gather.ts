import type { BrokerSettings } from '../../broker/brokers.js';
import type { HalfRecord } from '../../broker/reader.js';
import { RmqtxError } from '../../model/errors.js';
import type { Ports } from '../context.js';
import { identityOf, MAX_HALVES } from './summary.js';

/** What to keep of a record, if anything. The record itself shares memory with its page. */
export type Keep<Kept> = (record: HalfRecord) => Kept | undefined;

/** Allows for the broker's clock being told in whole seconds. */
const CLOCK_GRAIN_MS = 500;

export function throwIfStopped(signal: AbortSignal | undefined): void {
  if (signal?.aborted) throw new RmqtxError('ABORTED', 'stopped while reading the halves');
}

/** One entry a half: its latest record wins. */
export async function gather<Kept>(
  records: AsyncIterable<HalfRecord>,
  keep: Keep<Kept>,
  signal?: AbortSignal,
): Promise<Map<string, Kept>> {
  const halves = new Map<string, Kept>();
  for await (const record of records) {
    throwIfStopped(signal);
    const kept = keep(record);
    if (kept === undefined) continue;
    if (halves.set(nameOf(record), kept).size <= MAX_HALVES) continue;
    throw new RmqtxError('BAD_INPUT', `more than ${MAX_HALVES} halves on ${record.broker} match`, {
      hint: 'narrow it with --topic, --group or --since',
    });
  }
  return halves;
}

function nameOf({ half }: HalfRecord): string {
  return [half.topic, identityOf(half)].join(' ');
}

/**
 * A 5.x broker keeps ends in memory for some seconds, during which a committed half reads as pending.
 * So a half that was stored that recently counts only if it is still there afterwards.
 */
export async function gatherPending<Kept>(
  { reader, brokers, clock }: Ports,
  where: { broker: string; topic: string | undefined; settings: BrokerSettings; signal?: AbortSignal },
  keep: Keep<Kept>,
): Promise<Kept[]> {
  const { broker, topic, settings, signal } = where;
  const read = (wanted: Keep<Kept>): Promise<Map<string, Kept>> =>
    gather(reader.pendingHalves(broker, topic), wanted, signal);
  let newestMs = 0;
  const first = await read((record) => {
    const kept = keep(record);
    if (kept !== undefined) newestMs = Math.max(newestMs, record.half.storedMs);
    return kept;
  });
  if (first.size === 0 || settings.endLagMs === 0) return [...first.values()];
  const quietMs = ((await brokers.nowMs(broker)) ?? newestMs) - CLOCK_GRAIN_MS - newestMs;
  if (quietMs > settings.endLagMs) return [...first.values()];
  await clock.sleep(settings.endLagMs - Math.max(0, quietMs), signal);
  return [...(await read((record) => (first.has(nameOf(record)) ? keep(record) : undefined))).values()];
}
