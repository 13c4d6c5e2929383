import type { Command } from 'commander';
import { parseKeyFrom } from '../../inspect/key-from.js';
import { listHalves } from '../../jobs/halves/list.js';
import { type ResumeReport, resumeHalves } from '../../jobs/halves/resume.js';
import { quote, RmqtxError } from '../../model/errors.js';
import { formatDuration, plural, shellWord } from '../../util/text.js';
import { EXIT, exitWith, reportFailure } from '../shared/failure.js';
import { formatOf } from '../shared/global-options.js';
import { nextCommand } from '../shared/next-command.js';
import { withCluster } from '../shared/open.js';
import { note, printResult } from '../shared/output.js';
import { showProgress } from '../shared/progress.js';
import { confirm } from '../shared/prompt.js';
import { stopSignal } from '../shared/stop-signal.js';
import { noteBlindSpots, outcomeCounts, outcomeLines, printHalves, printOutcomes } from './text.js';

interface FilterFlags {
  group?: string;
  tag?: string;
  since?: number;
  keyFrom: string;
  limit: number;
}

export interface ListFlags extends FilterFlags {
  topic?: string;
  discarded?: true;
}

export interface ResumeFlags extends FilterFlags {
  topic: string;
  all?: true;
  dryRun?: true;
  yes?: true;
  eachHalf?: true;
  unverified?: true;
}

const COLUMNS = [
  'topic',
  'key',
  'group',
  'state',
  'checks',
  'ageMs',
  'timeLeftMs',
  'broker',
  'messageId',
  'tag',
] as const;

export async function runList(command: Command, flags: ListFlags): Promise<void> {
  const filter = { ...flags, sinceMs: flags.since, keyFrom: parseKeyFrom(flags.keyFrom) };
  const progress = showProgress((ms) => `reading the halves, and the latest ends: ${formatDuration(ms)}`);
  const list = await withCluster(command, (cluster) => listHalves(cluster, filter)).finally(progress.stop);
  const { halves, brokers, blindSpots, errors } = list;
  const { onRocksDb } = blindSpots;
  const complete = errors.length === 0 && !(flags.discarded && onRocksDb.length > 0);
  const format = formatOf(command);
  if (format === 'table') await printHalves(halves, flags);
  else await printResult(format, { halves, complete, brokers, forgetful: onRocksDb }, COLUMNS, halves);

  const kind = flags.discarded ? 'discarded' : 'pending';
  const count = plural(halves.length, `${kind} half`, `${kind} halves`);
  if (complete) note(`${count} on ${brokers.join(', ')}`);
  else if (halves.length > 0) note(`at least ${count}`);
  noteBlindSpots(blindSpots);
  if (flags.discarded && halves[0] !== undefined) {
    const keyFrom = flags.keyFrom === 'keys' ? '' : ` --key-from ${shellWord(flags.keyFrom)}`;
    const tag = flags.tag === undefined ? '' : ` --tag ${shellWord(flags.tag)}`;
    const preview = `half resume --topic ${shellWord(halves[0].topic)} --all --dry-run${keyFrom}${tag}`;
    note(
      `A discard stays listed after a resume. To see which are delivered: ${nextCommand(command, preview)}`,
    );
  }
  if (!complete) exitWith(EXIT.unsettled);
  for (const error of errors) reportFailure(error, false);
}

export async function runResume(command: Command, keys: string[], flags: ResumeFlags): Promise<void> {
  if (keys.length > 0 === Boolean(flags.all)) {
    throw new RmqtxError('USAGE', 'half resume needs either keys or --all', {
      hint: `see what there is: ${nextCommand(command, `half list --topic ${shellWord(flags.topic)} --discarded`)}`,
    });
  }
  const format = formatOf(command);
  const request = {
    ...flags,
    keys: flags.all ? undefined : keys,
    sinceMs: flags.since,
    keyFrom: parseKeyFrom(flags.keyFrom),
  };
  const progress = showProgress((ms) => `looking for the halves on ${flags.topic}: ${formatDuration(ms)}`);
  let previewed = false;
  const approve = async (preview: ResumeReport): Promise<void> => {
    progress.stop();
    if (flags.yes) return;
    previewed = true;
    if (format === 'table') await printOutcomes(preview.halves, flags.limit);
    outcomeLines(preview.halves).forEach(note);
    noteBlindSpots(preview.blindSpots);
    await confirm(`resume ${plural(outcomeCounts(preview.halves)['to-resume'], 'half', 'halves')}`);
  };
  const report = await withCluster(command, (cluster) =>
    resumeHalves(cluster, { ...request, approve, signal: stopSignal() }),
  ).finally(progress.stop);

  const { halves, notFound, blindSpots, error } = report;
  const { onRocksDb } = blindSpots;
  const counts = outcomeCounts(halves);
  if (format !== 'table') {
    const document = { topic: flags.topic, dryRun: flags.dryRun ?? false, resumed: counts.resumed };
    const columns = ['key', 'outcome', 'group', 'ageMs', 'broker', 'messageId', 'tag'] as const;
    await printResult(
      format,
      { ...document, counts, halves, notFound, forgetful: onRocksDb },
      columns,
      halves,
    );
  } else if (!previewed) await printOutcomes(halves, flags.limit);
  outcomeLines(halves).forEach(note);
  if (halves.length === 0 && flags.all) note(`no discarded half of ${flags.topic} was found`);
  for (const key of notFound) note(`no discarded half has the key or message id ${quote(key)}`);
  if (!previewed) noteBlindSpots(blindSpots);

  if (notFound.length > 0) exitWith(EXIT.failed);
  if (counts.unverified + counts['too-old'] + onRocksDb.length > 0) exitWith(EXIT.unsettled);
  if (error && flags.dryRun) note(`A real run would refuse: ${error.message}; ${error.hint}`);
  else if (error) reportFailure(error, false);
}
