import type { Brokers } from '../../broker/brokers.js';
import { type OffsetRange, type Reader, unlessDenied } from '../../broker/reader.js';
import type { Queue } from '../../model/queue.js';

/** Allows for clocks that step or drift. */
export const CLOCK_MARGIN_MS = 30_000;

/** The brokers, and the clock that the caller's times are on: the ledger's, or else this machine's. */
export interface Searcher {
  readonly reader: Reader;
  readonly brokers: Brokers;
  readonly clock: { nowMs(): number | Promise<number> };
}

/** The queue still holds all that it stored from this time on, by the searcher's clock; 0 if nothing expired. */
export async function keptSinceMs(searcher: Searcher, queue: Queue): Promise<number> {
  const storedMs = await searcher.reader.keptSinceMs(queue);
  return storedMs === 0 ? 0 : storedMs + (await brokerBehindMs(searcher, queue.broker));
}

/** Whether a record stored at that time or later can have expired from a queue that is whole since `keptMs`. */
export function mayHaveExpired(fromMs: number, keptMs: number): boolean {
  return keptMs > 0 && fromMs - CLOCK_MARGIN_MS < keptMs;
}

/** What turns a time on the broker's clock into one on the searcher's; 0 where the broker doesn't tell. */
export async function brokerBehindMs({ brokers, clock }: Searcher, broker: string): Promise<number> {
  const brokerMs = await unlessDenied(brokers.nowMs(broker));
  return brokerMs === undefined ? 0 : (await clock.nowMs()) - brokerMs;
}

/** An offset before everything stored since a time on our clock, however far off the broker's is. */
export async function offsetSince(
  reader: Reader,
  queue: Queue,
  { min, max }: OffsetRange,
  sinceMs: number,
  nowMs: number,
): Promise<number> {
  if (min === max) return max;
  // The broker's clock is at least as late as its newest record, which bounds how far ours can be ahead.
  const newest = (await reader.pull(queue, max - 1, 1)).messages[0];
  const leadMs = Math.max(0, nowMs - (newest?.storedMs ?? 0));
  const offset = await reader.offsetAt(queue, Math.max(0, sinceMs - leadMs - CLOCK_MARGIN_MS));
  return Math.min(max, Math.max(min, offset));
}
