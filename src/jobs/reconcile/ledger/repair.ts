import type { EventState } from '../../../model/state.js';
import type { Context } from '../../context.js';
import { lookOnTopic } from '../../settle/look.js';
import { type Settled, settle } from '../../settle/settle.js';
import { Report } from '../report.js';
import { type ReconcileOptions, reconcile } from './reconcile.js';

export interface RepairOptions extends ReconcileOptions {
  readonly dryRun?: boolean;
  /** Also sends keys that consumers may already have had: those once seen, or older than the broker's records. */
  readonly confirmed?: boolean;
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

const VISIBILITY = { tries: 50, everyMs: 100 };

/** Settles the lost and discarded keys. Settle looks first, so repairing twice delivers once. */
export async function* repair(context: Context, options: RepairOptions): AsyncGenerator<Repair[]> {
  const { dryRun = false, confirmed = false } = options;
  let resent: EventState[] = [];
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
    const sent = allowed.filter((event) => resultOf.get(event)?.kind === 'committed');
    if (sent.length > 0) resent = sent;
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
  await untilVisible(context, resent);
}

/** A commit is acknowledged a moment before it can be read, and the report that follows should see it. */
async function untilVisible(context: Context, events: readonly EventState[]): Promise<void> {
  for (let tries = 0; tries < VISIBILITY.tries && events.length > 0; tries++) {
    const presence = await lookOnTopic(
      context,
      events.map((event) => ({ event, anywhere: true })),
    );
    if (![...presence.values()].some(({ kind }) => kind === 'absent')) return;
    await context.clock.sleep(VISIBILITY.everyMs);
  }
}
