import type { Producer } from '../../broker/producer.js';
import { asRmqtxError, RmqtxError } from '../../model/errors.js';
import type { Queue } from '../../model/queue.js';
import { laneOf, type OutboxRow } from '../../store/outbox/outbox.js';
import { groupBy } from '../../util/collections.js';
import type { Window } from '../send/window.js';
import { eventOf, messageIdOf, slotOf } from './message.js';
import type { Route } from './routes.js';

const GROUP = 'rmqtx-relay';

export interface Unsent {
  readonly row: OutboxRow;
  readonly kind: 'busy' | 'refused' | 'uncertain';
  readonly error: RmqtxError;
}

export interface Published {
  readonly sent: OutboxRow[];
  /** At most one for a lane: the rows behind it were not tried. */
  readonly unsent: Unsent[];
}

export interface Publishing {
  readonly producer: Producer;
  readonly window: Window;
  readonly outbox: string;
  readonly routes: ReadonlyMap<string, Route>;
  /** Once it says no, the remaining rows are left for another batch. */
  mayStart(): boolean;
}

/** Sends lanes side by side. A row leaves only once the broker has stored the one before it in its lane. */
export function publish(
  { producer, window, outbox, routes, mayStart }: Publishing,
  rows: readonly OutboxRow[],
): Promise<Published> {
  const published: Published = { sent: [], unsent: [] };
  // Each lane is reversed, so that its next row is its last. A lane that has more rejoins the end of the list.
  const ready = [...groupBy(rows, laneOf).values()].map((lane) => lane.reverse());
  let next = 0;
  let inFlight = 0;
  return new Promise((resolve) => {
    const start = (lane: OutboxRow[]): void => {
      const row = lane.pop() as OutboxRow;
      const route = routes.get(row.topic) as Route;
      const queue = route[slotOf(laneOf(row), route.length)] as Queue | RmqtxError;
      try {
        if (queue instanceof RmqtxError) throw queue;
        const message = { event: eventOf(row), messageId: messageIdOf(outbox, row), group: GROUP, queue };
        producer.sendPlain(message, (result) => {
          inFlight--;
          if (result.kind === 'stored') {
            window.grow();
            published.sent.push(row);
            if (lane.length > 0) ready.push(lane);
          } else {
            if (result.kind === 'busy') window.shrink();
            published.unsent.push({ row, ...result });
          }
          pump();
        });
        inFlight++;
      } catch (error) {
        published.unsent.push({ row, kind: 'refused', error: asRmqtxError(error) });
      }
    };
    const pump = (): void => {
      while (next < ready.length && inFlight < window.size && mayStart()) start(ready[next++] as OutboxRow[]);
      if (inFlight === 0) resolve(published);
    };
    pump();
  });
}
