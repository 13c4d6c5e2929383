import type { Delivery, Receiver } from '../../broker/receiver.js';
import { asRmqtxError } from '../../model/errors.js';
import { retryArrival } from './group.js';
import { asOutage } from './tail.js';
import type { Batch, Feed, Run } from './types.js';

/** Longer than the default tries take. After 30 s the broker would deliver it again, and its tries would restart. */
const KEEP_OPEN_MS = 22_000;

interface Open {
  readonly delivery: Delivery;
  failedMs?: number;
}

/** Receives through a proxy. The broker keeps the positions, and shares the messages among the members. */
export class ProxyFeed implements Feed {
  private receiving: Promise<readonly Delivery[]> | undefined;
  private arrived = new AbortController();
  private cameBackEmpty = false;
  /** By message id: the deliveries that are not answered yet. */
  private readonly open = new Map<string, Open>();
  private answering: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly run: Run,
    private readonly receiver: Receiver,
    /** The retries that the group's pull consumers left, which no proxy delivers. Absent without a name server. */
    private readonly leftovers: Feed | undefined,
  ) {}

  async take(count: number, waitMs: number, isBusy: (lane: unknown) => boolean): Promise<Batch | undefined> {
    const { run } = this;
    for (const entry of this.open.values())
      if (run.clock.elapsedMs() - (entry.failedMs ?? Number.NaN) > KEEP_OPEN_MS)
        this.answer(entry, 'acknowledge');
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
    const entries = deliveries.map((delivery): Open => ({ delivery }));
    for (const entry of entries) this.open.set(entry.delivery.message.messageId, entry);
    return {
      arrivals: deliveries.flatMap(({ message }) => retryArrival(run, message, message)),
      recorded: async () => {
        for (const entry of entries) if (entry.failedMs === undefined) this.answer(entry, 'acknowledge');
        await this.answering;
      },
    };
  }

  /**
   * A failing message stays unacknowledged, so that it doesn't pass for consumed. Without a name server, its
   * delivery is also the only way into the dead-letter topic.
   */
  tried(messageId: string, result: 'done' | 'retrying' | 'parked'): void {
    const entry = this.open.get(messageId);
    if (entry === undefined || (result === 'done' && entry.failedMs === undefined)) return;
    entry.failedMs ??= this.run.clock.elapsedMs();
    if (result !== 'retrying')
      this.answer(entry, result === 'parked' && !this.leftovers ? 'giveUp' : 'acknowledge');
  }

  private answer(entry: Open, how: 'acknowledge' | 'giveUp'): void {
    const { messageId } = entry.delivery.message;
    if (this.open.get(messageId) === entry) this.open.delete(messageId);
    // Such a message comes again, and is then known by its key.
    const onFailure = (error: unknown): void =>
      this.run.observe({ kind: 'unreported', error: asRmqtxError(error) });
    this.answering = Promise.all([this.answering, entry.delivery[how]().catch(onFailure)]).then(() => {});
  }

  /** Never with a poll in flight: abandoned, it would take the next message and hide it for a while. */
  async drained(): Promise<boolean> {
    return this.cameBackEmpty && this.receiving === undefined && (this.leftovers?.drained() ?? true);
  }

  async close(): Promise<void> {
    await this.answering;
    await Promise.all([this.receiver.close(), this.leftovers?.close()]);
  }
}
