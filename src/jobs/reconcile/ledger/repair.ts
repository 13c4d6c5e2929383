import type { EventState } from '../../../model/state.js';
import { eventsWithIds } from '../../../store/sightings/join.js';
import { chunks } from '../../../util/collections.js';
import { pollUntil } from '../../../util/retry.js';
import type { Context } from '../../context.js';
import { Look } from '../../settle/look.js';
import { type Settled, settle } from '../../settle/settle.js';
import { Report, throwIfStopped } from '../report.js';
import type { Judged } from './judge.js';
import { type ReconcileOptions, reconcile } from './reconcile.js';

export interface RepairOptions extends ReconcileOptions {
  readonly dryRun?: boolean;
  /** Also sends keys that consumers may already have had: once seen, on a retired queue, or older than the broker's records. */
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

const PAGE = 4096;

/** Repairs, and then reports what is left. */
export async function* repairAndReconcile(
  context: Context,
  options: RepairOptions,
  report: Report,
): AsyncGenerator<Judged[]> {
  for await (const repairs of repair(context, options, report)) options.onRepairs?.(repairs);
  report.phase = undefined;
  yield* reconcile(context, { ...options, full: false }, report);
}

/** Settles the lost and discarded keys. Settle looks first, so repairing twice delivers once. */
export async function* repair(
  context: Context,
  options: RepairOptions,
  progress: Pick<Report, 'phase'> = { phase: undefined },
): AsyncGenerator<Repair[]> {
  const { dryRun = false, confirmed = false, signal } = options;
  const before = new Report();
  progress.phase = {
    name: 'Looking for lost keys, records read',
    get done() {
      return before.recordsRead;
    },
  };
  // Ids alone, so that the total is known before the first is sent and memory still stays small.
  const ids: number[] = [];
  const scope = { ...options, all: false, consumerGroup: undefined };
  for await (const page of reconcile(context, scope, before)) {
    const found = page.filter(({ repairable, finding }) => repairable && !finding.accepted);
    const unconfirmed: Repair[] = [];
    for (const { finding, event } of found) {
      const mayBeConsumed = event?.state === 'seen' || finding.verdict === 'expired';
      if (confirmed || !mayBeConsumed) ids.push((event as EventState).id);
      else unconfirmed.push({ topic: finding.topic, key: finding.key, action: 'needs-yes' });
    }
    yield unconfirmed;
  }

  const phase = {
    name: dryRun ? 'Checking lost keys' : 'Sending lost keys again',
    done: 0,
    total: ids.length,
  };
  progress.phase = phase;
  let resent: EventState[] = [];
  for (const page of chunks(ids, PAGE)) {
    throwIfStopped(signal);
    const events = await eventsWithIds(context.ledger, page);
    // Unconfirmed, a key that has been seen since was delivered by another process.
    const requests = events.map((event) => ({
      event,
      overdue: true,
      lookOnly: dryRun || (event.state === 'seen' && !confirmed),
      lastChance: confirmed,
      onSettled: () => phase.done++,
    }));
    const results = await settle(context, requests, signal);
    const sent = events.filter((_, index) => results[index]?.kind === 'committed');
    if (sent.length > 0) resent = sent;
    yield events.map(({ topic, key }, index) => {
      const result = results[index] as Settled;
      const problem = result.kind === 'failed' ? result.error.message : undefined;
      return {
        topic,
        key,
        action: result.kind === 'absent' && !dryRun ? 'needs-yes' : ACTION_OF[result.kind],
        problem,
      };
    });
  }
  if (context.cluster.transport === 'grpc') await untilVisible(context, resent, signal);
}

/** A proxy acknowledges a commit before the broker has it, and the report that follows should see it. */
async function untilVisible(context: Context, events: EventState[], signal?: AbortSignal): Promise<void> {
  const look = new Look(context, signal);
  await look.search(events.map((event) => ({ event, queue: undefined })));
  await pollUntil({ clock: context.clock, intervalMs: 100, timeoutMs: 5000, signal }, async () => {
    await look.again(events);
    return events.every((event) => look.presenceOf(event).kind !== 'absent');
  });
}
