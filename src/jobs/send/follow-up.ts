import { asRmqtxError, hasCode, quote, RmqtxError } from '../../model/errors.js';
import { decisionOf } from '../../model/script.js';
import { conflictError } from '../../model/send-rule.js';
import { CLAIM_MS, decisionIn, type EventState, HELD } from '../../model/state.js';
import { OUTAGE_PATIENCE_MS } from '../../util/retry.js';
import type { Context } from '../context.js';
import { end, type SettleRequest, settle } from '../settle/settle.js';
import { type Flight, RESULT_OF, type SendResult } from './flight.js';

/** Time for a claim to expire, and then for a broker to come back. */
const COMMIT_PATIENCE_MS = CLAIM_MS + OUTAGE_PATIENCE_MS;
/** Time for the sender that took a key over to decide it. */
const RIVAL_PATIENCE_MS = 5000;
const POLL_MS = 200;
const RETRY_MS = 2000;

interface Case {
  readonly flight: Flight;
  readonly sinceMs: number;
  dueMs: number;
  /** The result if time runs out now. */
  result: SendResult;
}

/**
 * The slow path: events whose decision was overtaken or unconfirmed, and commits that are still owed.
 * Each round reads their rows again, and only then tells the broker anything.
 */
export class FollowUp {
  private cases: Case[] = [];
  private running = false;

  constructor(
    private readonly context: Context,
    private readonly finish: (flight: Flight, result: SendResult) => void,
    private readonly signal: AbortSignal,
  ) {}

  /** `result` is what is known so far. */
  add(flight: Flight, result: SendResult): void {
    const nowMs = this.context.clock.elapsedMs();
    this.cases.push({ flight, result, sinceMs: nowMs, dueMs: nowMs });
    if (!this.running) void this.run();
  }

  private async run(): Promise<void> {
    const { clock } = this.context;
    this.running = true;
    await clock.turn();
    while (this.cases.length > 0) {
      const nowMs = clock.elapsedMs();
      const isDue = ({ dueMs }: Case): boolean => dueMs <= nowMs || this.signal.aborted;
      const due = this.cases.filter(isDue);
      this.cases = this.cases.filter((each) => !isDue(each));
      const open = new Set(due);
      try {
        if (due.length > 0) await this.examine(open);
      } catch (error) {
        for (const each of open) {
          each.result = { ...each.result, error: asRmqtxError(error) };
          each.dueMs = nowMs + RETRY_MS;
        }
      }
      for (const each of due) {
        const patienceMs = each.result.pending === 'commit' ? COMMIT_PATIENCE_MS : RIVAL_PATIENCE_MS;
        if (open.has(each) && nowMs - each.sinceMs < patienceMs && !this.signal.aborted)
          this.cases.push(each);
        else this.finish(each.flight, each.result);
      }
      if (this.cases.length > 0) await clock.sleep(POLL_MS, this.signal);
    }
    this.running = false;
  }

  /** Removes from `open` the cases that need no further round. */
  private async examine(open: Set<Case>): Promise<void> {
    const { ledger, clock } = this.context;
    const cases = [...open];
    const events = (await ledger.events.find(cases.map(({ flight }) => flight.event))) as EventState[];
    const nowMs = await ledger.db.nowMs();
    const owed = new Map<Case, SettleRequest>();
    const rollbacks: Promise<unknown>[] = [];
    for (const [index, each] of cases.entries()) {
      const { flight } = each;
      const event = events[index] as EventState;
      const current = event.attempt === flight.attempt;
      const dead = !current || event.state === 'abandoned' || event.state === 'rolled-back';
      if (dead && flight.handle?.alive && !flight.ended) rollbacks.push(end(flight.handle, 'rollback'));
      flight.ended ||= dead;

      each.result = resultFor(flight, event);
      if (each.result.pending === 'commit' && each.result.outcome !== 'unknown') {
        each.dueMs = clock.elapsedMs() + Math.min(RETRY_MS, event.claimMs - nowMs);
        const { handle, queue, ended } = flight;
        const inHand = handle?.alive && !ended ? { handle, broker: queue?.broker } : undefined;
        if (event.claimMs <= nowMs && !this.signal.aborted) owed.set(each, { event, inHand });
      } else if (event.state !== 'undecided' || current) open.delete(each);
    }
    await Promise.all(rollbacks);

    const results = await settle(this.context, [...owed.values()], this.signal);
    for (const [index, each] of [...owed.keys()].entries()) {
      const settled = results[index];
      each.flight.ended = true;
      each.dueMs = clock.elapsedMs() + RETRY_MS;
      if (settled?.kind === 'failed') each.result = { ...each.result, error: settled.error };
      // Waiting can't make the topic readable.
      if (settled?.kind === 'failed' && hasCode(settled.error, 'UNSUPPORTED')) open.delete(each);
      if (settled?.kind !== 'seen' && settled?.kind !== 'committed') continue;
      each.result = { outcome: each.result.outcome };
      open.delete(each);
    }
  }
}

function resultFor(flight: Flight, event: EventState): SendResult {
  // Once this attempt was abandoned, another sender was free to give the key another payload.
  if (event.contentDigest !== flight.contentDigest)
    return { outcome: 'failed', error: flight.error ?? conflictError(event) };
  const decision = decisionIn(event.state);
  const current = event.attempt === flight.attempt;
  const word = flight.local.kind === 'caller' ? decision : flight.word;
  const ours = current && word !== undefined && decisionOf(word) === decision;
  if (decision !== undefined) {
    const outcome = ours ? RESULT_OF[word].outcome : 'skipped';
    if (event.state !== 'committed') return { outcome };
    // Another sender's commit is that sender's to finish, unless this one found it left behind.
    return current || flight.attempt === 0
      ? { outcome, pending: 'commit', error: flight.error }
      : { outcome };
  }
  if (HELD.includes(event.state)) {
    return { outcome: current ? 'unknown' : 'skipped', pending: 'held', error: flight.error };
  }
  const reason = current ? 'was not decided before its deadline' : 'was taken over by another sender';
  const error = new RmqtxError('FENCED', `key ${quote(event.key)} ${reason}, so nothing was committed`, {
    hint: current ? 'send it again; for slow work, raise --decide-within' : 'send it again',
  });
  return { outcome: 'failed', error: flight.error ?? error };
}
