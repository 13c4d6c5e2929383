import type { Command } from 'commander';
import type { Diagnosis } from '../../jobs/doctor/diagnosis.js';
import { diagnose } from '../../jobs/doctor/doctor.js';
import { formatDuration, plural, printable } from '../../util/text.js';
import { EXIT, exitWith } from '../shared/failure.js';
import { formatOf } from '../shared/global-options.js';
import { namesLedger } from '../shared/open.js';
import { note, outputWidth, printResult, write } from '../shared/output.js';
import { showProgress } from '../shared/progress.js';
import { withoutSecrets } from '../shared/secrets.js';
import { settingsOf } from '../shared/settings.js';
import { wrap } from '../shared/table.js';

export async function runDoctor(
  command: Command,
  topic: string | undefined,
  group: string | undefined,
): Promise<void> {
  const options = { ...settingsOf(command), ledgerNamed: namesLedger(command), topic, group };
  const progress = showProgress((ms) => `testing each hop: ${formatDuration(ms)}`);
  const found = await diagnose(options).finally(progress.stop);
  const checks = found.map((each) => ({
    ...each,
    detail: withoutSecrets(each.detail),
    hint: withoutSecrets(each.hint),
  }));
  const format = formatOf(command);
  if (format === 'table') await write(checks.map(lines).join(''));
  else await printResult(format, { checks }, ['name', 'status', 'detail', 'hint'], checks);

  const count = (wanted: string): number => checks.filter(({ status }) => status === wanted).length;
  note(`${plural(count('fail'), 'failure')}, ${plural(count('warn'), 'warning')}`);
  if (count('fail') > 0) exitWith(EXIT.faults);
  if (checks.some(({ open }) => open)) exitWith(EXIT.unsettled);
}

const INDENT = 20;

/** Plain lines. A command in a hint stays on one line, so that it can be pasted. */
function lines({ name, status, detail, hint }: Diagnosis): string {
  const fit = (text: string): string[] => wrap(printable(text), outputWidth() - INDENT);
  const [advice = '', ...command] = hint.split(/(?<=:) (?=rmqtx )/);
  const texts = [...fit(detail), ...(hint === '' ? [] : fit(`fix: ${advice}`)), ...command.map(printable)];
  const label = `${(status === 'ok' ? status : status.toUpperCase()).padEnd(6)}${name}`;
  return texts.map((text, index) => `${(index === 0 ? label : '').padEnd(INDENT)}${text}\n`).join('');
}
