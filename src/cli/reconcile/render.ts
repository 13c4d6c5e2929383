import type { Report } from '../../jobs/reconcile/report.js';
import { type Finding, VERDICTS, type Verdict } from '../../model/verdict.js';
import { formatCount, plural, printable } from '../../util/text.js';
import { errorDocument } from '../shared/failure.js';
import type { Format } from '../shared/global-options.js';
import { note, printTable, write } from '../shared/output.js';
import { RowStream } from '../shared/row-stream.js';
import { adviceFor } from './advice.js';

/** Prints a report as its findings arrive, so that any number of them fits in memory. */
export interface Renderer {
  add(findings: readonly Finding[]): Promise<void>;
  /** `extra` adds fields to the JSON document. */
  end(report: Report, extra?: object): Promise<void>;
  /** Ends output that has begun. Returns false if there was none. */
  fail(error: unknown): Promise<boolean>;
}

const COLUMNS = ['topic', 'key', 'verdict', 'copies', 'detail', 'time', 'accepted', 'tag', 'cause'] as const;
const TABLE_FINDINGS = 20;
/** A table takes a quarter of a millisecond a row. */
const TABLE_FINDINGS_WITH_ALL = 1000;

export function rendererFor(format: Format, all: boolean): Renderer {
  if (format === 'table') return tableRenderer(all ? TABLE_FINDINGS_WITH_ALL : TABLE_FINDINGS);
  const stream = new RowStream<Finding>(format, 'findings', COLUMNS);
  return {
    add: (findings) => stream.print(findings),
    async end(report, extra) {
      const { complete, counts, window, gaps, notes } = report;
      await stream.end({ complete, counts, window, gaps, notes, ...extra });
      if (format !== 'json') for (const line of conclusion(report)) note(line);
    },
    async fail(error) {
      if (stream.count === 0) return format !== 'json';
      await stream.end({ complete: false, error: errorDocument(error) });
      return true;
    },
  };
}

function tableRenderer(limit: number): Renderer {
  const byClass = { fault: [] as Finding[], unsettled: [] as Finding[], fine: [] as Finding[] };
  let total = 0;
  return {
    async add(findings) {
      total += findings.length;
      for (const finding of findings) {
        const kept = byClass[finding.accepted ? 'fine' : VERDICTS[finding.verdict]];
        if (kept.length < limit) kept.push(finding);
      }
    },
    async end(report) {
      const present = (Object.entries(report.counts) as [Verdict, number][]).filter(
        ([verdict, count]) => count > 0 || verdict === 'delivered',
      );
      await printTable(
        ['verdict', 'class', 'count'],
        present.map(([verdict, count]) => [verdict, VERDICTS[verdict], formatCount(count)]),
      );
      const shown = Object.values(byClass).flat().slice(0, limit);
      if (shown.length > 0) {
        await printTable(
          ['topic', 'key', 'verdict', 'detail'],
          shown.map(({ topic, key, tag, verdict, detail, accepted }) => [
            topic,
            tag ? `${key} (${tag})` : key,
            accepted ? `${verdict} (accepted)` : verdict,
            detail,
          ]),
        );
      }
      const lines = [
        ...(total > shown.length
          ? [`… and ${formatCount(total - shown.length)} more; -o csv lists them all.`]
          : []),
        ...(report.clean
          ? []
          : present.flatMap(([verdict, count]) =>
              count > 0 && adviceFor(verdict, report) ? `${verdict}: ${adviceFor(verdict, report)}` : [],
            )),
        ...conclusion(report),
      ];
      await write(lines.map((line) => `${printable(line)}\n`).join(''));
    },
    fail: async () => false,
  };
}

/** What wasn't read or covered, and last the result in one sentence. */
export function conclusion({ gaps, notes, open, counts, kind, complete, clean }: Report): string[] {
  const keys = Object.values(counts).reduce((sum, count) => sum + count, 0) - counts.foreign;
  const accepted = keys - counts.delivered - counts['rolled-back'] - counts.abandoned;
  const undone =
    kind === 'audit'
      ? 'and no message without a row'
      : `${formatCount(counts['rolled-back'] + counts.abandoned)} rolled back and absent`;
  const proven = `${plural(counts.delivered, 'committed key')} delivered, ${undone}`;
  const result = clean
    ? `Clean: ${keys === 0 ? 'there were no keys to check' : proven}${accepted > 0 ? `, ${formatCount(accepted)} accepted` : ''}.`
    : `Not clean: ${plural(open.fault, 'fault')}, ${formatCount(open.unsettled)} unsettled${complete ? '' : ', and the report is incomplete'}.`;
  return [
    ...gaps.map(({ place, message, hint }) => `Not read: ${place}: ${message}${hint ? ` (${hint})` : ''}`),
    ...notes,
    result,
  ];
}
