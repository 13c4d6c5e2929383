import type { ResumeReport } from '../../jobs/halves/resume.js';
import type { ResumeOutcome } from '../../jobs/halves/resume-plan.js';
import type { BlindSpots, HalfSummary } from '../../jobs/halves/summary.js';
import { formatCount, formatDuration, shellWord } from '../../util/text.js';
import { type Cell, note, printTable } from '../shared/output.js';

type Resumed = ResumeReport['halves'];

const MEANING: Readonly<Record<ResumeOutcome, string>> = {
  'to-resume': 'not on the topic, and not pending',
  resumed: "the broker will ask their group's checker at its next pass",
  delivered: 'already on the topic',
  'key-delivered':
    'another message with that key and tag is on the topic; if it is another event, add --each-half',
  pending: 'the broker is already asking about them, or about a half with that key and tag',
  superseded: 'a later half has that key and tag; if it is another event, add --each-half',
  unverified:
    'the topic no longer reaches back that far, or has messages that cannot be parsed; ask the consumers, then add --unverified',
  'too-old': "older than the broker's fileReservedTime, so it would drop them unasked; send them again",
  failed: 'the request failed; running it again is safe',
};

export function outcomeCounts(halves: Resumed): Record<ResumeOutcome, number> {
  const counts = Object.fromEntries(Object.keys(MEANING).map((each) => [each, 0])) as Record<
    ResumeOutcome,
    number
  >;
  for (const { outcome } of halves) counts[outcome]++;
  return counts;
}

export function outcomeLines(halves: Resumed): string[] {
  return Object.entries(outcomeCounts(halves))
    .filter(([, count]) => count > 0)
    .map(([outcome, count]) => `${formatCount(count)} ${outcome}: ${MEANING[outcome as ResumeOutcome]}`);
}

/** The key and tag come first. A list without tags spares their column. */
async function printFirst<Row extends HalfSummary>(
  head: readonly string[],
  rows: readonly Row[],
  limit: number,
  cells: (row: Row) => Cell[],
): Promise<void> {
  const shown = rows.slice(0, limit);
  const hasTags = shown.some(({ tag }) => tag !== null);
  const lines = shown.map((row) => [
    row.key ?? `(id ${row.messageId || 'none'})`,
    ...(hasTags ? [row.tag] : []),
    ...cells(row),
  ]);
  if (rows.length > 0) await printTable(['key', ...(hasTags ? ['tag'] : []), ...head], lines);
  if (rows.length > limit) note(`and ${formatCount(rows.length - limit)} more: raise --limit, or use -o csv`);
}

/** Leaves out the columns that would only repeat the flags, so that it fits a terminal. */
export function printHalves(
  halves: readonly HalfSummary[],
  flags: { topic?: string; discarded?: true; limit: number },
): Promise<void> {
  const [from, to] = [flags.topic === undefined ? 0 : 1, flags.discarded ? 3 : 5];
  return printFirst(
    ['topic', 'group', 'age', 'checks', 'left'].slice(from, to),
    halves,
    flags.limit,
    (half) => {
      const left = half.timeLeftMs === null ? '?' : formatDuration(half.timeLeftMs);
      const checks = `${half.checks ?? '?'}/${half.checkMax ?? '?'}`;
      return [half.topic, half.group, formatDuration(half.ageMs), checks, left].slice(from, to);
    },
  );
}

/** What needs the reader's eye comes before what is long delivered. */
export function printOutcomes(halves: Resumed, limit: number): Promise<void> {
  const sorted = halves.toSorted(
    (a, b) => Number(a.outcome === 'delivered') - Number(b.outcome === 'delivered'),
  );
  return printFirst(['group', 'age', 'outcome'], sorted, limit, (half) => [
    half.group,
    formatDuration(half.ageMs),
    half.outcome,
  ]);
}

export function noteBlindSpots({ onRocksDb, withoutSettings, keyPlaces }: BlindSpots): void {
  for (const broker of onRocksDb) {
    note(
      `${broker} is in RocksDB mode and can't tell pending from discarded: ` +
        'half list shows every unended half there as possibly-pending',
    );
  }
  if (withoutSettings.length > 0) {
    note(
      `Without Get on the cluster, the limit of checks and the time left are unknown on ${withoutSettings.join(', ')}.`,
    );
  }
  if (keyPlaces === undefined) return;
  const places = keyPlaces.length > 0 ? keyPlaces.slice(0, 6).map(shellWord) : ['regex:PATTERN'];
  note(
    `Some halves have no key, so retries of one event can't be matched. Try --key-from ${places.join(' or ')}`,
  );
}
