import type { Command } from 'commander';
import { needDirect } from '../../broker/cluster.js';
import { parseConfig } from '../../input/config.js';
import { applyPlan, type Change, changesOf, planFor } from '../../jobs/provision/apply.js';
import type { Action } from '../../jobs/provision/rules.js';
import { EXIT, errorDocument, exitWith, reportFailure } from '../shared/failure.js';
import { readFlagFile } from '../shared/flags.js';
import { formatOf, type GlobalFlags } from '../shared/global-options.js';
import { withCluster } from '../shared/open.js';
import { note, printResult } from '../shared/output.js';
import { givenTo, settingsOf } from '../shared/settings.js';

export interface ApplyFlags {
  dryRun?: true;
  convert?: true;
}

const COLUMNS = ['kind', 'name', 'action', 'detail'] as const;

export async function runApply(command: Command, flags: ApplyFlags): Promise<void> {
  const path = command.optsWithGlobals<GlobalFlags>().config || 'rmqtx.yaml';
  const config = parseConfig(path, readFlagFile('--config', path));
  const settings = settingsOf(command);
  const cluster = givenTo(command).cluster ?? config.cluster ?? settings.cluster;
  const format = formatOf(command);
  await withCluster(
    command,
    async (opened) => {
      const direct = needDirect(opened, 'apply');
      const plan = await planFor(direct, config, flags.convert);
      const changes = changesOf(plan);
      // A person sees the plan before it is carried out. The JSON document waits, to hold the outcome too.
      if (format !== 'json') await printResult(format, {}, COLUMNS, changes);
      const failure = flags.dryRun
        ? undefined
        : await applyPlan(direct, plan).catch((error: unknown) => error);
      const outcome = {
        applied: !flags.dryRun && !failure,
        ...(failure ? { error: errorDocument(failure) } : {}),
      };
      if (format === 'json') await printResult(format, { changes, ...outcome }, COLUMNS, changes);
      if (failure) return reportFailure(failure, false);
      note(summaryOf(changes, flags));
      if (flags.dryRun && changes.some(({ action }) => action !== 'none')) exitWith(EXIT.unsettled);
    },
    { ...settings, cluster },
  );
}

function summaryOf(changes: readonly Change[], { dryRun }: ApplyFlags): string {
  const count = (wanted: Action): number => changes.filter(({ action }) => action === wanted).length;
  if (!dryRun) return `${count('create')} created, ${count('update')} updated, ${count('none')} unchanged`;
  const refused = count('refused') > 0 ? `, ${count('refused')} refused without --convert` : '';
  return `${count('create')} to create, ${count('update')} to update, ${count('none')} unchanged${refused}`;
}
