import type { Command } from 'commander';
import { parseKeyFrom } from '../../inspect/key-from.js';
import type { Step } from '../../jobs/trace/timeline.js';
import { type Trace, trace } from '../../jobs/trace/trace.js';
import { quote } from '../../model/errors.js';
import { isoTime, systemClock } from '../../util/clock.js';
import { formatDuration, plural, printable, shellWord } from '../../util/text.js';
import { EXIT, exitWith } from '../shared/failure.js';
import { formatOf } from '../shared/global-options.js';
import { withAnyLedger, withCluster } from '../shared/open.js';
import { note, printResult, write } from '../shared/output.js';
import { showProgress } from '../shared/progress.js';

export interface TraceFlags {
  keyFrom: string;
  tag?: string;
  full?: true;
  consumerGroup?: string[];
  since?: number;
}

const SHOWN_CHARACTERS = 200;

export async function runTrace(
  command: Command,
  topic: string,
  key: string,
  flags: TraceFlags,
): Promise<void> {
  const options = {
    ...flags,
    topic,
    key,
    keyFrom: parseKeyFrom(flags.keyFrom),
    sinceMs: flags.since,
    consumerGroups: flags.consumerGroup,
  };
  const progress = showProgress(
    (ms) => `reading ${topic} and the halves (--since is quicker): ${formatDuration(ms)}`,
  );
  const result = await withAnyLedger(command, (ledger) =>
    withCluster(command, (cluster) => trace({ cluster, ledger, clock: systemClock }, options)),
  ).finally(progress.stop);

  const {
    state = null,
    copies,
    byTag = [],
    counted,
    indexed,
    expired,
    rightPlace,
    omittedSteps,
    gaps,
  } = result;
  const timeline = result.steps.map(({ atMs, ...step }) => ({
    time: atMs === undefined ? null : isoTime(atMs),
    ...step,
  }));
  const format = formatOf(command);
  if (format === 'table') {
    const lines = result.steps.flatMap(linesOf);
    if (omittedSteps > 0) lines.push(`and ${plural(omittedSteps, 'more step')}`);
    if (lines.length > 0) lines.push('');
    await write(`${[...lines, conclusion(topic, key, result, flags)].map(printable).join('\n')}\n`);
  } else {
    const tags = [...byTag].map(([tag = null, copies]) => ({ tag, copies }));
    const document = {
      ...{ topic, key, state, copies: counted && !rightPlace ? copies : null, tags, indexed, expired },
      ...{ complete: gaps.length === 0, keyFrom: rightPlace, timeline, omittedSteps, gaps },
    };
    await printResult(format, document, ['time', 'source', 'step', 'detail', 'tag', 'body'], timeline);
  }

  if (rightPlace !== undefined) note(`Trace it with --key-from ${shellWord(rightPlace)}`);
  else if (timeline.length + gaps.length + (result.otherTags?.size ?? 0) === 0)
    note('Nothing knows this key. If it is inside other text, say where with --key-from regex:PATTERN.');
  if (timeline.length === 0 && (gaps.length === 0 || rightPlace)) exitWith(EXIT.failed);
  if (expired) exitWith(EXIT.unsettled);
  for (const { place, code, message, hint } of gaps) {
    note(`Could not read ${place}: ${message}${hint ? `; ${hint}` : ''}`);
    exitWith(code === 'BROKER_UNREACHABLE' || code === 'PERMISSION_DENIED' ? code : EXIT.unsettled);
  }
}

function linesOf({ atMs, source, step, detail, tag, body, bodyBytes }: Step): string[] {
  const time = atMs === undefined ? 'now' : isoTime(atMs);
  const line = `${time.padEnd(26)}${source.padEnd(10)}${step.padEnd(10)} ${detail}${tag === undefined ? '' : ` (tag ${tag})`}`;
  if (bodyBytes === undefined) return [line];
  const size = plural(bodyBytes, 'byte');
  const text =
    body && (body.length > SHOWN_CHARACTERS ? `${body.slice(0, SHOWN_CHARACTERS)}… (${size})` : body);
  return [line, `${' '.repeat(36)}${'body'.padEnd(10)} ${text ?? `${size}, not text`}`];
}

function conclusion(topic: string, key: string, result: Trace, flags: TraceFlags): string {
  const { state, byTag = [], otherTags = [], counted, indexed, expired, rightPlace } = result;
  if (rightPlace !== undefined)
    return `${quote(key)}: messages of ${topic} hold it in ${rightPlace}, not in ${flags.keyFrom}`;
  const tagged = (tag: string | undefined): string => (tag === undefined ? '' : ` with tag ${tag}`);
  const counts = [...byTag].map(([tag, copies]) => plural(copies, 'copy', 'copies') + tagged(tag));
  const count = counts.join(', ') || `no copy${tagged(flags.tag)}`;
  const window = flags.since === undefined ? '' : ` since ${isoTime(flags.since)}`;
  const others = [...otherTags].map((tag) => tag ?? '(none)');
  return [
    `${quote(key)}: ${counted ? `${count} on ${topic}${window}` : `${count} seen, but ${topic} was not read whole`}`,
    ...(others.length > 0 ? [`its other tags are ${others.join(', ')}`] : []),
    ...(indexed ? ['found by the key index'] : []),
    ...(expired ? ['one may have expired'] : []),
    ...(state === undefined ? [] : [`${state} in the ledger`]),
  ].join('; ');
}
