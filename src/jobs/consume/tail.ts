import { EventEmitter, once } from 'node:events';
import type { StoredMessage } from '../../broker/message.js';
import type { Reader } from '../../broker/reader.js';
import { hasCode, RmqtxError } from '../../model/errors.js';
import { type Queue, queueName } from '../../model/queue.js';
import type { HeldPosition, Position } from '../../store/inbox/positions.js';
import { positionAfter, readOn, type Stretch } from './read-on.js';
import type { Run } from './types.js';

const LONG_POLL_MS = 10_000;
const READ_AHEAD = 1024;

export interface Tailing extends Run {
  readonly reader: Reader;
  readonly fromStart: boolean;
  /** Whether another client is known to have moved the group. Otherwise the ledger may be the one that went back. */
  takeOver: boolean;
}

/** Where a group goes on in a queue. Without a position of ours, it takes up where its other clients left off. */
export async function startOf(
  { reader, group, fromStart, takeOver }: Tailing,
  queue: Queue,
  { next, last, furthest }: HeldPosition,
): Promise<Stretch['from']> {
  if (next === null ? fromStart : !takeOver) return { next: next ?? 0, last };
  const offset = (await reader.groupOffset(group, queue)) ?? 0;
  return next === null || offset > (furthest ?? 0) ? { next: offset, last: null } : { next, last };
}

/** Follows one queue, a stretch ahead of the work. A broker that is away holds up only its own tails. */
export class Tail {
  error: unknown;
  /** Batches that were taken from it, and whose position is not recorded yet. */
  unrecorded = 0;
  /** Set while it waits to be handed to another member. */
  paused = false;
  /** The position to record once everything taken so far is done, while it differs from the recorded one. */
  private reached: Position | undefined;
  private waiting: StoredMessage[] = [];
  private readonly stopper = new AbortController();
  private readonly events = new EventEmitter();

  constructor(
    private readonly tailing: Tailing,
    readonly queue: Queue,
    position: HeldPosition,
    private readonly wake: () => void,
  ) {
    this.follow(position).catch((error: unknown) => {
      this.error = error;
      wake();
    });
  }

  get ready(): boolean {
    return !this.paused && (this.waiting.length > 0 || this.reached !== undefined);
  }

  take(count: number): { messages: StoredMessage[]; position: Position | undefined } {
    const messages = this.waiting.splice(0, count);
    const last = messages.at(-1);
    const position = last === undefined ? this.reached : positionAfter(last);
    this.reached = undefined;
    if (this.waiting.length === 0) this.events.emit('emptied');
    return { messages, position };
  }

  stop(): void {
    this.stopper.abort();
  }

  private async follow(saved: HeldPosition): Promise<void> {
    const { tailing, queue } = this;
    const { reader, observe } = tailing;
    const { signal } = this.stopper;
    const patiently = <Result>(work: () => Promise<Result>): Promise<Result | undefined> =>
      tailing.patiently(() => work().catch(asOutage), signal);

    let position = await patiently(() => startOf(tailing, queue, saved));
    if (position === undefined) return;
    if (position.next !== saved.next) {
      this.reached = position;
      if (position.next > 0 && queue.topic === tailing.topic)
        observe({ kind: 'resumed', queue: queueName(queue), offset: position.next });
    }
    let idle = false;
    while (!signal.aborted) {
      const start: Stretch['from'] = position;
      const stretch = await patiently(async () => {
        const wait = idle;
        idle = false;
        if (wait) await reader.pull(queue, start.next, 1, LONG_POLL_MS);
        return signal.aborted ? undefined : readOn(reader, queue, start, READ_AHEAD);
      });
      while (this.waiting.length > 0) await once(this.events, 'emptied', { signal });
      if (stretch === undefined || signal.aborted) return;
      const { from, messages, notice } = stretch;
      const moved = from.next !== start.next || from.last !== start.last;
      const last = messages.at(-1);
      if (notice !== undefined) observe(notice);
      if (moved) this.reached = from;
      this.waiting = messages;
      position = last === undefined ? from : positionAfter(last);
      idle = !moved && last === undefined;
      if (this.ready) this.wake();
    }
  }
}

/**
 * A broker refuses pulls while it starts, stops, is overloaded or is closed to readers, and a master that hands over
 * to another has its connection closed.
 */
export function asOutage(error: unknown): never {
  const closed = hasCode(error, 'PERMISSION_DENIED') && error.message.includes('forbidden');
  if (!closed && !hasCode(error, 'BROKER_ERROR', 'ABORTED')) throw error;
  throw new RmqtxError('BROKER_UNREACHABLE', error.message, { hint: error.hint, cause: error });
}
