import { CLOCK_MARGIN_MS } from '../../inspect/queue-search.js';
import type { Clock } from '../../util/clock.js';
import { type Diagnosis, fail, ok, open, span, warn } from './diagnosis.js';

/** A broker tells its time in whole seconds. */
const NOISE_MS = 2000;
const HINT = 'run NTP on both machines: checks, discards and scans all compare their times';

export async function checkSkew(
  whose: string,
  tell: () => Promise<number | undefined>,
  clock: Clock,
): Promise<Diagnosis> {
  const beforeMs = clock.nowMs();
  const toldMs = await tell();
  if (toldMs === undefined) return open('clock', `${whose} does not tell its time`, HINT);
  // It read its clock at some moment of the round trip, so only what lies outside that is skew.
  const skewMs = Math.max(0, toldMs - clock.nowMs()) + Math.min(0, toldMs - beforeMs);
  const sizeMs = Math.abs(skewMs);
  if (sizeMs <= NOISE_MS) return ok('clock', `${whose} is within ${span(NOISE_MS)} of this machine`);
  const detail = `the clock of ${whose} is ${span(sizeMs)} ${skewMs > 0 ? 'ahead of' : 'behind'} this machine's`;
  return (sizeMs > CLOCK_MARGIN_MS ? fail : warn)('clock', detail, HINT);
}
