import type { Command } from 'commander';
import { reconcile } from '../../jobs/reconcile/ledger/reconcile.js';
import { repairAndReconcile } from '../../jobs/reconcile/ledger/repair.js';
import { quote, RmqtxError } from '../../model/errors.js';
import { reportFailure } from '../shared/failure.js';
import { withContext } from '../shared/open.js';
import { stopSignal } from '../shared/stop-signal.js';
import type { ReconcileFlags } from './flags.js';
import { type Findings, present, RepairLog } from './present.js';

export async function runWithLedger(
  command: Command,
  topic: string | undefined,
  flags: ReconcileFlags,
): Promise<void> {
  const { since, full, accept, auditGroup, consumerGroup, dryRun, yes } = flags;
  const repairs = flags.repair ? new RepairLog() : undefined;
  // A repair finishes the batch in flight, since a half that it left would make its key wait for a check.
  const signal = repairs && stopSignal();
  const unmatched = new Set(accept);
  const finished = await withContext(command, (context) => {
    const findings: Findings = async function* (report, all) {
      const withinMs = since === undefined ? undefined : Date.now() - since;
      const options = { topic, withinMs, full, all, accept, auditGroup, consumerGroup, signal };
      const onRepairs = repairs?.add.bind(repairs);
      const pages = repairs
        ? repairAndReconcile(context, { ...options, dryRun, confirmed: yes, onRepairs }, report)
        : reconcile(context, options, report);
      for await (const page of pages) {
        for (const { finding } of page) if (finding.accepted) unmatched.delete(finding.key);
        yield page.map(({ finding }) => finding);
      }
    };
    return present(command, flags, findings, repairs);
  });
  for (const key of finished ? unmatched : []) {
    const hint = 'check the key and the topic';
    reportFailure(new RmqtxError('BAD_INPUT', `--accept: key ${quote(key)} has no finding`, { hint }), false);
  }
}
