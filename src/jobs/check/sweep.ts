import type { CheckSchedule } from '../../inspect/check-schedule.js';
import type { Decision } from '../../model/script.js';
import type { EventState } from '../../model/state.js';
import type { Context } from '../context.js';
import { resolveMoves } from '../settle/resolve.js';
import { type Settled, settle } from '../settle/settle.js';
import type { Notice, Observer } from './notices.js';

type Action = Extract<Notice, { kind: 'swept' }>['action'];

/** Finishes the events that will never get a check: killed before the half, acknowledgement lost, or discarded. */
export class Sweep {
  /** Claims that expired up to this time have had their first look. */
  private lookedUntilMs = 0;
  private resendAfterMs = 0;

  constructor(
    private readonly context: Context,
    private readonly observe: Observer,
    private readonly onUnknown: Decision | undefined,
  ) {}

  /** `listeningMs` is how long this checker has been able to get checks. Throws only the ledger's errors. */
  async run(schedule: CheckSchedule, listeningMs: number, signal: AbortSignal): Promise<void> {
    const { events, writer, db } = this.context.ledger;
    const nowMs = await db.nowMs();
    for await (const page of events.unsettled(['undecided'])) {
      const overdue = page.filter(({ deadlineMs }) => deadlineMs <= nowMs);
      if (overdue.length === 0) continue;
      const moves = overdue.map(({ id, attempt }) => ({ id, attempt, transition: 'fence' as const }));
      const { moved } = await writer.write({ moves });
      this.report(overdue, (index) => moved[index]?.kind === 'moved' && 'fenced');
    }

    const { onUnknown } = this;
    if (onUnknown !== undefined) {
      for await (const page of events.unsettled(['held'])) {
        const { moved } = await writer.write({ moves: resolveMoves(page, onUnknown) });
        this.report(page, (index) => moved[index]?.kind === 'moved' && `resolved-${onUnknown}`);
      }
    }

    // A half that still exists is better committed than sent again, so the broker gets two turns to ask.
    const turnsMs = schedule.transactionTimeoutMs + 2 * schedule.checkIntervalMs;
    const mayResend = listeningMs >= turnsMs && nowMs >= this.resendAfterMs;
    const isDue = ({ claimMs, changedMs }: EventState): boolean =>
      mayResend && Math.max(claimMs, changedMs) + turnsMs <= nowMs;
    const justExpired = ({ claimMs }: EventState): boolean =>
      claimMs > this.lookedUntilMs && claimMs <= nowMs;
    for await (const page of events.unsettled(['committed'])) {
      if (signal.aborted) return;
      const chosen = page.filter((event) => isDue(event) || justExpired(event));
      if (chosen.length === 0) continue;
      const results = await settle(
        this.context,
        chosen.map((event) => ({ event, overdue: true, lookOnly: !isDue(event) })),
        signal,
      );
      this.report(chosen, (index) => actionOf(results[index] as Settled));
      for (const [index, result] of results.entries()) {
        if (result.kind !== 'failed' || signal.aborted) continue;
        const { topic, key } = chosen[index] as EventState;
        this.observe({ kind: 'stuck', topic, key, error: result.error });
        this.resendAfterMs = nowMs + schedule.checkIntervalMs;
      }
    }
    this.lookedUntilMs = nowMs;
  }

  private report(events: readonly EventState[], actionAt: (index: number) => Action | false): void {
    for (const [index, { topic, key }] of events.entries()) {
      const action = actionAt(index);
      if (action) this.observe({ kind: 'swept', topic, key, action });
    }
  }
}

function actionOf(result: Settled): Action | false {
  if (result.kind === 'committed') return result.verified ? 'resent' : 'resent-unverified';
  return result.kind === 'seen' && 'seen';
}
