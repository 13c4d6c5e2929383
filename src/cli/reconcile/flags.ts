import { InvalidArgumentError } from 'commander';
import { durationMs } from '../shared/flags.js';

export interface ReconcileFlags {
  /** Instants, in Unix milliseconds. */
  since?: number;
  until?: number;
  full?: boolean;
  all?: boolean;
  repair?: boolean;
  dryRun?: boolean;
  yes?: boolean;
  accept?: string[];
  auditGroup?: string;
  consumerGroup?: string;
  html?: string;
  query?: string;
  keysFile?: string;
  keyFrom?: string;
  tag?: string;
  timeZone?: string;
  keyColumn?: string;
  timeColumn?: string;
  encoding?: string;
}

/** A duration ago, or a time that says its zone. */
export function instantMs(text: string): number {
  if (!/^\d{4}-/.test(text)) return Date.now() - durationMs(text);
  const atMs = /[T ]\d\d:\d\d.*(Z|[+-]\d\d:\d\d)$/.test(text) ? Date.parse(text) : Number.NaN;
  if (!Number.isNaN(atMs)) return atMs;
  throw new InvalidArgumentError(
    'Write a time with its zone, such as 2027-01-02T15:00+08:00, or a duration such as 26h.',
  );
}
