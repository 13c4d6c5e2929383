import type { TopicReader } from '../../../inspect/topic/reader.js';
import { quote, RmqtxError } from '../../../model/errors.js';
import { isoTime } from '../../../util/clock.js';
import type { Report } from '../report.js';
import type { Suggestion } from './suggest.js';
import type { Table } from './table.js';

/** How many keys stand in each way, before any verdict. */
export interface Tally {
  readonly plain: number;
  readonly absent: number;
  readonly strays: number;
  readonly copied: number;
  /** The message is in the window, and the row is not. */
  readonly outside: number;
  /** Listed more than once. */
  readonly repeated: number;
}

interface Coverage {
  readonly topic: string;
  readonly sinceMs?: number;
  readonly untilMs?: number;
  readonly startMs: number;
  readonly keptSinceMs: number;
  readonly tally: Tally;
  readonly table: Table;
  readonly scan: TopicReader;
}

/** Says what an audit really covered, and what it left out. */
export function conclude(report: Report, coverage: Coverage): void {
  const { topic, sinceMs = 0, untilMs, startMs, keptSinceMs, tally, table, scan } = coverage;
  const { name, applies } = table.source;
  const { counts, notes } = report;
  const fromMs = Math.max(sinceMs, keptSinceMs);
  const window = {
    since: fromMs > 0 ? isoTime(fromMs) : null,
    until: isoTime(Math.min(untilMs ?? startMs, startMs)),
    timeZone: table.zone.name,
  };
  report.window = window;
  const from = window.since ?? "the topic's first message";
  const why = keptSinceMs > sinceMs ? ' (earlier messages have expired)' : '';
  notes.push(`Covered ${from}${why} to ${window.until}, on ${[...scan.brokers].join(', ')}.`);
  if (table.hasTimes || applies.since || applies.until) {
    notes.push(`Times in ${name} that carry no zone were taken as ${window.timeZone}.`);
  }
  if (!table.hasTimes && ((sinceMs > 0 && !applies.since) || (untilMs !== undefined && !applies.until))) {
    notes.push(`Rows outside the window were checked too, since ${name} gives no times.`);
  }
  if (tally.outside > 0) {
    notes.push(
      `Messages left out because their rows lie outside the window: ${tally.outside}. If that is many, check --time-zone.`,
    );
  }
  if (tally.repeated > 0) notes.push(`Keys listed more than once, and counted once: ${tally.repeated}.`);
  if (counts.foreign > 0) notes.push(`Messages that yield no key, counted as foreign: ${counts.foreign}.`);
  if (counts.expired > 0) {
    const hint = "narrow the audit with --since, and give each row's time";
    report.addGap(
      topic,
      new RmqtxError('FAILED', 'the broker has no messages as old as some rows may be', { hint }),
    );
  }
}

/** The error for an audit in which no message matches a row, if the place of the key is to blame. */
export function wrongKeyFrom(
  { topic, keyFrom = 'keys', tag }: { topic: string; keyFrom?: string; tag?: string },
  keyed: number,
  suggestions: readonly Suggestion[],
): RmqtxError | undefined {
  const [best] = suggestions;
  const better = best !== undefined && best.matches > 0 && best.place !== keyFrom ? best.place : undefined;
  if (keyed > 0 && better === undefined) return undefined;
  const messages = `no message on ${topic}${tag === undefined ? '' : ` with tag ${quote(tag)}`}`;
  const others = suggestions.filter(({ place }) => place !== keyFrom).slice(0, 8);
  const seen =
    others.length > 0
      ? `its messages have: ${others.map(({ place }) => place).join(', ')}`
      : 'try regex:PATTERN on the body';
  return new RmqtxError(
    'USAGE',
    `${messages} yields ${keyed > 0 ? 'one of your keys' : 'a key'} with --key-from ${keyFrom}`,
    {
      hint: better
        ? `use --key-from ${better}, where the messages hold your keys`
        : `name the key's place with --key-from; ${seen}`,
    },
  );
}
