import type { Direct } from '../../broker/cluster.js';
import { asRmqtxError, hasCode, RmqtxError } from '../../model/errors.js';
import { type Queue, queueName } from '../../model/queue.js';
import { validateTopic } from '../../model/validate.js';
import type { Outbox } from '../../store/outbox/outbox.js';
import { pinnedQueues, pinQueues } from '../../store/outbox/routes.js';
import type { Clock } from '../../util/clock.js';

/** For each of a topic's slots, its queue, or why its rows can't go now. */
export type Route = readonly (Queue | RmqtxError)[];

const WHOLE_LIFE_MS = 30_000;
const BROKEN_LIFE_MS = 500;

function away(what: string): RmqtxError {
  return new RmqtxError('BROKER_UNREACHABLE', `${what} is away`, {
    hint: 'bring it back; its rows wait, and keep their order',
  });
}

/** A business id always goes to the same queue. While that queue is away its rows wait rather than overtake. */
export class Routes {
  private readonly known = new Map<string, { route: Route; untilMs: number }>();

  constructor(
    private readonly direct: Direct,
    private readonly outbox: Outbox,
    private readonly clock: Clock,
  ) {}

  async of(topics: ReadonlySet<string>): Promise<Map<string, Route>> {
    const { known, clock } = this;
    for (const [topic, { untilMs }] of known) if (untilMs < clock.elapsedMs()) known.delete(topic);
    const routes = new Map<string, Route>();
    for (const topic of topics) {
      let entry = known.get(topic);
      if (entry === undefined) {
        const route = await this.lookUp(topic);
        const broken = route.some((slot) => slot instanceof RmqtxError);
        entry = { route, untilMs: clock.elapsedMs() + (broken ? BROKEN_LIFE_MS : WHOLE_LIFE_MS) };
        known.set(topic, entry);
      }
      routes.set(topic, entry.route);
    }
    return routes;
  }

  distrust(topic: string): void {
    this.known.delete(topic);
  }

  private async lookUp(topic: string): Promise<Route> {
    let live: readonly Queue[];
    try {
      validateTopic(topic);
      live = await this.direct.producer.queues(topic);
    } catch (error) {
      // A wrong secret is no row's fault.
      if (hasCode(error, 'PERMISSION_DENIED')) throw error;
      return [hasCode(error, 'TOPIC_NOT_FOUND') ? await this.whyMissing(topic, error) : asRmqtxError(error)];
    }
    const byName = new Map(live.map((queue) => [queueName(queue), queue]));
    const pinned = (await pinnedQueues(this.outbox, topic)) ?? (await pinQueues(this.outbox, topic, live));
    return pinned.map((queue) => {
      const found = byName.get(queueName(queue));
      if (found !== undefined) return found;
      if (!live.some(({ broker }) => broker === queue.broker))
        return away(`${queue.broker}, which holds queue ${queueName(queue)},`);
      return new RmqtxError(
        'TOPIC_MISMATCH',
        `queue ${queueName(queue)} is gone; use the topic's present queues with --adopt-queues`,
      );
    });
  }

  /** A broker that is down takes its topics off the route, which must not get their rows parked. */
  private async whyMissing(topic: string, error: RmqtxError): Promise<RmqtxError> {
    const pinned = (await pinnedQueues(this.outbox, topic)) ?? [];
    try {
      const up = (await this.direct.brokers.list())
        .filter(({ address }) => address !== undefined)
        .map(({ name }) => name);
      if (up.length === 0) return away('every broker');
      const down = pinned.find(({ broker }) => !up.includes(broker));
      return down === undefined ? error : away(`${down.broker}, which holds topic ${topic},`);
    } catch (failure) {
      return asRmqtxError(failure);
    }
  }
}
