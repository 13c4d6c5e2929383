import { Reading } from '../../inspect/reading.js';
import { RmqtxError } from '../../model/errors.js';
import { type Counts, emptyCounts, type Finding, VERDICTS, type Verdict } from '../../model/verdict.js';

export type { Gap } from '../../inspect/reading.js';

/** The time that an audit really covered, in ISO 8601. */
export interface Covered {
  /** Null if it reaches back to the topic's first message. */
  readonly since: string | null;
  readonly until: string;
  /** The zone of the table's own times. */
  readonly timeZone: string;
}

/** The part of a repair that is under way. */
export interface Phase {
  readonly name: string;
  done: number;
  readonly total?: number;
}

/** Filled in as the findings are read, and final once they end. */
export class Report extends Reading {
  readonly counts: Counts = emptyCounts();
  /** What the report doesn't cover, by design. */
  readonly notes: string[] = [];
  /** Findings that the user hasn't accepted. */
  readonly open = { fault: 0, unsettled: 0 };
  /** The causes that those findings have. */
  readonly causes = new Map<Verdict, Set<Finding['cause']>>();
  /** Set by an audit only. */
  window: Covered | undefined;
  phase: Phase | undefined;

  /** The keys come from rmqtx's ledger, or in an audit from the user's own table. */
  constructor(readonly kind: 'ledger' | 'audit' = 'ledger') {
    super();
  }

  get clean(): boolean {
    return this.complete && this.open.fault + this.open.unsettled === 0;
  }

  count({ verdict, cause, accepted }: Finding): void {
    this.counts[verdict]++;
    const severity = VERDICTS[verdict];
    if (severity === 'fine' || accepted) return;
    this.open[severity]++;
    this.causes.set(verdict, (this.causes.get(verdict) ?? new Set()).add(cause));
  }
}

export function throwIfStopped(signal: AbortSignal | undefined): void {
  if (signal?.aborted) throw new RmqtxError('ABORTED', 'reconcile was stopped before its end');
}
