import type { Command } from 'commander';
import { isCheckerOnline } from '../../inspect/checkers.js';
import type { Context } from '../../jobs/context.js';
import type { SendSummary } from '../../jobs/send/send-all.js';
import { RmqtxError } from '../../model/errors.js';
import type { EventSource } from '../../model/source.js';
import { groupBy } from '../../util/collections.js';
import { formatCount, formatDuration, plural, shellWord } from '../../util/text.js';
import { EXIT, errorDocument, exitWith, reportFailure } from '../shared/failure.js';
import { formatOf } from '../shared/global-options.js';
import { nextCommand } from '../shared/next-command.js';
import { note, printResult, printTable } from '../shared/output.js';

export interface SendRun {
  readonly topic: string;
  readonly group: string | undefined;
  readonly source: EventSource;
  readonly summary: SendSummary;
  readonly elapsedMs: number;
  /** By a signal. */
  readonly stopped: boolean;
}

const COLUMNS = ['total', 'committed', 'rolledBack', 'unknown', 'skipped', 'failed'] as const;

function stopReason({ summary, source, stopped }: SendRun): RmqtxError | undefined {
  if (summary.stoppedBy !== undefined || !stopped || summary.total === source.total) return summary.stoppedBy;
  return new RmqtxError('ABORTED', 'stopped by a signal', { hint: 'run the same command again to resume' });
}

export async function printSummary(command: Command, context: Context, run: SendRun): Promise<void> {
  const { summary, source } = run;
  const { unsettled, problems } = summary;
  const stoppedBy = stopReason(run);
  const format = formatOf(command);
  if (format !== 'table') {
    const counts = Object.fromEntries(COLUMNS.map((column) => [column, summary[column]]));
    const document = {
      ...counts,
      ...(unsettled > 0 && { unsettled }),
      ...(problems.length > 0 && {
        problems: problems.map(({ key, error }) => ({ key, ...errorDocument(error) })),
      }),
      ...(stoppedBy && { error: errorDocument(stoppedBy) }),
    };
    await printResult(format, document, COLUMNS, [counts]);
  } else if (summary.total > 0 || stoppedBy === undefined) await printTables(run);

  const others = problems.filter(({ error }) => error.message !== stoppedBy?.message);
  for (const [message, same] of groupBy(others, ({ error }) => error.message)) {
    note(`${same.map(({ key }) => key).join(', ')}: ${message}`);
  }
  for (const hint of new Set(others.flatMap(({ error }) => error.hint ?? []))) note(`hint:  ${hint}`);
  if (summary.failed > 0) exitWith(EXIT.failed);
  // A scripted unknown was asked for; a key that --exec left held wasn't.
  if (unsettled > 0 || (summary.held > 0 && command.opts().exec !== undefined)) exitWith(EXIT.unsettled);
  await printNextSteps(command, context, run);
  if (stoppedBy === undefined) return;
  if (source.total !== 1) {
    note(
      `Stopped after ${plural(summary.total, 'event')} of ${source.name}. Sending it again skips those that are decided.`,
    );
  }
  reportFailure(stoppedBy, false);
}

async function printTables({ topic, summary, elapsedMs }: SendRun): Promise<void> {
  const { total, skipped, halvesStored, failed } = summary;
  const rows: [string, string, number, boolean?][] = [
    ['half', 'stored', halvesStored, true],
    ['half', 'not stored', Math.max(0, total - skipped - halvesStored)],
    ['local decision', 'commit', summary.committed, true],
    ['local decision', 'rollback', summary.rolledBack, true],
    ['local decision', 'unknown', summary.unknown, true],
    ['local decision', 'none: failed', failed],
    ['skipped', 'already in the ledger', skipped],
  ];
  await printTable(
    ['step', 'result', 'events'],
    rows
      .filter(([, , count, always]) => always || count > 0)
      .map(([step, result, count]) => [step, result, formatCount(count)]),
  );
  const sent = total - skipped;
  const rate = sent < 1000 ? '' : `, ${formatCount((sent * 1000) / elapsedMs)} a second`;
  note(`${plural(total, 'event')} for ${topic} in ${formatDuration(elapsedMs)}${rate}.`);
}

async function printNextSteps(
  command: Command,
  { cluster, ledger }: Context,
  { topic, group, summary }: SendRun,
): Promise<void> {
  const owed = summary.awaitingCheck + summary.unsettled;
  if (summary.held > 0) {
    const resolve = nextCommand(command, `resolve ${shellWord(topic)} KEY --commit`);
    note(`${plural(summary.held, 'key is', 'keys are')} held until you decide: ${resolve}`);
  }
  if (owed + summary.held === 0) return;
  const online = await isCheckerOnline(cluster, cluster.producer.groupFor(topic, group ?? ledger.group));
  const waiting = owed > 0 ? `${plural(owed, 'commit is', 'commits are')} not delivered yet. ` : '';
  const daemon = nextCommand(command, 'check-daemon');
  if (!online)
    note(`${waiting}${online === false ? 'No checker is online; run' : 'Keep a checker running'}: ${daemon}`);
  else if (owed > 0) note(`${waiting}A checker is online and will finish the job.`);
}
