import type { Delivery, Receiver } from '../../broker/receiver.js';
import { asRmqtxError } from '../../model/errors.js';
import { retryArrival } from './group.js';
import { asOutage } from './tail.js';
import type { Batch, Feed, Run } from './types.js';

/** Receives through a proxy. The broker keeps the positions, and shares the messages among the members. */
export class ProxyFeed implements Feed {
  private receiving: Promise<readonly Delivery[]> | undefined;
  private arrived = new AbortController();
  private cameBackEmpty = false;

  constructor(
    private readonly run: Run,
    private readonly receiver: Receiver,
    /** The retries that the group's pull consumers left, which no proxy delivers. */
    private readonly leftovers: Feed | undefined,
  ) {}

  async take(count: number, waitMs: number, isBusy: (lane: unknown) => boolean): Promise<Batch | undefined> {
    const { run } = this;
    const left = await this.leftovers?.take(count, 0, isBusy);
    if (left !== undefined) return left;
    if (this.receiving === undefined) {
      const arrived = new AbortController();
      this.arrived = arrived;
      this.receiving = this.receiver.receive(count);
      this.receiving.finally(() => arrived.abort()).catch(() => {});
    }
    await run.clock.sleep(waitMs, this.arrived.signal);
    if (!this.arrived.signal.aborted) return undefined;
    const { receiving } = this;
    this.receiving = undefined;
    this.cameBackEmpty = false;
    const deliveries = await receiving.catch(asOutage);
    this.cameBackEmpty = deliveries.length === 0;
    if (this.cameBackEmpty) return undefined;
    return {
      arrivals: deliveries.flatMap(({ message }) => retryArrival(run, message, message)),
      recorded: async () => {
        const results = await Promise.allSettled(deliveries.map((delivery) => delivery.acknowledge()));
        // Such a message comes again, and is then known by its key.
        const failed = results.find((result) => result.status === 'rejected');
        if (failed !== undefined) run.observe({ kind: 'unreported', error: asRmqtxError(failed.reason) });
      },
    };
  }

  /** Never with a poll in flight: abandoned, it would take the next message and hide it for a while. */
  async drained(): Promise<boolean> {
    return this.cameBackEmpty && this.receiving === undefined && (this.leftovers?.drained() ?? true);
  }

  async close(): Promise<void> {
    await Promise.all([this.receiver.close(), this.leftovers?.close()]);
  }
}
