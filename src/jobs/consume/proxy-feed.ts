import type { Cluster } from '../../broker/cluster.js';
import type { Delivery, Receiver } from '../../broker/receiver.js';
import { asRmqtxError, type RmqtxError } from '../../model/errors.js';
import type { Clock } from '../../util/clock.js';
import { introduceGroup } from './progress.js';
import type { Batch, Feed } from './types.js';

/** Left to itself, a broker may start a new group at the end of each queue. */
export async function startGroupAtOldest({ direct }: Cluster, topic: string, group: string): Promise<void> {
  if (direct === undefined) return;
  const { reader } = direct;
  for (const queue of await reader.queues(topic)) {
    if ((await reader.groupOffset(group, queue)) !== undefined) continue;
    if (queue.queueId === 0) await introduceGroup(direct, queue.broker, group);
    await direct.groups.commitOffset(group, queue, (await reader.range(queue)).min);
  }
}

/** Receives through a proxy. The broker keeps the positions, and shares the messages among the members. */
export class ProxyFeed implements Feed {
  private receiving: Promise<readonly Delivery[]> | undefined;
  private arrived = new AbortController();
  private cameBackEmpty = false;

  constructor(
    private readonly receiver: Receiver,
    private readonly clock: Clock,
    private readonly onUnacknowledged: (error: RmqtxError) => void,
  ) {}

  async take(count: number, waitMs: number): Promise<Batch | undefined> {
    if (this.receiving === undefined) {
      const arrived = new AbortController();
      this.arrived = arrived;
      this.receiving = this.receiver.receive(count);
      this.receiving.finally(() => arrived.abort()).catch(() => {});
    }
    await this.clock.sleep(waitMs, this.arrived.signal);
    if (!this.arrived.signal.aborted) return undefined;
    const { receiving } = this;
    this.receiving = undefined;
    this.cameBackEmpty = false;
    const deliveries = await receiving;
    this.cameBackEmpty = deliveries.length === 0;
    if (this.cameBackEmpty) return undefined;
    return {
      arrivals: deliveries.map(({ message }) => ({ message, lane: message })),
      recorded: async () => {
        const results = await Promise.allSettled(deliveries.map((delivery) => delivery.acknowledge()));
        // Such a message comes again, and is then known by its key.
        const failed = results.find((result) => result.status === 'rejected');
        if (failed !== undefined) this.onUnacknowledged(asRmqtxError(failed.reason));
      },
    };
  }

  /** Never with a poll in flight: abandoned, it would take the next message and hide it for a while. */
  async drained(): Promise<boolean> {
    return this.cameBackEmpty && this.receiving === undefined;
  }

  close(): Promise<void> {
    return this.receiver.close();
  }
}
