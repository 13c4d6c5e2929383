import { type HalfQuery, readHeld } from '../../../inspect/halves.js';
import { attemptIn } from '../../../model/marker.js';
import type { EventState } from '../../../model/state.js';
import type { HalfFate } from '../../../model/verdict.js';
import type { Ports } from '../../context.js';

/** What the brokers still hold of this ledger's halves. */
export class HalfFates {
  /** The brokers whose halves couldn't be read, and why. */
  readonly failures = new Map<string, unknown>();
  private readonly brokersRead = new Set<string>();
  private readonly fates = new Map<number, HalfFate>();

  async read(ports: Ports, ledgerId: string, broker: string, query: HalfQuery): Promise<void> {
    try {
      for await (const { half, fate } of readHeld(ports, broker, query)) {
        const attempt = attemptIn(half.messageId, ledgerId);
        if (attempt !== undefined && this.fates.get(attempt) !== 'pending') this.fates.set(attempt, fate);
      }
      this.brokersRead.add(broker);
    } catch (error) {
      if (query.signal?.aborted) throw error;
      this.failures.set(broker, error);
    }
  }

  of({ attempt, queue }: EventState): HalfFate {
    const { failures, brokersRead } = this;
    const unread = queue ? !brokersRead.has(queue.broker) : failures.size > 0 || brokersRead.size === 0;
    const fate = this.fates.get(attempt);
    return fate === 'pending' || !unread ? (fate ?? 'none') : 'unknown';
  }
}
