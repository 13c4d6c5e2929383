import type { Command } from 'commander';
import type { Republished } from '../../jobs/reconcile/audit/republish.js';
import { Report } from '../../jobs/reconcile/report.js';
import { type Finding, VERDICTS } from '../../model/verdict.js';
import { formatCount } from '../../util/text.js';
import { EXIT, exitWith, reportFailure } from '../shared/failure.js';
import { formatOf } from '../shared/global-options.js';
import { note } from '../shared/output.js';
import { rateText, showProgress } from '../shared/progress.js';
import type { ReconcileFlags } from './flags.js';
import { rendererFor } from './render.js';

const REPAIRS: Readonly<Record<Republished['action'], string>> = {
  resent: 'sent again',
  'would-resend': 'would be sent again',
  'needs-yes': 'may have reached consumers before it went missing; --yes sends it again',
  'already-delivered': 'is on the topic after all',
  'in-progress': 'is being committed by another process',
  'no-half': 'cannot be sent: the broker has no half of it',
  ambiguous: 'was not sent: its halves differ, and nothing says which one was committed',
  failed: 'could not be repaired',
};

/** Tells the user of each repair, and counts them by action. */
export class RepairLog {
  readonly counts: Partial<Record<Republished['action'], number>> = {};

  add(repairs: readonly Republished[]): void {
    for (const { topic, key, action, problem } of repairs) {
      this.counts[action] = (this.counts[action] ?? 0) + 1;
      note(`repair: ${topic} ${key} ${REPAIRS[action]}${problem ? `: ${problem}` : ''}`);
    }
  }

  end(): void {
    if (Object.keys(this.counts).length === 0) note('repair: no key is lost or discarded');
  }
}

/** `all`: the keys that are fine are wanted too. */
export type Findings = (report: Report, all: boolean) => AsyncIterable<readonly Finding[]>;

/** Prints a report, writes its page and sets the exit code. Returns false if it broke off. */
export async function present(
  command: Command,
  flags: ReconcileFlags,
  findings: Findings,
  repairs: RepairLog | undefined,
): Promise<boolean> {
  const { all = false, html } = flags;
  const renderer = rendererFor(formatOf(command), all);
  const page = html === undefined ? undefined : await (await import('./html/file.js')).HtmlFile.open(html);
  const report = new Report(flags.query === undefined && flags.keysFile === undefined ? 'ledger' : 'audit');
  const progress = showProgress((elapsedMs) => progressText(report, elapsedMs));
  try {
    // The page charts every key, though it lists only the findings.
    for await (const judged of findings(report, all || page !== undefined)) {
      progress.stop();
      const listed = all
        ? judged
        : judged.filter(({ verdict }) => VERDICTS[verdict] !== 'fine' || verdict === 'foreign');
      await page?.add(judged, listed);
      await renderer.add(listed);
    }
    await page?.finish(report);
  } catch (error) {
    if (!(await renderer.fail(error))) throw error;
    reportFailure(error, false);
    return false;
  } finally {
    progress.stop();
    await page?.close();
  }
  repairs?.end();
  await renderer.end(report, repairs && { repairs: repairs.counts });
  if (page !== undefined) note(`Wrote ${page.path}`);
  exitFor(report);
  return true;
}

function progressText({ phase, recordsRead }: Report, elapsedMs: number): string {
  if (phase === undefined) return `Read ${rateText(recordsRead, undefined, elapsedMs)}`;
  const total = phase.total === undefined ? '' : ` of ${formatCount(phase.total)}`;
  return `${phase.name}: ${formatCount(phase.done)}${total}`;
}

function exitFor({ open, gaps, clean }: Report): void {
  if (open.fault > 0) exitWith(EXIT.faults);
  if (gaps.some(({ code }) => code === 'PERMISSION_DENIED')) exitWith(EXIT.denied);
  if (!clean) exitWith(EXIT.unsettled);
}
