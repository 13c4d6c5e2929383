export interface RetryOptions {
  /** After this many failures it is parked (default: 5). */
  readonly maxTries?: number;
  /** The wait after the first failure, which doubles with each further one (default: 1 s). */
  readonly backoffMs?: number;
}

const MAX_BACKOFF_MS = 300_000;

/** How long to wait after this many failures; undefined once it is time to park. */
export function backoffAfter(
  tries: number,
  { maxTries = 5, backoffMs = 1000 }: RetryOptions,
): number | undefined {
  if (tries >= maxTries) return undefined;
  return Math.min(backoffMs * 2 ** Math.min(tries - 1, 30), Math.max(backoffMs, MAX_BACKOFF_MS));
}
