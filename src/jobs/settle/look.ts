import type { Direct } from '../../broker/cluster.js';
import { findKeys, type KeysFound } from '../../inspect/topic/search.js';
import { asRmqtxError, hasCode } from '../../model/errors.js';
import { markerFor } from '../../model/marker.js';
import { type Queue, queueName } from '../../model/queue.js';
import type { Presence } from '../../model/settle-rule.js';
import type { EventState } from '../../model/state.js';
import { allFinished, groupBy } from '../../util/collections.js';
import type { Context } from '../context.js';

/** Up to this many events, asking the index first is cheaper than a scan. */
const INDEX_LOOKUPS = 8;

export interface Sought {
  readonly event: EventState;
  /** Where any copy must be; absent if it could be on any queue. */
  readonly queue: Queue | undefined;
}

/** What is on the topics of some events' attempts. One scan serves all the events on a queue. */
export class Look {
  private readonly indexed = new Set<EventState>();
  private readonly searches = new Map<EventState, { found: KeysFound }>();
  private stop: Presence | undefined;

  constructor(
    private readonly context: Context,
    private readonly signal: AbortSignal | undefined,
  ) {}

  async search(sought: readonly Sought[]): Promise<void> {
    const { direct } = this.context.cluster;
    if (direct === undefined || sought.length === 0) return;
    // Another process may have added or retired queues.
    await this.context.ledger.catalog.refresh();
    const groups = groupBy(sought, ({ event, queue }) => (queue ? queueName(queue) : event.topic));
    await this.untilStopped([...groups.values()].map((group) => this.searchPlace(direct, group)));
  }

  /** Reads what these events' queues have gained since. */
  async again(events: readonly EventState[]): Promise<void> {
    const searches = new Set(events.flatMap((event) => this.searches.get(event) ?? []));
    await this.untilStopped(
      [...searches].map(async (search) => {
        search.found = await search.found.again();
      }),
    );
  }

  presenceOf(event: EventState): Presence {
    if (this.indexed.has(event)) return { kind: 'found' };
    if (this.stop !== undefined) return this.stop;
    const presence = this.searches.get(event)?.found.presence.get(this.markerOf(event));
    if (presence?.kind === 'absent' && this.context.ledger.catalog.mayBeOnRetired(event))
      return { kind: 'expired' };
    const isDenied = presence?.kind === 'error' && hasCode(presence.error, 'PERMISSION_DENIED');
    return presence === undefined || isDenied ? { kind: 'unscannable' } : presence;
  }

  private async untilStopped(work: readonly Promise<void>[]): Promise<void> {
    await allFinished(work).catch((error: unknown) => {
      if (!this.signal?.aborted) throw error;
      this.stop = { kind: 'error', error: asRmqtxError(error) };
    });
  }

  private async searchPlace(direct: Direct, group: readonly Sought[]): Promise<void> {
    const { catalog, db } = this.context.ledger;
    const { event, queue: only } = group[0] as Sought;
    const { topic } = event;
    const known = only ? [only] : catalog.queuesOf(topic);
    const events = group.map((each) => each.event);
    if (events.length <= INDEX_LOOKUPS) await this.askIndex(direct, known, events);
    const missing = events.filter((each) => !this.indexed.has(each));
    const keys = new Map(missing.map((each) => [this.markerOf(each), each.startedMs]));
    const found = await findKeys(
      { ...direct, clock: db },
      { topic, keys, keyFrom: ({ messageId }) => [messageId], known, only, signal: this.signal },
    );
    const search = { found };
    for (const each of missing) this.searches.set(each, search);
  }

  /** The index may be off or behind, so it proves only presence. */
  private async askIndex({ reader }: Direct, queues: readonly Queue[], events: EventState[]): Promise<void> {
    const lookUps = [...new Set(queues.map(({ broker }) => broker))].flatMap((broker) =>
      events.map(async (event) => {
        const marker = this.markerOf(event);
        const hits = await reader.findByKey(broker, event.topic, marker);
        if (hits.some(({ messageId }) => messageId === marker)) this.indexed.add(event);
      }),
    );
    await Promise.allSettled(lookUps);
  }

  private markerOf({ attempt }: EventState): string {
    return markerFor(this.context.ledger.id, attempt);
  }
}
