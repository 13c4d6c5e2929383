import { hasCode, type RmqtxError } from '../model/errors.js';
import type { Clock } from './clock.js';

/** Long enough for a broker or a database to restart. */
export const OUTAGE_PATIENCE_MS = 30_000;
const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 1000;

export function isOutage(error: unknown): error is RmqtxError {
  // A broker that restarts takes its topics off the route for a while.
  return hasCode(error, 'BROKER_UNREACHABLE', 'TOPIC_NOT_FOUND', 'DATABASE_UNREACHABLE');
}

export interface Retrying {
  readonly clock: Clock;
  readonly signal?: AbortSignal;
  /** How long an outage may last before its error is thrown. A service waits for ever: Infinity. */
  readonly patienceMs?: number;
  /** Told once for each outage. */
  onOutage?(error: RmqtxError): void;
}

/** Repeats work that is safe to repeat while a server is away. Once stopped, it throws the outage's error. */
export async function retry<Result>(
  { clock, signal, patienceMs = OUTAGE_PATIENCE_MS, onOutage }: Retrying,
  work: () => Promise<Result>,
): Promise<Result> {
  let sinceMs: number | undefined;
  for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
    try {
      return await work();
    } catch (error) {
      if (!isOutage(error) || signal?.aborted) throw error;
      if (sinceMs === undefined) onOutage?.(error);
      sinceMs ??= clock.elapsedMs();
      if (clock.elapsedMs() - sinceMs >= patienceMs) throw error;
      await clock.sleep(pauseMs, signal);
    }
  }
}

export type ServiceRetrying = Required<Retrying>;

/** A run that is meant to end gives up on a server; a service waits for it. */
export function patienceOf(ends: boolean): number {
  return ends ? OUTAGE_PATIENCE_MS : Number.POSITIVE_INFINITY;
}

/** `retry` for a service, to which a stop during an outage is no error: it gets undefined. */
export async function retryUntilStopped<Result>(
  retrying: Retrying,
  work: () => Promise<Result>,
): Promise<Result | undefined> {
  try {
    return await retry(retrying, work);
  } catch (error) {
    if (isOutage(error) && retrying.signal?.aborted) return undefined;
    throw error;
  }
}

export interface Polling {
  readonly clock: Clock;
  readonly intervalMs: number;
  /** By default, until the signal aborts. */
  readonly timeoutMs?: number;
  readonly signal?: AbortSignal;
}

/** The first truthy result of `probe`; undefined if time runs out or the signal aborts first. */
export async function pollUntil<Result>(
  { clock, intervalMs, timeoutMs = Number.POSITIVE_INFINITY, signal }: Polling,
  probe: () => Result | Promise<Result>,
): Promise<NonNullable<Result> | undefined> {
  const deadlineMs = clock.elapsedMs() + timeoutMs;
  for (;;) {
    const result = await probe();
    if (result) return result;
    if (signal?.aborted || clock.elapsedMs() >= deadlineMs) return undefined;
    await clock.sleep(intervalMs, signal);
  }
}
