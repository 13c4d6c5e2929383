import { createRequire } from 'node:module';
import { quote, RmqtxError } from '../../../model/errors.js';

/** The zone in which a table writes times that carry none of their own. */
export interface Zone {
  readonly name: string;
  /** How far its clocks are ahead of UTC at an instant. */
  offsetMs(atMs: number): number;
}

const MINUTE_MS = 60_000;
export const DAY_MS = 86_400_000;
/** Zones change their offset only on a quarter of an hour. */
const STEP_MS = 15 * MINUTE_MS;
const MAX_REMEMBERED_STEPS = 200_000;

const OFFSET = /^([+-])(0\d|1[0-4]):?([0-5]\d)?$/;
const TIME =
  /^(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[T ](\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?)? ?(Z|UTC|[+-][\d:]{2,5})?$/i;

function offsetIn(text: string): number | undefined {
  if (/^(Z|UTC)$/i.test(text)) return 0;
  const [, sign, hours, minutes = 0] = OFFSET.exec(text) ?? [];
  return sign ? Number(`${sign}1`) * (Number(hours) * 60 + Number(minutes)) * MINUTE_MS : undefined;
}

export function offsetText(offsetMs: number): string {
  return (offsetMs < 0 ? '-' : '+') + new Date(Math.abs(offsetMs)).toISOString().slice(11, 16);
}

export function fixedZone(offsetMs: number): Zone {
  return { name: offsetMs === 0 ? 'UTC' : offsetText(offsetMs), offsetMs: () => offsetMs };
}

/** `UTC`, an offset such as `+08:00`, or a name such as `Asia/Shanghai`. */
export function zoneNamed(name: string): Zone {
  const fixedMs = offsetIn(name);
  if (fixedMs !== undefined) return fixedZone(fixedMs);
  const zone = (createRequire(import.meta.url)('luxon') as typeof import('luxon')).IANAZone.create(name);
  // Abbreviations are ambiguous: CST is China's time to some, and Chicago's to others.
  if (!name.includes('/') || !zone.isValid) {
    throw new RmqtxError('USAGE', `--time-zone: ${quote(name)} is not a time zone`, {
      hint: 'write UTC, an offset such as +08:00, or a name such as Asia/Shanghai',
    });
  }
  const known = new Map<number, number>();
  return {
    name,
    offsetMs(atMs) {
      const step = Math.floor(atMs / STEP_MS);
      let offsetMs = known.get(step);
      if (offsetMs === undefined) {
        offsetMs = Math.round(zone.offset(atMs)) * MINUTE_MS;
        if (known.size === MAX_REMEMBERED_STEPS) known.clear();
        known.set(step, offsetMs);
      }
      return offsetMs;
    },
  };
}

/** What the zone's clocks show, as SQL writes it. */
export function wallText(atMs: number, zone: Zone): string {
  return new Date(atMs + zone.offsetMs(atMs)).toISOString().slice(0, 19).replace('T', ' ');
}

/**
 * Reads ISO 8601, SQL's form, or Unix seconds or milliseconds; NaN for anything else.
 * It runs for each row, where luxon's parser would cost more than the rest of the audit.
 */
export function parseTime(text: string, zone: () => Zone): number {
  const match = TIME.exec(text);
  if (match === null) {
    if (/^\d{12,13}(\.\d+)?$/.test(text)) return Number(text);
    return /^\d{9,10}(\.\d+)?$/.test(text) ? Number(text) * 1000 : Number.NaN;
  }
  const [, year, month, day, hours = '0', minutes = '0', seconds = '0', fraction, suffix] = match;
  const ms = fraction === undefined ? 0 : Number(fraction.padEnd(3, '0').slice(0, 3));
  const [y, m, d] = [Number(year), Number(month), Number(day)];
  // Date.UTC would take February 31 for a day in March, and MySQL's 0000-00-00 for one in 1899.
  const isDay =
    y >= 100 && m >= 1 && m <= 12 && d >= 1 && (d <= 28 || Date.UTC(y, m - 1, d) < Date.UTC(y, m));
  if (!isDay || +hours > 23 || +minutes > 59 || +seconds > 60) return Number.NaN;
  const wallMs = Date.UTC(y, m - 1, d, +hours, +minutes, +seconds, ms);
  if (suffix !== undefined) return wallMs - (offsetIn(suffix) ?? Number.NaN);
  const { offsetMs } = zone();
  return wallMs - offsetMs(wallMs - offsetMs(wallMs));
}
