import { CLOCK_MARGIN_MS } from '../../inspect/topic/times.js';
import { asRmqtxError, type ErrorCode } from '../../model/errors.js';
import type { Clock } from '../../util/clock.js';

export interface Diagnosis {
  /** The hop, such as `broker`. A cluster can have several of one kind. */
  readonly name: string;
  readonly status: 'ok' | 'warn' | 'fail';
  readonly detail: string;
  /** The fix; empty when there is nothing to do. */
  readonly hint: string;
  /** Present when an error is behind it. */
  readonly code?: ErrorCode;
  /** A warning that is more than advice: something is unsettled, or couldn't be verified. */
  readonly open?: true;
}

export function ok(name: string, detail: string): Diagnosis {
  return { name, status: 'ok', detail, hint: '' };
}

export function warn(name: string, detail: string, hint: string): Diagnosis {
  return { name, status: 'warn', detail, hint };
}

export function open(name: string, detail: string, hint: string): Diagnosis {
  return { ...warn(name, detail, hint), open: true };
}

export function fail(name: string, detail: string, hint: string): Diagnosis {
  return { name, status: 'fail', detail, hint };
}

export function failure(name: string, error: unknown): Diagnosis {
  const { code, message, hint = 'run doctor again' } = asRmqtxError(error);
  return { ...fail(name, message, hint), code };
}

/** Never throws. With `loss`, sending can do without the look, so lacking its grant is only a warning. */
export async function examine(
  name: string,
  look: () => Promise<Diagnosis | Diagnosis[]>,
  loss?: string,
): Promise<Diagnosis[]> {
  try {
    return [await look()].flat();
  } catch (error) {
    const failed = failure(name, error);
    if (loss === undefined || failed.code !== 'PERMISSION_DENIED') return [failed];
    return [{ ...failed, ...open(name, `${loss}: ${failed.detail}`, failed.hint) }];
  }
}

export function passed(diagnoses: readonly Diagnosis[]): boolean {
  return diagnoses.every(({ status }) => status !== 'fail');
}

/** Seconds are the unit of the settings that users compare it with. */
export function span(ms: number): string {
  const seconds = `${Math.round(ms / 1000)} s`;
  return ms < 120_000 ? seconds : `${seconds} (${Number((ms / 60_000).toFixed(1))} minutes)`;
}

/** A broker tells its time in whole seconds. */
const NOISE_MS = 2000;
const SKEW_HINT = 'run NTP on both machines: checks, discards and scans all compare their times';

export async function checkSkew(
  whose: string,
  tell: () => Promise<number | undefined>,
  clock: Clock,
): Promise<Diagnosis> {
  const beforeMs = clock.nowMs();
  const toldMs = await tell();
  if (toldMs === undefined) return open('clock', `${whose} does not tell its time`, SKEW_HINT);
  // It read its clock at some moment of the round trip, so only what lies outside that is skew.
  const skewMs = Math.max(0, toldMs - clock.nowMs()) + Math.min(0, toldMs - beforeMs);
  const sizeMs = Math.abs(skewMs);
  if (sizeMs <= NOISE_MS) return ok('clock', `${whose} is within ${span(NOISE_MS)} of this machine`);
  const detail = `the clock of ${whose} is ${span(sizeMs)} ${skewMs > 0 ? 'ahead of' : 'behind'} this machine's`;
  return (sizeMs > CLOCK_MARGIN_MS ? fail : warn)('clock', detail, SKEW_HINT);
}
