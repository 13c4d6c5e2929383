import { hasCode, type RmqtxError } from '../model/errors.js';
import type { Clock } from './clock.js';

/** Long enough for a broker or a database to restart. */
export const OUTAGE_PATIENCE_MS = 30_000;
const RETRY_MS = 250;
const SERVICE_RETRY_MS = 1000;

function isOutage(error: unknown): error is RmqtxError {
  // A broker that restarts takes its topics off the route for a while.
  return hasCode(error, 'BROKER_UNREACHABLE', 'TOPIC_NOT_FOUND', 'DATABASE_UNREACHABLE');
}

/** Repeats work that is safe to repeat while a server is away. */
export async function throughOutage<Result>(
  clock: Clock,
  signal: AbortSignal | undefined,
  work: () => Promise<Result>,
): Promise<Result> {
  const giveUpMs = clock.elapsedMs() + OUTAGE_PATIENCE_MS;
  for (;;) {
    try {
      return await work();
    } catch (error) {
      if (!isOutage(error) || signal?.aborted || clock.elapsedMs() >= giveUpMs) throw error;
      await clock.sleep(RETRY_MS, signal);
    }
  }
}

export interface Endurance {
  readonly clock: Clock;
  readonly signal: AbortSignal;
  /** A run that is meant to end gives up on a server; a service waits for it. */
  readonly givesUp: boolean;
  /** Told once for each outage. */
  onOutage(error: RmqtxError): void;
}

/** `throughOutage` for a service, which reports the outage, and gets undefined if it was stopped meanwhile. */
export async function endure<Result>(
  { clock, signal, givesUp, onOutage }: Endurance,
  work: () => Promise<Result>,
): Promise<Result | undefined> {
  let sinceMs: number | undefined;
  do {
    try {
      return await work();
    } catch (error) {
      if (!isOutage(error)) throw error;
      if (sinceMs === undefined && !signal.aborted) onOutage(error);
      sinceMs ??= clock.elapsedMs();
      if (givesUp && clock.elapsedMs() - sinceMs >= OUTAGE_PATIENCE_MS) throw error;
      await clock.sleep(SERVICE_RETRY_MS, signal);
    }
  } while (!signal.aborted);
  return undefined;
}
