import type { Reader } from '../../broker/reader.js';
import { mayHaveExpired, searchQueue } from '../../inspect/queue-search.js';
import { asRmqtxError, hasCode } from '../../model/errors.js';
import { attemptIn, markerFor } from '../../model/marker.js';
import { type Queue, queueName } from '../../model/queue.js';
import type { Presence } from '../../model/settle-rule.js';
import type { EventState } from '../../model/state.js';
import type { KnownQueue } from '../../store/ledger/catalog.js';
import { groupBy } from '../../util/collections.js';
import type { Context } from '../context.js';

/** Up to this many events, asking the index first is cheaper than a scan. */
const INDEX_LOOKUPS = 8;

export interface Sought {
  readonly event: EventState;
  /** Whether a copy could be on another queue than the recorded one. */
  readonly anywhere: boolean;
}

const FOUND: Presence = { kind: 'found' };

/** Looks for each event's attempt on its topic. One scan serves all the events on a queue. */
export async function lookOnTopic(
  context: Context,
  sought: readonly Sought[],
  signal?: AbortSignal,
): Promise<Map<number, Presence>> {
  const reader = context.cluster.direct?.reader;
  const presence = new Map<number, Presence>(
    sought.map(({ event }) => [event.attempt, { kind: reader ? 'absent' : 'unscannable' }]),
  );
  if (reader === undefined) return presence;
  const doubt = (events: readonly EventState[], reason: Presence): void => {
    for (const { attempt } of events) {
      const { kind } = presence.get(attempt) as Presence;
      // An error outranks the other doubts, since it may pass.
      if (kind !== 'found' && kind !== 'error') presence.set(attempt, reason);
    }
  };
  const doubtFrom = (error: unknown): Presence =>
    hasCode(error, 'PERMISSION_DENIED')
      ? { kind: 'unscannable' }
      : { kind: 'error', error: asRmqtxError(error) };

  for (const [topic, group] of groupBy(sought, ({ event }) => event.topic)) {
    const isRoaming = ({ event, anywhere }: Sought): boolean => anywhere || event.queue === undefined;
    let everyQueue: readonly Queue[] = [];
    try {
      if (group.some(isRoaming)) everyQueue = await queuesToRead(context, reader, topic);
    } catch (error) {
      doubt(
        group.filter(isRoaming).map(({ event }) => event),
        doubtFrom(error),
      );
    }
    const searches = group.flatMap((each) =>
      (isRoaming(each) ? everyQueue : [each.event.queue as Queue]).map((queue) => ({
        queue,
        event: each.event,
      })),
    );
    await Promise.all(
      [...groupBy(searches, ({ queue }) => queueName(queue)).values()].map(async (onQueue) => {
        const events = onQueue.map(({ event }) => event);
        try {
          doubt(await search(context, reader, onQueue[0]?.queue as Queue, events, presence, signal), {
            kind: 'expired',
          });
        } catch (error) {
          doubt(events, doubtFrom(error));
        }
      }),
    );
  }
  return presence;
}

/** The route's queues, and those of brokers that have left it. */
export async function queuesToRead(
  { ledger }: Context,
  reader: Reader,
  topic: string,
): Promise<KnownQueue[]> {
  await ledger.catalog.remember(topic, await reader.queues(topic));
  return ledger.catalog.queuesOf(topic);
}

/** Marks the events that it finds, and returns those older than what the queue keeps. */
async function search(
  { cluster, ledger }: Context,
  reader: Reader,
  queue: Queue,
  events: readonly EventState[],
  presence: Map<number, Presence>,
  signal: AbortSignal | undefined,
): Promise<EventState[]> {
  const missing = new Set(events.map(({ attempt }) => attempt));
  const sight = (messageId: string): void => {
    const attempt = attemptIn(messageId, ledger.id);
    if (attempt !== undefined && missing.delete(attempt)) presence.set(attempt, FOUND);
  };
  if (missing.size <= INDEX_LOOKUPS) {
    const lookUps = [...missing].map((attempt) =>
      // The index may be off or behind; the scan decides.
      reader.findByKey(queue.broker, queue.topic, markerFor(ledger.id, attempt)).catch(() => []),
    );
    for (const { messageId } of (await Promise.all(lookUps)).flat()) sight(messageId);
    if (missing.size === 0) return [];
  }

  const searcher = { reader, brokers: cluster.direct?.brokers, clock: ledger.db };
  const keptMs = await searchQueue(searcher, queue, {
    sinceMs: events.reduce((least, { startedMs }) => Math.min(least, startedMs), Number.POSITIVE_INFINITY),
    visit(page) {
      for (const { messageId } of page) sight(messageId);
      return missing.size === 0;
    },
    signal,
  });
  return events.filter(({ attempt, startedMs }) => missing.has(attempt) && mayHaveExpired(startedMs, keptMs));
}
