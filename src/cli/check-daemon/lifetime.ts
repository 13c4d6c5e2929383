import type { Observer } from '../../jobs/check/notices.js';
import { hasCode } from '../../model/errors.js';
import type { Log } from '../../monitor/log.js';
import { MAX_TIMER_MS, systemClock } from '../../util/clock.js';
import { refuseUsage } from '../shared/failure.js';
import { stopSignal } from '../shared/stop-signal.js';

export interface Lifetime {
  /** Aborts at SIGINT, SIGTERM or the timeout. */
  readonly signal: AbortSignal;
  /** Aborts at SIGINT or SIGTERM only. */
  readonly interrupted: AbortSignal;
}

const START_RETRY_MS = 1000;
/** Time for a request, a query or a wait for a lock to run out. Leaving work unfinished is as safe as a crash. */
const STOP_GRACE_MS = 20_000;

export function requireTimeouts(...timeoutsMs: (number | undefined)[]): void {
  if (timeoutsMs.every((ms = 0) => ms + STOP_GRACE_MS <= MAX_TIMER_MS)) return;
  refuseUsage('a timeout can be at most 24d', 'shorten it, or leave it out');
}

/** Ends the process if it is still there well after it was told to stop. `commandMs` allows for a user's command. */
export function lifetimeOf(
  { timeoutMs, commandMs = 0 }: { timeoutMs: number | undefined; commandMs?: number },
  log: Log,
  setExitCode: () => void,
): Lifetime {
  const abandon = (): void => {
    log.write({ level: 'warn', event: 'stopped', message: 'stopped without waiting for a silent server' });
    log.flush();
    setExitCode();
    process.exit();
  };
  const interrupted = stopSignal();
  const stop = new AbortController();
  interrupted.addEventListener('abort', () => stop.abort());
  if (timeoutMs !== undefined) setTimeout(() => stop.abort(), timeoutMs).unref();
  stop.signal.addEventListener('abort', () => setTimeout(abandon, STOP_GRACE_MS + commandMs).unref());
  return { signal: stop.signal, interrupted };
}

/** Starts the work again for as long as a server is away. At the timeout that is an error, and at a signal it isn't. */
export async function whenReachable<Result>(
  { signal, interrupted }: Lifetime,
  observe: Observer,
  work: () => Promise<Result>,
): Promise<Result | undefined> {
  for (;;) {
    try {
      return await work();
    } catch (error) {
      if (!hasCode(error, 'BROKER_UNREACHABLE', 'DATABASE_UNREACHABLE')) throw error;
      observe({ kind: 'membership', groups: [], joined: [], failures: [error] });
      await systemClock.sleep(START_RETRY_MS, signal);
      if (interrupted.aborted) return undefined;
      if (signal.aborted) throw error;
    }
  }
}
