import { RmqtxError } from '../model/errors.js';
import { systemClock } from '../util/clock.js';
import { pollUntil } from '../util/retry.js';

const POLL_INTERVAL_MS = 50;

/** Whether `done` became true in time. */
export async function poll(
  done: () => boolean | Promise<boolean>,
  timeoutMs: number,
  signal?: AbortSignal,
): Promise<boolean> {
  if (await pollUntil({ clock: systemClock, intervalMs: POLL_INTERVAL_MS, timeoutMs, signal }, done))
    return true;
  throwIfInterrupted(signal);
  return false;
}

export function throwIfInterrupted(signal: AbortSignal | undefined): void {
  if (!signal?.aborted) return;
  throw new RmqtxError('ABORTED', 'interrupted before the cluster was ready', {
    hint: 'run the command again',
  });
}
