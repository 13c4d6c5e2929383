import type { Clock } from './clock.js';

/**
 * Wraps work that may hang, such as a query on a silent connection. A call throws `late()` after
 * `patienceMs`, and further calls wait for that same run rather than pile up behind it.
 */
export function withDeadline<Result>(
  clock: Clock,
  patienceMs: number,
  late: () => Error,
  work: () => Promise<Result>,
): () => Promise<Result> {
  let running: Promise<Result> | undefined;
  return async () => {
    running ??= work().finally(() => {
      running = undefined;
    });
    const done = new AbortController();
    const overdue = clock.sleep(patienceMs, done.signal).then(async () => {
      // If our own event loop was blocked, the reply may be waiting to be read.
      if (!done.signal.aborted) await clock.turn();
      return done.signal.aborted ? (undefined as never) : Promise.reject(late());
    });
    return Promise.race([running, overdue]).finally(() => done.abort());
  };
}
