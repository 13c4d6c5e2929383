import type { Command } from 'commander';
import { parseKeyFrom } from '../../inspect/key-from.js';
import { type Trace, trace } from '../../jobs/trace/trace.js';
import { quote } from '../../model/errors.js';
import { isoTime, systemClock } from '../../util/clock.js';
import { formatDuration, plural, printable } from '../../util/text.js';
import { EXIT, exitWith } from '../shared/failure.js';
import { formatOf } from '../shared/global-options.js';
import { withAnyLedger, withCluster } from '../shared/open.js';
import { note, printResult, write } from '../shared/output.js';
import { showProgress } from '../shared/progress.js';

export interface TraceFlags {
  keyFrom: string;
  consumerGroup?: string;
  since?: number;
}

export async function runTrace(
  command: Command,
  topic: string,
  key: string,
  flags: TraceFlags,
): Promise<void> {
  const options = { ...flags, topic, key, keyFrom: parseKeyFrom(flags.keyFrom), withinMs: flags.since };
  const progress = showProgress(
    (ms) => `reading ${topic} and the halves (--since is quicker): ${formatDuration(ms)}`,
  );
  const result = await withAnyLedger(command, (ledger) =>
    withCluster(command, (cluster) => trace({ cluster, ledger, clock: systemClock }, options)),
  ).finally(progress.stop);

  const { state = null, copies, counted, expired, omittedSteps, gaps } = result;
  const timeline = result.steps.map(({ atMs, ...step }) => ({
    time: atMs === undefined ? null : isoTime(atMs),
    ...step,
  }));
  const format = formatOf(command);
  if (format === 'table') {
    const lines = timeline.map(
      ({ time, source, step, detail }) =>
        `${(time ?? 'now').padEnd(26)}${source.padEnd(10)}${step.padEnd(10)} ${detail}`,
    );
    if (omittedSteps > 0) lines.push(`and ${plural(omittedSteps, 'more step')}`);
    if (lines.length > 0) lines.push('');
    await write(`${[...lines, conclusion(topic, key, result, flags)].map(printable).join('\n')}\n`);
  } else {
    const document = {
      ...{ topic, key, state, copies: counted ? copies : null, expired, complete: gaps.length === 0 },
      ...{ timeline, omittedSteps, gaps },
    };
    await printResult(format, document, ['time', 'source', 'step', 'detail'], timeline);
  }

  if (timeline.length === 0) {
    note('Nothing knows this key. If the producer sets no KEYS, say where it is with --key-from.');
    exitWith(EXIT.failed);
  }
  if (expired) exitWith(EXIT.unsettled);
  for (const { place, code, message, hint } of gaps) {
    note(`Could not read ${place}: ${message}${hint ? `; ${hint}` : ''}`);
    exitWith(code === 'BROKER_UNREACHABLE' || code === 'PERMISSION_DENIED' ? code : EXIT.unsettled);
  }
}

function conclusion(topic: string, key: string, result: Trace, { since }: TraceFlags): string {
  const { state, copies, counted, expired } = result;
  const count = copies === 0 ? 'no copy' : plural(copies, 'copy', 'copies');
  const window = since === undefined ? '' : ` in the last ${formatDuration(since)}`;
  return [
    `${quote(key)}: ${counted ? `${count} on ${topic}${window}` : `${count} seen, but ${topic} was not read whole`}`,
    ...(expired ? ['one may have expired'] : []),
    ...(state === undefined ? [] : [`${state} in the ledger`]),
  ].join('; ');
}
