import type { StoredMessage } from '../../broker/message.js';
import type { Reader } from '../../broker/reader.js';
import { scanQueue } from '../../broker/scan.js';
import { recordIdentity } from '../../inspect/topic/reader.js';
import { type Queue, queueName } from '../../model/queue.js';
import { readableBody } from '../../store/inbox/envelope.js';
import type { Position } from '../../store/inbox/positions.js';
import type { ConsumeNotice } from './types.js';

export interface Stretch {
  /** Where `messages` start, which is not the position asked for if the broker has lost or deleted records. */
  readonly from: Position & { readonly next: number };
  readonly messages: StoredMessage[];
  readonly notice: ConsumeNotice | undefined;
}

const PAGE = 32;
const MAX_BYTES = 2 * 1024 * 1024;

/** How far apart the clocks of a master and its successor may be. */
const REPLICA_SKEW_MS = 3_600_000;

export function positionAfter(message: StoredMessage): Stretch['from'] {
  return { next: message.queueOffset + 1, last: recordIdentity(message) };
}

function bytesOf(messages: readonly StoredMessage[]): number {
  return messages.reduce((sum, message) => sum + (readableBody(message)?.length ?? 0), 0);
}

/**
 * Reads what follows a position, starting one record early to see that the queue is still the one that was read.
 * There is no pause between its pulls, so a broker that restarts meanwhile makes it throw.
 */
export async function readOn(
  reader: Reader,
  queue: Queue,
  { next, last }: Stretch['from'],
  count: number,
): Promise<Stretch> {
  const page = await reader.pull(queue, Math.max(0, next - 1), Math.min(PAGE, count + 1));
  const restart = (notice?: ConsumeNotice, offset = page.min): Stretch => ({
    from: { next: offset, last: null },
    messages: [],
    notice,
  });
  const name = queueName(queue);
  if (next < page.min)
    return restart(next === 0 ? undefined : { kind: 'expired', queue: name, count: page.min - next });
  let from: Stretch['from'] = { next, last };
  const messages = page.messages.filter(({ queueOffset }) => queueOffset >= next);
  // A record that has aged out was not lost.
  if (next > page.min) {
    const before = page.messages[0]?.queueOffset === next - 1 ? positionAfter(page.messages[0]) : undefined;
    if (next > page.max || (last !== null && before?.last !== last)) {
      // Whatever took the place of the lost records was stored after them.
      const sinceMs = Number(last?.split(':')[1] ?? 0) - REPLICA_SKEW_MS;
      const offset = sinceMs > 0 ? Math.min(next - 1, await reader.offsetAt(queue, sinceMs)) : page.min;
      return restart({ kind: 'rewritten', queue: name }, offset);
    }
    from = before ?? from;
  }
  let bytes = bytesOf(messages);
  const end = bytes > MAX_BYTES ? 0 : Math.min(page.max, next + count);
  for await (const more of scanQueue(reader, queue, next + messages.length, end)) {
    messages.push(...more);
    bytes += bytesOf(more);
    if (bytes > MAX_BYTES) break;
  }
  return { from, messages, notice: undefined };
}
