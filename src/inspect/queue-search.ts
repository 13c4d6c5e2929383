import type { Brokers } from '../broker/brokers.js';
import type { StoredMessage } from '../broker/message.js';
import type { OffsetRange, Reader } from '../broker/reader.js';
import { scanQueue } from '../broker/scan.js';
import { hasCode } from '../model/errors.js';
import type { Queue } from '../model/queue.js';

/** Allows for clocks that step or drift. */
export const CLOCK_MARGIN_MS = 30_000;

/** The brokers, and the clock that the caller's times are on: the ledger's, or else this machine's. */
export interface Searcher {
  readonly reader: Reader;
  readonly brokers: Brokers | undefined;
  readonly clock: { nowMs(): number | Promise<number> };
}

export interface QueueSearch {
  /** Without it, all that the queue keeps is read. */
  readonly sinceMs: number | undefined;
  /** Returns true to end the search. */
  visit(page: readonly StoredMessage[]): boolean;
  readonly signal: AbortSignal | undefined;
}

/** Reads a queue to its end. Returns `keptSinceMs` for it, or 0 if the visitor ended the search. */
export async function searchQueue(
  searcher: Searcher,
  queue: Queue,
  { sinceMs, visit, signal }: QueueSearch,
): Promise<number> {
  const { reader, clock } = searcher;
  // A broker under load can be slower to show a copy than a claim is to expire.
  await reader.dispatched(queue.broker);
  const range = await reader.range(queue);
  const from =
    sinceMs === undefined ? range.min : await offsetSince(reader, queue, range, sinceMs, await clock.nowMs());
  for await (const page of scanQueue(reader, queue, from, range.max, signal)) if (visit(page)) return 0;
  // Asked last, since records may have expired while the scan's start was sought.
  return keptSinceMs(searcher, queue);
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
  const brokerMs = await brokers?.nowMs(broker).catch((error: unknown) => {
    if (!hasCode(error, 'PERMISSION_DENIED')) throw error;
    return undefined;
  });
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
