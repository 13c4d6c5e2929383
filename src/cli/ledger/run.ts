import type { Command } from 'commander';
import { dialectAt, dialectFor } from '../../db/dialects.js';
import { validateTopic } from '../../model/validate.js';
import { backUp, refuseServerBackup } from '../../store/ledger/backup.js';
import { type ExportOptions, exportEvents } from '../../store/ledger/export.js';
import { prune } from '../../store/ledger/prune.js';
import { outboxSteps } from '../../store/outbox/schema.js';
import { schemaStatements, scriptOf } from '../../store/schema-script.js';
import { systemClock } from '../../util/clock.js';
import { plural } from '../../util/text.js';
import { EXIT, exitWith } from '../shared/failure.js';
import { formatOf } from '../shared/global-options.js';
import { nextCommand } from '../shared/next-command.js';
import { withLedger } from '../shared/open.js';
import { note, printResult, printRow, write } from '../shared/output.js';
import { showProgress } from '../shared/progress.js';
import { settingsOf } from '../shared/settings.js';
import { stopSignal } from '../shared/stop-signal.js';
import { printExport } from './export.js';

export async function runInit(command: Command): Promise<void> {
  const { db, id, group, created, upgraded } = await withLedger(command, async (ledger) => ledger, {
    create: true,
  });
  const found = upgraded ? 'Upgraded the ledger' : 'There is already a ledger';
  note(`${created ? 'Created a ledger' : found} at ${db.location}`);
  await printRow(formatOf(command), { ledger: db.location, id, group, created });
}

export async function runSchema(command: Command, flags: { dialect?: string; relay?: true }): Promise<void> {
  const { ledger, ledgerSchema, db = ledger } = settingsOf(command);
  const dialect =
    flags.dialect === undefined ? dialectAt(flags.relay ? db : ledger) : dialectFor(flags.dialect);
  const statements = flags.relay
    ? scriptOf(outboxSteps(dialect), dialect)
    : schemaStatements(dialect, ledgerSchema);
  const format = formatOf(command);
  if (format === 'table') return write(`${statements.join(';\n\n')};\n`);
  const rows = statements.map((statement) => ({ statement }));
  await printResult(format, { dialect: dialect.name, statements }, ['statement'], rows);
}

export async function runBackup(command: Command, file: string): Promise<void> {
  refuseServerBackup(dialectAt(settingsOf(command).ledger));
  await printRow(formatOf(command), await withLedger(command, (ledger) => backUp(ledger, file)));
}

export function runExport(command: Command, options: ExportOptions): Promise<void> {
  if (options.topic !== undefined) validateTopic(options.topic);
  return withLedger(command, (ledger) =>
    printExport(formatOf(command), options.payloads ?? false, exportEvents(ledger, options)),
  );
}

export async function runPrune(command: Command, olderThanMs: number, dryRun: boolean): Promise<void> {
  const signal = stopSignal();
  let count = 0;
  const onProgress = ({ pruned }: { pruned: number }): void => {
    count = pruned;
  };
  const progress = showProgress(() => `${dryRun ? 'Would prune' : 'Pruned'} ${plural(count, 'event')}`);
  const result = await withLedger(command, (ledger) =>
    prune(ledger, systemClock, { olderThanMs, dryRun, onProgress, signal }),
  ).finally(() => progress.stop());
  await printRow(formatOf(command), { ...result, dryRun });
  if (result.unverified > 0) {
    const kept = plural(result.unverified, 'commit was', 'commits were');
    note(`${kept} kept for want of proof of delivery. To get it: ${nextCommand(command, 'reconcile')}`);
  }
  if (!signal.aborted) return;
  note('Stopped early. Run it again to finish.');
  exitWith(EXIT.failed);
}
