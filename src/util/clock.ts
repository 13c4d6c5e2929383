/** Time is a parameter, so that a simulation can replay a run from its seed. */
export interface Clock {
  /** Wall time. Times that processes compare come from the ledger instead. */
  nowMs(): number;
  /** Never steps, so it measures durations. */
  elapsedMs(): number;
  /** Resolves early, without an error, when the signal aborts. */
  sleep(ms: number, signal?: AbortSignal): Promise<void>;
  /** Lets pending I/O run, which is how a batch gathers without a timer. */
  turn(): Promise<void>;
  /** From 0 up to 1, for jitter. */
  random(): number;
}

/** A timer that is set for longer fires at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  nowMs: () => Date.now(),
  elapsedMs: () => performance.now(),
  sleep: (ms, signal) =>
    new Promise((resolve) => {
      if (signal?.aborted) return resolve();
      const wake = (): void => {
        clearTimeout(timer);
        signal?.removeEventListener('abort', wake);
        resolve();
      };
      const timer = setTimeout(wake, Math.min(ms, MAX_TIMER_MS));
      signal?.addEventListener('abort', wake);
    }),
  turn: () => new Promise((resolve) => setImmediate(resolve)),
  random: () => Math.random(),
};

export interface Deadline {
  passed(): boolean;
}

/** It passes by either clock: elapsed time stands still while the machine is suspended, and wall time can step back. */
export function deadlineIn(clock: Clock, ms: number): Deadline {
  const elapsedMs = clock.elapsedMs() + ms;
  const wallMs = clock.nowMs() + ms;
  return { passed: () => clock.elapsedMs() > elapsedMs || clock.nowMs() > wallMs };
}

const LAST_DATE_MS = 8.64e15;

/** Any time, even a wild one that a producer wrote, as ISO 8601. */
export function isoTime(ms: number): string {
  return new Date(Math.abs(ms) <= LAST_DATE_MS ? ms : 0).toISOString();
}
