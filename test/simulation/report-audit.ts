import { attemptOf, type Case, type LedgerAuditor } from './ledger-auditor.js';
import type { Entry } from './replica.js';

export interface Claimed {
  readonly topic: string;
  readonly key: string;
  readonly verdict: string;
}

/** Verdicts that only say "not yet", or "can't tell". They are wrong only once everything is at rest. */
const CAUTIOUS = ['pending', 'unverified', 'unsent', 'expired', 'foreign'];
const SIGHTED = ['phantom', 'mismatch', 'duplicate'];
const FINE = ['delivered', 'rolled-back', 'abandoned'];

/** Sends go on during a reconcile, so a verdict is right if it was true at some instant of the run. */
export class ReportAudit {
  private readonly truths = new Map<Case, Set<string>>();
  private readonly recorded: Case[];
  private readonly expiredUnread: Entry | undefined;
  private readonly startMs: number;
  private readonly watch = () => this.observe();

  constructor(private readonly auditor: LedgerAuditor) {
    this.startMs = auditor.world.nowMs;
    this.expiredUnread = this.auditor.brokers
      .flatMap(({ log, keptFrom }) => log.slice(0, keptFrom))
      .find(
        (entry) => !entry.read && !entry.properties.forged && auditor.ownerOf(entry)?.copies.includes(entry),
      );
    this.recorded = [...auditor.cases.values()].filter(({ row }) => row !== undefined);
    for (const event of auditor.cases.values()) this.truths.set(event, new Set());
    auditor.watchers.add(this.watch);
    this.observe();
  }

  close(): void {
    this.auditor.watchers.delete(this.watch);
  }

  check(
    findings: readonly Claimed[],
    { complete, clean }: { complete: boolean; clean: boolean },
    whole: boolean,
  ): void {
    const { auditor } = this;
    for (const { topic, key, verdict } of findings) {
      const event = auditor.caseOf(topic, key);
      // A report with a gap goes by what was sighted before, and a copy may go after this run has read it.
      const mayCount = event.gone.some(({ atMs }) => !complete || atMs >= this.startMs);
      const stale = (!complete && FINE.includes(verdict)) || (mayCount && SIGHTED.includes(verdict));
      const holds = CAUTIOUS.includes(verdict) || stale || this.truths.get(event)?.has(verdict);
      auditor.require(holds, 'an honest report', event, `was called ${verdict}`);
    }
    const unread = whole && complete && this.expiredUnread;
    auditor.require(
      !unread,
      'an honest report',
      undefined,
      'a copy expired unread, and the report was complete',
    );
    for (const event of whole && clean ? this.recorded : []) {
      const fine = FINE.some((verdict) => this.truths.get(event)?.has(verdict));
      auditor.require(fine, 'an honest report', event, 'is not fine, and the report was clean');
    }
  }

  private hasExpired(copy: Entry): boolean {
    return this.auditor.brokers.some(
      ({ log, keptFrom }) => log[copy.commitLogOffset] === copy && copy.commitLogOffset < keptFrom,
    );
  }

  private observe(): void {
    const pending = this.auditor.brokers.flatMap((broker) => broker.pending());
    for (const [event, truths] of this.truths) {
      const { row, copies, body } = event;
      const real = event.trueCopies();
      const isBad = (copy: Entry) => !real.includes(copy) || !copy.body.equals(body);
      if (copies.length > real.length) truths.add('phantom');
      if (row?.decision === 'rollback' && event.strangers.size > 0) truths.add('phantom');
      if (real.some(isBad)) truths.add('mismatch');
      if (real.length > 1) truths.add('duplicate');

      // The run need not have read what arrived after it began.
      const due = copies.filter((copy) => copy.visibleAtMs < this.startMs && !this.hasExpired(copy));
      if (due.length <= 1 && !due.some(isBad)) {
        if (real.length > 0) truths.add('delivered');
        if (row?.decision === 'rollback') truths.add('rolled-back');
        if (row?.state === 'abandoned' && event.hadCaller) truths.add('abandoned');
      }
      if (row?.decision !== 'commit' || real.length > 0) continue;
      if (pending.some((half) => this.auditor.ownerOf(half) === event && attemptOf(half) === row.attempt))
        continue;
      truths.add('lost').add('discarded');
    }
  }
}
