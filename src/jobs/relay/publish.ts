import type { PlainProducer } from '../../broker/producer.js';
import { asRmqtxError, RmqtxError } from '../../model/errors.js';
import type { Queue } from '../../model/queue.js';
import { type OutboxRow, orderKeyOf } from '../../store/outbox/outbox.js';
import type { Deadline } from '../../util/clock.js';
import { groupBy } from '../../util/collections.js';
import type { Window } from '../send/window.js';
import { eventOf, messageIdOf, slotOf } from './message.js';
import type { Route } from './routes.js';
import { isBrokerAway, type Unsent } from './setbacks.js';

const GROUP = 'rmqtx-relay';

export interface Sent {
  readonly ref: string;
  readonly queue: Queue;
  readonly offset: number;
}

export interface Published {
  readonly sent: Sent[];
  /** At most one for an order key: the rows behind it were not tried. */
  readonly unsent: Unsent[];
  /** Why a row was stored, but not flushed or replicated. */
  unsafe?: RmqtxError;
}

export interface Publishing {
  readonly producer: PlainProducer;
  readonly window: Window;
  readonly outbox: string;
  readonly routes: ReadonlyMap<string, Route>;
  /** After it, or the signal, the remaining rows are left for another batch. */
  readonly sendBy: Deadline;
  readonly signal: AbortSignal;
}

/** Sends order keys side by side. A row leaves only once the broker has stored the one before it with its key. */
export function publish(
  { producer, window, outbox, routes, sendBy, signal }: Publishing,
  rows: readonly OutboxRow[],
): Promise<Published> {
  const published: Published = { sent: [], unsent: [] };
  // Each key's rows are reversed, so that the next is the last. A key that has more rejoins the end of the list.
  const ready = [...groupBy(rows, orderKeyOf).values()].map((inOrder) => inOrder.reverse());
  // A batch sends no more to a queue whose master may have changed, so its last row there vouches for the others.
  const away = new Map<Queue, RmqtxError>();
  let next = 0;
  let inFlight = 0;
  return new Promise((resolve) => {
    const start = (remaining: OutboxRow[]): void => {
      const row = remaining.pop() as OutboxRow;
      const route = routes.get(row.topic) as Route;
      const queue = route[slotOf(orderKeyOf(row), route.length)] as Queue | RmqtxError;
      try {
        if (queue instanceof RmqtxError) throw queue;
        if (away.has(queue)) throw away.get(queue);
        const message = { event: eventOf(row), messageId: messageIdOf(outbox, row), group: GROUP, queue };
        producer.sendPlain(
          message,
          (result) => {
            inFlight--;
            if (result.kind === 'stored') {
              window.grow();
              published.sent.push({ ref: row.ref, queue, offset: result.queueOffset });
              published.unsafe ??= result.unsafe;
              if (remaining.length > 0) ready.push(remaining);
            } else {
              if (result.kind === 'busy') window.shrink();
              if (isBrokerAway(result))
                away.set(queue, new RmqtxError('BROKER_UNREACHABLE', result.error.message));
              published.unsent.push({ row, ...result });
            }
            pump();
          },
          sendBy,
        );
        inFlight++;
      } catch (error) {
        published.unsent.push({ row, kind: 'refused', error: asRmqtxError(error) });
      }
    };
    const pump = (): void => {
      while (next < ready.length && inFlight < window.size && !signal.aborted && !sendBy.passed())
        start(ready[next++] as OutboxRow[]);
      if (inFlight === 0) resolve(published);
    };
    pump();
  });
}
