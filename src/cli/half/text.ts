import type { HalfList } from '../../jobs/halves/list.js';
import type { ResumeReport } from '../../jobs/halves/resume.js';
import type { ResumeOutcome } from '../../jobs/halves/resume-plan.js';
import type { HalfSummary } from '../../jobs/halves/summary.js';
import { formatCount, formatDuration } from '../../util/text.js';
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
  unverified: 'the topic no longer reaches back that far; ask the consumers, then add --unverified',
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

function label({ key, messageId }: HalfSummary): string {
  return key ?? `(id ${messageId || 'none'})`;
}

async function printFirst<Row>(
  head: readonly string[],
  rows: readonly Row[],
  limit: number,
  cells: (row: Row) => Cell[],
): Promise<void> {
  if (rows.length > 0) await printTable(head, rows.slice(0, limit).map(cells));
  if (rows.length > limit) note(`and ${formatCount(rows.length - limit)} more: raise --limit, or use -o csv`);
}

export function printHalves(halves: readonly HalfSummary[], limit: number): Promise<void> {
  return printFirst(['topic', 'key', 'group', 'age', 'checks', 'time left'], halves, limit, (half) => [
    half.topic,
    label(half),
    half.group,
    formatDuration(half.ageMs),
    `${half.checks ?? '?'} of ${half.checkMax}`,
    half.timeLeftMs === null ? half.state : formatDuration(half.timeLeftMs),
  ]);
}

/** What needs the reader's eye comes before what is long delivered. */
export function printOutcomes(halves: Resumed, limit: number): Promise<void> {
  const sorted = halves.toSorted(
    (a, b) => Number(a.outcome === 'delivered') - Number(b.outcome === 'delivered'),
  );
  return printFirst(['key', 'group', 'age', 'outcome'], sorted, limit, (half) => [
    label(half),
    half.group,
    formatDuration(half.ageMs),
    half.outcome,
  ]);
}

export function noteBlindSpots({ halves, onRocksDb, keyCandidates }: HalfList | ResumeReport): void {
  for (const broker of onRocksDb) {
    note(
      `${broker} is in RocksDB mode and can't tell pending from discarded: ` +
        'half list shows every unended half there as possibly-pending',
    );
  }
  if (halves.every(({ key }) => key !== null)) return;
  const places = [...keyCandidates.slice(0, 10).map((name) => `property:${name}`), 'json:/pointer'];
  note(
    `Some halves have no key, so retries of one event can't be matched. Try --key-from ${places.join(' or ')}`,
  );
}
