import { formatDuration, plural } from '../util/text.js';

/** For the log of consume and of relay. */
export function failureLine(what: string, reason: string, tries: number, waitMs: number | undefined): string {
  const next =
    waitMs === undefined
      ? `parked after ${plural(tries, 'try', 'tries')}`
      : `failed, next try in ${formatDuration(waitMs)}`;
  return `${what}: ${next}: ${reason}`;
}
