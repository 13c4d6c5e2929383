import type { Command } from 'commander';
import { audit } from '../../jobs/reconcile/audit/audit.js';
import { fileSource, type KeySource, querySource } from '../../jobs/reconcile/audit/source.js';
import { quote } from '../../model/errors.js';
import { systemClock as clock } from '../../util/clock.js';
import { refuseUsage } from '../shared/failure.js';
import { sqlText } from '../shared/flags.js';
import { withCluster, withDatabase } from '../shared/open.js';
import { note } from '../shared/output.js';
import { type Settings, settingsOf } from '../shared/settings.js';
import { stopSignal } from '../shared/stop-signal.js';
import type { ReconcileFlags } from './flags.js';
import { type Findings, present, RepairLog } from './present.js';

export async function runAudit(
  command: Command,
  topic: string | undefined,
  flags: ReconcileFlags,
): Promise<void> {
  if (topic === undefined) refuseUsage('an audit needs a topic', 'name it first: rmqtx reconcile Orders …');
  const { keyFrom, tag, timeZone, since: sinceMs, until: untilMs, consumerGroup: consumerGroups } = flags;
  const repairs = flags.repair ? new RepairLog() : undefined;
  const repair = repairs && {
    confirmed: flags.yes === true && !flags.dryRun,
    onRepairs: repairs.add.bind(repairs),
  };
  // Ctrl-C lets a repair finish the messages that it has begun.
  const signal = repair?.confirmed ? stopSignal() : undefined;
  await withSource(settingsOf(command), { ...flags, signal }, (source) =>
    withCluster(command, async (cluster) => {
      const options = {
        topic,
        source,
        keyFrom,
        tag,
        timeZone,
        sinceMs,
        untilMs,
        consumerGroups,
        repair,
        signal,
      };
      const findings: Findings = (report, all) =>
        audit({ cluster, clock }, { ...options, all, onWarning: note }, report);
      await present(command, flags, findings, repairs);
    }),
  );
  if (repairs?.counts['would-resend']) note('repair: nothing was sent; --repair --yes sends these');
}

async function withSource(
  { db: location }: Settings,
  flags: ReconcileFlags & { signal?: AbortSignal },
  work: (source: KeySource) => Promise<void>,
): Promise<void> {
  const { keysFile, keyColumn, timeColumn, encoding, signal, query = '' } = flags;
  if (keysFile !== undefined) {
    const onListHeader = (name: string, line: number): void =>
      note(
        `Line ${line} of ${keysFile}, ${quote(name)}, was taken as a header. If it is a key, put a line "key" above it.`,
      );
    return work(await fileSource(keysFile, { keyColumn, timeColumn, encoding, signal, onListHeader }));
  }
  if (location === undefined)
    refuseUsage('--query needs a database', 'add --db with a SQLite file, postgres://… or mysql://…');
  const text = sqlText('--query', query);
  await withDatabase(location, { readOnly: true }, async (db) => work(await querySource(db, text)));
}
