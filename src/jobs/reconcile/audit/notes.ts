import { RmqtxError } from '../../../model/errors.js';
import { isoTime } from '../../../util/clock.js';
import { plural } from '../../../util/text.js';
import type { Report } from '../report.js';
import type { Messages } from './messages.js';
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
  readonly brokers: readonly string[];
  readonly messages: Messages;
  readonly tag?: string;
}

/** Says what an audit really covered, and what it left out. */
export function conclude(report: Report, coverage: Coverage): void {
  const {
    topic,
    sinceMs = 0,
    untilMs,
    startMs,
    keptSinceMs,
    tally,
    table,
    brokers,
    messages,
    tag,
  } = coverage;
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
  notes.push(`Covered ${from}${why} to ${window.until}, on ${brokers.join(', ')}.`);
  if (table.hasTimes || applies.since || applies.until) {
    notes.push(`Times in ${name} that carry no zone were taken as ${window.timeZone}.`);
  }
  if (!table.hasTimes && ((sinceMs > 0 && !applies.since) || (untilMs !== undefined && !applies.until))) {
    notes.push(`Rows outside the window were checked too, since ${name} gives no times.`);
  }
  if (tally.outside > 0) {
    notes.push(`Messages left out because their rows lie outside the window: ${tally.outside}.`);
  }
  if (tally.repeated > 0) notes.push(`Keys listed more than once, and counted once: ${tally.repeated}.`);
  if (counts.foreign > 0) notes.push(`Messages that yield no key, counted as foreign: ${counts.foreign}.`);
  if (tag === undefined && messages.tags.size > 1) {
    notes.push(
      `A message of any tag counted as its key's. To check one of ${messages.tagList()}, add --tag.`,
    );
  } else if (tag !== undefined && !messages.tags.has(tag) && messages.tags.size > 0) {
    notes.push(`No message has that tag. The topic has ${messages.tagList()}.`);
  }
  if (messages.unparsed > 0) {
    const problem = `${plural(messages.unparsed, 'message')} could not be parsed for a key; ${messages.firstUnparsed}`;
    const hint =
      'if they are other events, leave them out with --tag or --since; or find the key with regex:PATTERN';
    if (tally.absent > 0) report.addGap(`messages of ${topic}`, new RmqtxError('FAILED', problem, { hint }));
    else notes.push(`${problem}.`);
  }
  if (counts.expired > 0) {
    const hint = "narrow the audit with --since, and give each row's time";
    report.addGap(
      topic,
      new RmqtxError('FAILED', 'the broker has no messages as old as some rows may be', { hint }),
    );
  }
}
