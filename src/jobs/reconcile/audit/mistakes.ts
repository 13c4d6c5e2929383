import { quote, RmqtxError } from '../../../model/errors.js';
import { formatDuration, plural, shellWord } from '../../../util/text.js';
import type { Join } from './join.js';
import { isPlain } from './judge.js';
import type { Messages } from './messages.js';
import type { Tally } from './notes.js';
import type { Table } from './table.js';
import { fixedZone } from './zone.js';

// A wrong flag would have every key called lost, or none checked. These checks tell that from a real finding.

const MINUTE_MS = 60_000;
const HOUR_MS = 3_600_000;
/** How far a row's time usually is from its message's. */
const NEAR_MS = 5 * MINUTE_MS;
/** The offsets in use that are not whole hours. */
const PART_HOURS = [-9.5, -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 8.75, 9.5, 10.5, 12.75, 13.75];
const ZONE_OFFSETS_MS = [...Array.from({ length: 27 }, (_, index) => index - 12), ...PART_HOURS].map(
  (hours) => hours * HOUR_MS,
);
const SAMPLES = 200;
/** Without a column of times, each takes a dozen queries. */
const PROBED_SAMPLES = 3;

export interface Compared {
  readonly join: Join;
  readonly table: Table;
  readonly messages: Messages;
  readonly tally: Tally;
}

/** Throws if `--tag` or `--key-from` is to blame that no message matches a row. Else it may return a warning. */
export async function checkMatching(
  { join, table, messages, tally }: Compared,
  { topic, keyFrom = 'keys', tag }: { topic: string; keyFrom?: string; tag?: string },
): Promise<string | undefined> {
  if (tally.plain + tally.copied + tally.outside > 0) return undefined;
  const { keyed, keyless, unparsed, tags } = messages;
  const meant = [...tags].find((each) => each?.toLowerCase() === tag?.trim().toLowerCase());
  if (tag !== undefined && meant !== undefined && !tags.has(tag)) {
    throw new RmqtxError(
      'USAGE',
      `no message on ${topic} has the tag ${quote(tag)}; it has ${messages.tagList()}`,
      {
        hint: `tags are compared exactly: use --tag ${shellWord(meant)}`,
      },
    );
  }
  if (keyed + keyless === 0 || (keyed > 0 && tally.absent === 0)) return undefined;

  const places = messages.places.values();
  const matches = new Map<string, number>();
  const example: { row?: string; message?: string } = {};
  for await (const keys of join.keys()) {
    for (const [place, values] of places) {
      const listed = values.filter((value) => keys.get(value)?.listed).length;
      if (listed > 0 && place !== keyFrom) matches.set(place, (matches.get(place) ?? 0) + listed);
    }
    for (const [key, { listed }] of keys) example[listed ? 'row' : 'message'] ??= key;
  }
  const [[better] = []] = [...matches].sort(([, a], [, b]) => b - a);
  if (better === undefined && keyed > 0) {
    const keys = `it has keys such as ${quote(example.row ?? '')}, and the topic ${quote(example.message ?? '')}`;
    return `No key of ${table.source.name} matches any message: ${keys}. Check the topic and the key's column first.`;
  }
  if (better === undefined && unparsed > 0) return undefined;
  const others = [...places.keys()].filter((place) => place !== keyFrom).slice(0, 8);
  const seen =
    others.length > 0 ? `its messages have: ${others.join(', ')}` : 'try regex:PATTERN on the body';
  const none = `no message on ${topic}${tag === undefined ? '' : ` with tag ${quote(tag)}`}`;
  throw new RmqtxError(
    'USAGE',
    `${none} yields ${keyed > 0 ? 'one of your keys' : 'a key'} with --key-from ${keyFrom}`,
    {
      hint: better
        ? `use --key-from ${shellWord(better)}, where the messages hold your keys`
        : `name the key's place with --key-from; ${seen}`,
    },
  );
}

/** In the wrong zone the window takes the wrong rows, and a lost key among the right ones goes unnoticed. */
export async function checkZone({ join, table, tally }: Compared): Promise<RmqtxError | undefined> {
  const { outside, plain, copied } = tally;
  if (outside === 0) return undefined;
  const samples: { key: string; rowMs: number; storedMs: number }[] = [];
  for await (const keys of join.keys()) {
    for (const [key, traces] of keys) {
      const { listed, needingRow, rowMs, storedMs } = traces;
      if (listed && needingRow > 0 && (table.hasTimes || !isPlain(traces)))
        samples.push({ key, rowMs, storedMs });
    }
    if (samples.length >= SAMPLES) break;
  }
  const timed = samples.filter(({ rowMs }) => !Number.isNaN(rowMs));
  // An hour's error moves a 24th of a day's rows out of its window.
  if (timed.length === 0 && outside * 30 > plain + copied) {
    for (const each of samples.slice(0, PROBED_SAMPLES))
      timed.push({ ...each, rowMs: await table.findTime(each.key, each.storedMs) });
  }
  const takenMs = table.zone.offsetMs(timed[0]?.storedMs ?? 0);
  const fits = (shiftMs: number): boolean =>
    Math.abs(shiftMs) >= HOUR_MS &&
    2 * timed.filter(({ rowMs, storedMs }) => Math.abs(storedMs - rowMs - shiftMs) < NEAR_MS).length >
      timed.length;
  const likelyMs = ZONE_OFFSETS_MS.find((offsetMs) => fits(takenMs - offsetMs));
  if (likelyMs === undefined && plain + copied > 0) return undefined;
  const problem = `the rows of ${plural(outside, 'message')} lie outside the window, with times taken as ${table.zone.name}`;
  if (likelyMs === undefined) {
    const hint = "check --time-zone, and that a row's time is when its message was sent; or widen --since";
    return new RmqtxError('FAILED', problem, { hint });
  }
  const { name } = fixedZone(likelyMs);
  return new RmqtxError(
    'FAILED',
    `${problem}; rows are ${formatDuration(Math.abs(takenMs - likelyMs))} from their messages`,
    {
      hint: `the zone is likely ${name}: use --time-zone ${name}`,
    },
  );
}
