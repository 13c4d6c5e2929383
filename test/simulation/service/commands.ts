import { needDirect } from '../../../src/broker/cluster.js';
import { parseKeyFrom } from '../../../src/inspect/key-from.js';
import { runStandIn } from '../../../src/jobs/check/stand-in/stand-in.js';
import { prepareTable } from '../../../src/jobs/check/stand-in/table.js';
import { consume } from '../../../src/jobs/consume/consume.js';
import { sqlHandler } from '../../../src/jobs/consume/handlers.js';
import { resumeHalves } from '../../../src/jobs/halves/resume.js';
import { audit } from '../../../src/jobs/reconcile/audit/audit.js';
import { querySource } from '../../../src/jobs/reconcile/audit/source.js';
import { Report } from '../../../src/jobs/reconcile/report.js';
import type { Finding } from '../../../src/model/verdict.js';
import { Launcher } from '../launcher.js';
import { type ServiceAuditor, VerdictAudit } from './auditor.js';
import { GROUP, TOPIC, WORK_MS } from './orders.js';

const CHECK_SQL = 'SELECT key, decision FROM service_events WHERE key = :key AND tag = :tag';
const keyFrom = parseKeyFrom('keys');

export class ServiceCommands extends Launcher<ServiceAuditor> {
  /** With no ledger to take times from, these commands allow for less. */
  protected override readonly maxSkewMs = 20_000;

  standIn(signal: AbortSignal): Promise<void> {
    return this.start('stand-in', 0.2, async ({ cluster, ledger: { db }, clock }, process) => {
      const askTable = await prepareTable(db, CHECK_SQL, clock);
      const service = {
        ...needDirect(cluster, ''),
        cluster,
        clock,
        db,
        askTable,
        keyFrom,
        topic: TOPIC,
        group: GROUP,
      };
      await runStandIn(service, {
        signal,
        minAgeMs: 0,
        rollbackAfterMs: this.maxSkewMs + 2 * WORK_MS,
        observe: (notice) => {
          if ('error' in notice) this.expect(notice.error);
          if (notice.kind === 'answer')
            this.note(process, `stand-in ${notice.reason}`, `${notice.key} ${notice.tag}`);
        },
      });
    });
  }

  consume(until: { signal: AbortSignal } | { untilIdleMs: number }): Promise<void> {
    return this.start('consume', 0.1, async (context, process) => {
      const handler = await sqlHandler(context.ledger.db, 'INSERT INTO effects VALUES (:body, sound())');
      const { applied, duplicates } = await consume(context, {
        ...until,
        topic: TOPIC,
        group: 'stock',
        handler,
        maxTries: 1000,
        observe: (notice) => {
          if ('error' in notice) this.expect(notice.error);
          this.note(process, `consume ${notice.kind}`, 'reason' in notice ? notice.reason : '');
        },
      });
      if (applied > 0) this.note(process, 'consume applied');
      if (duplicates > 0) this.note(process, 'consume duplicate');
    });
  }

  resume(): Promise<void> {
    return this.start('resume', 0.3, async ({ cluster, clock }, process) => {
      const { halves, error } = await resumeHalves(cluster, { topic: TOPIC, keyFrom }, clock);
      this.expect(error);
      for (const { key, tag, outcome } of halves) this.note(process, `resume ${outcome}`, `${key} ${tag}`);
    });
  }

  /** The findings are absent if the run didn't reach its end. */
  async audit(tag: string, repairs: boolean): Promise<Finding[] | undefined> {
    const verdicts = new VerdictAudit(this.site.auditor, tag);
    let result: Finding[] | undefined;
    await this.start('audit', 0.3, async (context, process) => {
      const query = `SELECT key, created_ms FROM service_events WHERE tag = '${tag}' AND decision = 'commit'`;
      const source = await querySource(context.ledger.db, query);
      const onRepairs = (done: readonly { key: string; action: string }[]) => {
        for (const { key, action } of done) this.note(process, `audit-repair ${action}`, `${key} ${tag}`);
      };
      const repair = repairs ? { confirmed: true, onRepairs } : undefined;
      const report = new Report();
      const findings: Finding[] = [];
      for await (const page of audit(context, { topic: TOPIC, source, tag, repair }, report))
        findings.push(...page);
      for (const { key, verdict } of findings) this.note(process, `audit ${verdict}`, `${key} ${tag}`);
      if (this.site.auditor.knowsEveryBroker(process)) verdicts.check(findings, report.clean);
      result = findings;
    });
    verdicts.close();
    return result;
  }
}
