import { parseUserSql } from '../../src/db/user-sql.js';
import { businessWork } from '../../src/jobs/business-sql.js';
import { runDaemon } from '../../src/jobs/check/daemon.js';
import type { Context } from '../../src/jobs/context.js';
import { type ReconcileOptions, reconcile } from '../../src/jobs/reconcile/ledger/reconcile.js';
import { type RepairOptions, repair } from '../../src/jobs/reconcile/ledger/repair.js';
import { Report } from '../../src/jobs/reconcile/report.js';
import type { Local } from '../../src/jobs/send/flight.js';
import { sendAll } from '../../src/jobs/send/send-all.js';
import { resolve } from '../../src/jobs/settle/resolve.js';
import { RmqtxError } from '../../src/model/errors.js';
import type { Decision, Word } from '../../src/model/script.js';
import type { SourceEvent } from '../../src/model/source.js';
import { applyMoves } from '../../src/store/ledger/transitions.js';
import { Launcher } from './launcher.js';
import type { Case, LedgerAuditor } from './ledger-auditor.js';
import type { Process } from './process.js';
import { type Claimed, ReportAudit } from './report-audit.js';

/** A savepoint contains the failure of the first, and not of the second. */
const BUSINESS_SQL = ['INSERT', 'INSERT OR ROLLBACK'].map((insert) =>
  parseUserSql(`${insert} INTO orders VALUES (:topic, :key, sound())`, 'sqlite'),
);
const DECIDING: Word[] = [
  'commit',
  'commit',
  'commit',
  'commit',
  'rollback',
  'unknown:commit',
  'unknown:commit',
  'unknown:rollback',
];
const ANY_WORD: Word[] = [...DECIDING, 'unknown'];

export class Commands extends Launcher<LedgerAuditor> {
  /** Without a `word`, each event gets a local transaction at random. */
  send(events: readonly Case[], { signal, word }: { signal?: AbortSignal; word?: Word } = {}): Promise<void> {
    const { world } = this;
    const { auditor } = this.site;
    const rows = events.map(({ topic, key, body }) => ({ event: { topic, key, body } }));
    return this.start('send', 1, (context, process) =>
      sendAll(
        context,
        { batches: () => [rows] },
        {
          signal,
          decideWithinMs: world.faulty ? world.random.pick([300, 3000, 15_000]) : 15_000,
          maxInFlight: world.random.pick([1, 3, 64]),
          localFor: (row) => (word ? { kind: 'ledger', word } : this.local(context, process, row)),
          onResult: ({ outcome, pending, error }, { event: { topic, key }, attempt }) => {
            if (!process.alive) return;
            world.count(`send ${outcome}`);
            world.log(process.name, () => `${key} ${outcome} ${pending ?? ''} ${error?.message ?? ''}`);
            this.expect(error);
            auditor.reported(auditor.caseOf(topic, key), attempt, outcome, pending, error?.code);
          },
        },
      ),
    );
  }

  daemon(signal: AbortSignal, onUnknown?: Decision): Promise<void> {
    return this.start('daemon', 0.3, (context, process) =>
      runDaemon(context, {
        signal,
        onUnknown,
        observe: (notice) => {
          if ('error' in notice) this.expect(notice.error);
          if (notice.kind !== 'answer' && notice.kind !== 'swept') return;
          const what = notice.kind === 'answer' ? `check ${notice.reason}` : `sweep ${notice.action}`;
          this.note(process, what, notice.key);
        },
      }),
    );
  }

  resolve({ topic, key }: Case, decision: Decision): Promise<void> {
    const { auditor } = this.site;
    const event = auditor.caseOf(topic, key);
    return this.start('resolve', 1, async (context) => {
      const [result] = await resolve(context, topic, [key], decision);
      const honest =
        (result.decision === undefined || result.decision === event.row?.decision) &&
        (!result.settled || result.decision === 'rollback' || event.everPublished > 0);
      auditor.require(honest, 'an honest report', event, `was resolved as ${JSON.stringify(result)}`);
    });
  }

  /** The report is absent if the run didn't reach its end. */
  async reconcile(options: ReconcileOptions): Promise<{ report: Report; findings: Claimed[] } | undefined> {
    const { world } = this;
    const audit = new ReportAudit(this.site.auditor);
    const report = new Report();
    const findings: Claimed[] = [];
    let finished = false;
    await this.start('reconcile', 0.5, async (context, process) => {
      for await (const page of reconcile(context, options, report))
        findings.push(...page.map(({ finding }) => finding));
      for (const { verdict } of findings) world.count(`verdict ${verdict}`);
      world.log(process.name, () =>
        JSON.stringify([options, findings.map(({ key, verdict }) => `${key} ${verdict}`), report.gaps]),
      );
      audit.check(findings, report, options.withinMs === undefined);
      finished = true;
    });
    audit.close();
    return finished ? { report, findings } : undefined;
  }

  repair(options: RepairOptions): Promise<void> {
    return this.start('repair', 0.5, async (context, process) => {
      for await (const page of repair(context, options)) {
        for (const { key, action, problem } of page) {
          this.note(process, `repair ${action}`, `${key} ${problem ?? ''}`);
        }
      }
    });
  }

  private local({ ledger }: Context, process: Process, row: SourceEvent): Local {
    const { world } = this;
    const { random } = world;
    const { auditor } = this.site;
    const event = auditor.caseOf(row.event.topic, row.event.key);
    const word = random.pick(event.hasSql || !world.faulty ? DECIDING : ANY_WORD);
    const think = async () => {
      const ms = world.faulty ? random.between(0, random.pick([5, 500, 9000])) : 1;
      await new Promise<void>((done) => process.after(ms, done));
      if (world.strikes('work-error')) throw new RmqtxError('FAILED', 'the local work threw');
      return word;
    };
    const commits = word.endsWith('commit');
    const work = event.hasSql && commits ? businessWork(random.pick(BUSINESS_SQL), row) : undefined;
    const kind = random.pick(
      event.hasSql ? ['ledger', 'ledger', 'caller'] : (['ledger', 'ask', 'external'] as const),
    );
    world.count(`local ${kind}`);
    if (kind === 'ledger') return { kind, word, work };
    if (kind === 'ask') return { kind, ask: think };
    if (kind === 'external') {
      const run = () => {
        if (process.alive) auditor.externalWorkRan(event);
        return think();
      };
      return { kind, run };
    }
    event.hadCaller = true;
    return {
      kind: 'caller',
      run: async (attempt) => {
        await think();
        // The caller's own transaction may also end with no decision.
        if (word === 'unknown:rollback' && world.faulty) return;
        const move = {
          ...attempt,
          transition: commits ? 'unknown:commit' : 'unknown:rollback',
          work,
        } as const;
        const [moved] = await ledger.db.transaction((tx) =>
          applyMoves(
            tx,
            '',
            [move],
            (_, each) => tx.isolated(each),
            () => tx.nowMs(),
          ),
        );
        if (moved.kind === 'failed') throw moved.error;
        await think();
      },
    };
  }
}
