import { RmqtxError } from '../model/errors.js';
import { systemClock } from '../util/clock.js';

const POLL_INTERVAL_MS = 50;

/** Whether `done` became true in time. */
export async function poll(
  done: () => boolean | Promise<boolean>,
  timeoutMs: number,
  signal?: AbortSignal,
): Promise<boolean> {
  const deadlineMs = systemClock.elapsedMs() + timeoutMs;
  while (!(await done())) {
    throwIfInterrupted(signal);
    if (systemClock.elapsedMs() > deadlineMs) return false;
    await systemClock.sleep(POLL_INTERVAL_MS, signal);
  }
  return true;
}

export function throwIfInterrupted(signal: AbortSignal | undefined): void {
  if (!signal?.aborted) return;
  throw new RmqtxError('ABORTED', 'interrupted before the cluster was ready', {
    hint: 'run the command again',
  });
}
