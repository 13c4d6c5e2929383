import { attemptIn } from '../../../model/marker.js';
import type { Queue } from '../../../model/queue.js';
import type { EventState } from '../../../model/state.js';
import type { HalfFate } from '../../../model/verdict.js';
import type { Context } from '../../context.js';
import { heldHalves } from './held-halves.js';

/** What the brokers still hold of this ledger's halves. */
export class HalfFates {
  /** The brokers whose halves couldn't be read, and why. */
  readonly failures = new Map<string, unknown>();
  private readonly brokersRead = new Set<string>();
  private readonly fates = new Map<number, HalfFate>();

  /** The brokers of these queues whose halves nobody has tried to read. */
  unasked(queues: readonly Queue[]): string[] {
    const brokers = new Set(queues.map(({ broker }) => broker));
    return [...brokers].filter((broker) => !this.brokersRead.has(broker) && !this.failures.has(broker));
  }

  async read(context: Context, brokers: readonly string[], topic: string | undefined): Promise<void> {
    await Promise.all(
      brokers.map(async (broker) => {
        try {
          for await (const { half, fate } of heldHalves(context, broker, topic)) {
            const attempt = attemptIn(half.messageId, context.ledger.id);
            if (attempt !== undefined && this.fates.get(attempt) !== 'pending') this.fates.set(attempt, fate);
          }
          this.brokersRead.add(broker);
        } catch (error) {
          this.failures.set(broker, error);
        }
      }),
    );
  }

  of({ attempt, queue }: EventState): HalfFate {
    const { failures, brokersRead } = this;
    const unread = queue ? !brokersRead.has(queue.broker) : failures.size > 0 || brokersRead.size === 0;
    const fate = this.fates.get(attempt);
    return fate === 'pending' || !unread ? (fate ?? 'none') : 'unknown';
  }
}
