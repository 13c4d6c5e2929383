import { WINDOW_DESCRIPTIONS } from '../../jobs/drill/names.js';
import type { DrillPlan } from '../../jobs/drill/plan.js';
import type { WindowResult } from '../../jobs/drill/window-run.js';
import { formatDuration, plural, printable } from '../../util/text.js';
import type { Format } from '../shared/global-options.js';
import { note, printResult, printTable, write } from '../shared/output.js';

export function announce({ windows, prefix, schedule, assumed, estimateMs }: DrillPlan): string {
  const interval = `${assumed ? 'an assumed' : "the broker's"} check interval of ${formatDuration(schedule.checkIntervalMs)}`;
  return (
    `Running ${plural(windows.length, 'window')} on temporary topics named ${prefix}-*. ` +
    `At ${interval}, this takes up to about ${formatDuration(estimateMs)}.`
  );
}

function account({ name, steps }: WindowResult): string {
  const lines = steps.flatMap(({ step, passed, expected, observed, atMs }) => [
    `  ${step.padEnd(9)}expected  ${expected}`,
    `  ${formatDuration(atMs).padEnd(9)}${passed ? 'observed' : 'FAILED  '}  ${printable(observed)}`,
  ]);
  return `${name}: ${WINDOW_DESCRIPTIONS[name]}\n${lines.join('\n')}\n\n`;
}

export async function printResults(
  format: Format,
  { estimateMs }: DrillPlan,
  windows: readonly WindowResult[],
  elapsedMs: number,
): Promise<void> {
  const failed = windows.filter(({ passed }) => !passed);
  if (format === 'table') {
    await write(windows.map(account).join(''));
    await printTable(
      ['window', 'result', 'time'],
      windows.map(({ name, passed, steps, elapsedMs }) => [
        name,
        passed ? 'passed' : `FAILED at its ${steps.at(-1)?.step}`,
        formatDuration(elapsedMs),
      ]),
    );
  } else {
    const document = { passed: failed.length === 0, estimateMs, elapsedMs: Math.round(elapsedMs), windows };
    await printResult(format, document, ['name', 'passed', 'expected', 'observed', 'elapsedMs'], windows);
  }
  const passes = windows.length - failed.length;
  note(`${passes} of ${plural(windows.length, 'window')} passed in ${formatDuration(elapsedMs)}.`);
  if (failed.length > 0) note('hint:  rmqtx doctor tests each hop between this machine and the brokers');
}
