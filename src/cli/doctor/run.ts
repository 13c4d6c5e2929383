import type { Command } from 'commander';
import type { Diagnosis } from '../../jobs/doctor/diagnosis.js';
import { diagnose } from '../../jobs/doctor/doctor.js';
import { formatDuration, plural, printable } from '../../util/text.js';
import { EXIT, exitWith } from '../shared/failure.js';
import { formatOf } from '../shared/global-options.js';
import { namesLedger } from '../shared/open.js';
import { note, printResult, write } from '../shared/output.js';
import { showProgress } from '../shared/progress.js';
import { settingsOf } from '../shared/settings.js';

export async function runDoctor(
  command: Command,
  topic: string | undefined,
  group: string | undefined,
): Promise<void> {
  const options = { ...settingsOf(command), ledgerNamed: namesLedger(command), topic, group };
  const progress = showProgress((ms) => `testing each hop: ${formatDuration(ms)}`);
  const checks = await diagnose(options).finally(progress.stop);
  const format = formatOf(command);
  if (format === 'table') await write(checks.map(lines).join(''));
  else await printResult(format, { checks }, ['name', 'status', 'detail', 'hint'], checks);

  const count = (wanted: string): number => checks.filter(({ status }) => status === wanted).length;
  note(`${plural(count('fail'), 'failure')}, ${plural(count('warn'), 'warning')}`);
  if (count('fail') > 0) exitWith(EXIT.faults);
  if (checks.some(({ open }) => open)) exitWith(EXIT.unsettled);
}

/** Plain lines, since a hint may be a command to paste and a table would cut it. */
function lines({ name, status, detail, hint }: Diagnosis): string {
  const line = (label: string, text: string): string => `${label.padEnd(20)}${printable(text)}\n`;
  const word = status === 'ok' ? status : status.toUpperCase();
  return line(`${word.padEnd(6)}${name}`, detail) + (hint === '' ? '' : line('', `fix: ${hint}`));
}
