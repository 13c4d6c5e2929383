import type { StoredMessage } from '../../../broker/message.js';
import { checkSchedules, DEFAULT_SCHEDULE } from '../../../inspect/check-schedule.js';
import type { HalfFate } from '../../../model/verdict.js';
import type { Context } from '../../context.js';

/** A broker's pending halves, then its discarded ones: one that is discarded meanwhile shows at least once. */
export async function* heldHalves(
  { cluster: { direct }, clock }: Pick<Context, 'cluster' | 'clock'>,
  broker: string,
  topic: string | undefined,
): AsyncGenerator<{ half: StoredMessage; fate: HalfFate }> {
  if (direct === undefined) return;
  const { reader } = direct;
  const schedule = (await checkSchedules(direct, [broker])).get(broker) ?? DEFAULT_SCHEDULE;
  for await (const { half, state } of reader.pendingHalves(broker, topic)) {
    // A broker that may drop a half without trace won't do so before it has used up its checks.
    const isYoung = clock.nowMs() - half.storedMs < schedule.checkMax * schedule.checkIntervalMs;
    yield { half, fate: state === 'pending' || isYoung ? 'pending' : 'unknown' };
  }
  for await (const { half } of reader.discardedHalves(broker, topic)) yield { half, fate: 'discarded' };
}
