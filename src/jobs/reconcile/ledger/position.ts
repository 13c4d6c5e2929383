import type { StoredMessage } from '../../../broker/message.js';
import type { OffsetRange, Reader } from '../../../broker/reader.js';
import { recordIdentity, stillHolds } from '../../../inspect/topic/reader.js';
import { CLOCK_MARGIN_MS, offsetSince } from '../../../inspect/topic/times.js';
import type { Queue } from '../../../model/queue.js';
import { anchorsOf, type ScanPosition } from '../../../store/sightings/sightings.js';

export interface ScanPlan {
  readonly position: ScanPosition;
  readonly end: number;
  /** Sightings from this offset on are dropped first. */
  readonly dropFrom?: number;
  /** The queue no longer holds what was read from it. */
  readonly rewritten: boolean;
}

export interface ScanWish {
  readonly full: boolean;
  readonly sinceMs: number;
  readonly nowMs: number;
  /** How far the broker's clock is behind the ledger's. Asked only when records have expired. */
  behindMs(): Promise<number>;
}

export function lastRead(message: StoredMessage): ScanPosition['last'] {
  return { identity: recordIdentity(message), storedMs: message.storedMs };
}

/** Decides where a queue's scan starts: after what was read before, if the queue still holds that. */
export async function planScan(
  reader: Reader,
  queue: Queue,
  saved: ScanPosition | undefined,
  { full, sinceMs, nowMs, behindMs }: ScanWish,
): Promise<ScanPlan> {
  const isIntact = async ({ max }: OffsetRange): Promise<boolean> =>
    saved === undefined || (saved.next <= max && (await stillHolds(reader, queue, anchorsOf(saved))));
  let range = await reader.range(queue);
  let rewritten = !(await isIntact(range));
  if (rewritten) {
    // A new master may not yet show all that it has, and a replaced one never will.
    await reader.dispatched(queue.broker);
    range = await reader.range(queue);
    rewritten = !(await isIntact(range));
  }
  const { min, max: end } = range;
  const start = sinceMs === 0 ? min : await offsetSince(reader, queue, range, sinceMs, nowMs);
  const dropFrom = rewritten ? 0 : full && saved !== undefined ? start : undefined;
  // The broker may lose the last record between its check and the scan, so the next run checks it again.
  const anchors = saved === undefined || rewritten ? [] : anchorsOf(saved).slice(-1);

  if (saved === undefined || rewritten || saved.first > start) {
    const keptSinceMs = start === 0 ? 0 : await reader.keptSinceMs(queue);
    const untilMs = Math.max(
      start > min ? sinceMs - CLOCK_MARGIN_MS : 0,
      keptSinceMs === 0 ? 0 : keptSinceMs + (await behindMs()),
    );
    const blind = start > 0 ? { fromMs: 0, untilMs } : undefined;
    return { position: { first: start, next: start, foreign: 0, blind, anchors }, end, dropFrom, rewritten };
  }
  let position: ScanPosition = { ...saved, anchors };
  if (saved.next < min) {
    const shiftMs = await behindMs();
    const blind = {
      fromMs: saved.blind?.fromMs ?? (saved.last ? saved.last.storedMs + shiftMs : 0),
      untilMs: (await reader.keptSinceMs(queue)) + shiftMs,
    };
    position = { ...position, next: min, last: undefined, blind };
  }
  if (full && start < position.next) {
    const [before] = start > min ? (await reader.pull(queue, start - 1, 1)).messages : [];
    position = { ...position, next: start, last: before && lastRead(before), foreign: 0 };
  }
  return { position, end, dropFrom, rewritten };
}
