import type { Context } from '../../context.js';
import { type Settled, settle } from '../../settle/settle.js';
import { Report } from '../report.js';
import type { Judged } from './judge.js';
import { type ReconcileOptions, reconcile } from './reconcile.js';

export interface RepairOptions extends ReconcileOptions {
  readonly dryRun?: boolean;
  /** Also sends keys that consumers may already have had: those once seen, or older than the broker's records. */
  readonly confirmed?: boolean;
  onRepairs?(repairs: readonly Repair[]): void;
}

export type RepairAction =
  'resent' | 'would-resend' | 'needs-yes' | 'already-delivered' | 'in-progress' | 'failed';

export interface Repair {
  readonly topic: string;
  readonly key: string;
  readonly action: RepairAction;
  readonly problem?: string;
}

const ACTION_OF: Readonly<Record<Settled['kind'], RepairAction>> = {
  committed: 'resent',
  seen: 'already-delivered',
  claimed: 'in-progress',
  absent: 'would-resend',
  failed: 'failed',
};

/** Repairs, and then reports what is left. */
export async function* repairAndReconcile(
  context: Context,
  options: RepairOptions,
  report: Report,
): AsyncGenerator<Judged[]> {
  for await (const repairs of repair(context, options)) options.onRepairs?.(repairs);
  yield* reconcile(context, { ...options, full: false }, report);
}

/** Settles the lost and discarded keys. Settle looks first, so repairing twice delivers once. */
export async function* repair(context: Context, options: RepairOptions): AsyncGenerator<Repair[]> {
  const { dryRun = false, confirmed = false } = options;
  for await (const page of reconcile(context, { ...options, all: false }, new Report())) {
    const events = page.flatMap(
      ({ event, repairable, finding }) => (repairable && !finding.accepted && event) || [],
    );
    const allowed = events.filter(({ state }) => state !== 'seen' || confirmed);
    const results = await settle(
      context,
      allowed.map((event) => ({ event, overdue: true, lookOnly: dryRun, lastChance: confirmed && !dryRun })),
    );
    const resultOf = new Map(allowed.map((event, index) => [event, results[index]]));
    yield events.map((event) => {
      const result = resultOf.get(event);
      const problem = result?.kind === 'failed' ? result.error.message : undefined;
      return {
        topic: event.topic,
        key: event.key,
        action: result ? ACTION_OF[result.kind] : 'needs-yes',
        problem,
      };
    });
  }
}
