import type { EndResult, HalfResult, Handle } from '../../broker/producer.js';
import { asRmqtxError, hasCode, type RmqtxError } from '../../model/errors.js';
import { markerFor } from '../../model/marker.js';
import type { Word } from '../../model/script.js';
import { conflictError } from '../../model/send-rule.js';
import { HELD, type TransitionName } from '../../model/state.js';
import type { Begun } from '../../store/ledger/begin.js';
import type { Business, Move, Moved } from '../../store/ledger/transitions.js';
import type { Deadline } from '../../util/clock.js';
import { isOutage, OUTAGE_PATIENCE_MS } from '../../util/retry.js';
import type { Context } from '../context.js';
import { type Flight, RESULT_OF, stoppedEarly } from './flight.js';
import { FollowUp } from './follow-up.js';
import type { Sender } from './sender.js';

export type Step = 'after-intent' | 'after-half' | 'after-decision' | 'after-end';

const MAX_BUSY_REPLIES = 8;
const FIRST_BACKOFF_MS = 20;

function moveOf({ id, attempt }: Flight, transition: TransitionName, business?: Business): Move {
  return { id, attempt, transition, work: business?.work, lend: business?.lend, claimMs: 0 };
}

/** One event's way: intent, half, local transaction, decision, end. */
export class Steps {
  private readonly followUp: FollowUp;

  constructor(
    private readonly context: Context,
    private readonly sender: Sender,
    private readonly signal: AbortSignal,
    private readonly onStep: ((step: Step) => void) | undefined,
  ) {
    this.followUp = new FollowUp(context, (flight, result) => sender.finish(flight, result), signal);
  }

  begun(flight: Flight, begun: Begun): void {
    if (begun.kind !== 'started') {
      flight.id = begun.existing.id;
      flight.attempt = 0;
      const pending = HELD.includes(begun.existing.state) ? 'held' : undefined;
      if (begun.kind === 'skip') this.sender.finish(flight, { outcome: 'skipped', pending });
      else if (begun.kind === 'settle') this.followUp.add(flight, { outcome: 'skipped', pending: 'commit' });
      else this.sender.finish(flight, { outcome: 'failed', error: conflictError(flight.event) });
      return;
    }
    flight.id = begun.id;
    flight.attempt = begun.attempt;
    flight.attempts++;
    flight.busyReplies = 0;
    this.onStep?.('after-intent');
    this.sender.depart(flight);
    this.sendHalf(flight);
  }

  private sendHalf(flight: Flight): void {
    const { cluster, ledger } = this.context;
    const { event, queue, attempt } = flight;
    const { group } = this.sender.routeOf(flight);
    cluster.producer.sendHalf({ event, messageId: markerFor(ledger.id, attempt), group, queue }, (result) =>
      this.halfAnswered(flight, result),
    );
  }

  private halfAnswered(flight: Flight, result: HalfResult): void {
    const { sender } = this;
    if (result.kind === 'stored') {
      flight.handle = result.handle;
      sender.window.grow();
      sender.routeOf(flight).stored(flight.queue);
      this.onStep?.('after-half');
      this.runLocal(flight);
      return;
    }
    if (result.kind === 'busy' && flight.busyReplies < MAX_BUSY_REPLIES && !this.signal.aborted) {
      // It wasn't stored, so the same attempt can go again.
      sender.window.shrink();
      const backoffMs = FIRST_BACKOFF_MS * 2 ** flight.busyReplies++;
      void this.context.clock.sleep(backoffMs, this.signal).then(() => this.sendHalf(flight));
      return;
    }
    const { error } = result;
    if (result.kind === 'unsafe') flight.handle = result.handle;
    if (hasCode(error, 'PERMISSION_DENIED', 'TOPIC_MISMATCH'))
      sender.failWaiting(sender.routeOf(flight), error);
    // A connection is ABORTED when its broker has a new master.
    const mayPass = result.kind !== 'refused' || isOutage(error) || hasCode(error, 'BROKER_ERROR', 'ABORTED');
    flight.retryable = mayPass && this.waitsOut(flight, error);
    flight.error = error;
    sender.arrive(flight, moveOf(flight, 'abandon'));
  }

  /** Treats a failed half as an outage of its broker. Returns whether the event has time for a new attempt. */
  private waitsOut(flight: Flight, error: RmqtxError): boolean {
    const { sender } = this;
    const route = sender.routeOf(flight);
    const nowMs = this.context.clock.elapsedMs();
    // With no other master to go to, a few halves are enough to find out when this one works again.
    if (!route.avoid(flight.queue)) sender.window.shrink();
    flight.failingSinceMs ??= nowMs;
    if (nowMs - flight.failingSinceMs < OUTAGE_PATIENCE_MS) return true;
    if (route.failingSinceMs !== undefined && route.failingSinceMs <= flight.failingSinceMs)
      sender.failWaiting(route, error);
    return false;
  }

  private runLocal(flight: Flight): void {
    const { sender } = this;
    const { local } = flight;
    const abandon = (error: unknown): void => {
      flight.error = asRmqtxError(error);
      sender.arrive(flight, moveOf(flight, 'abandon'));
    };
    if (local.kind === 'ledger') this.decide(flight, local.word, local);
    else if (local.kind === 'ask') local.ask().then((word) => this.decide(flight, word), abandon);
    else if (local.kind === 'external') sender.arrive(flight, moveOf(flight, 'work'));
    else {
      // The claim succeeds only on a commit that nobody has claimed, so none can have been sent.
      local
        .run({ id: flight.id, attempt: flight.attempt })
        .then(() => sender.arrive(flight, moveOf(flight, 'claim')), abandon);
    }
  }

  private decide(flight: Flight, word: Word, business?: Business): void {
    flight.word = word;
    this.sender.arrive(flight, moveOf(flight, word, business));
  }

  moved(flight: Flight, { transition }: Move, moved: Moved, sendBy: Deadline): void {
    const { sender } = this;
    if (moved.kind === 'failed' || (moved.kind === 'overtaken' && transition === 'claim')) {
      // Abandoning is conditional, so it also reveals a decision that was written after all.
      if (moved.kind === 'failed') flight.error = asRmqtxError(moved.error);
      sender.enqueue(flight, moveOf(flight, 'abandon'));
    } else if (moved.kind === 'overtaken' || transition === 'work-ended')
      this.unconfirmed(flight, flight.error);
    else if (transition === 'abandon') this.abandoned(flight);
    else if (transition === 'work') this.runExternal(flight);
    else this.report(flight, transition === 'claim' ? 'commit' : (transition as Word), sendBy);
  }

  /** The row may say anything now, so it is read again before the broker is told. */
  unconfirmed(flight: Flight, error: RmqtxError | undefined): void {
    flight.error = error;
    this.followUp.add(flight, { outcome: 'failed', error });
  }

  private runExternal(flight: Flight): void {
    if (flight.local.kind !== 'external') return;
    this.sender.depart(flight);
    flight.local.run().then(
      (word) => (word === 'unknown' ? this.leaveHeld(flight, undefined) : this.decide(flight, word)),
      (error: unknown) => this.leaveHeld(flight, asRmqtxError(error)),
    );
  }

  private leaveHeld(flight: Flight, error: RmqtxError | undefined): void {
    flight.error = error;
    this.sender.arrive(flight, moveOf(flight, 'work-ended'));
  }

  private abandoned(flight: Flight): void {
    const { sender } = this;
    const { handle, retryable } = flight;
    if (retryable && !this.signal.aborted) {
      handle?.end('rollback', () => {});
      flight.handle = undefined;
      flight.retryable = false;
      flight.error = undefined;
      sender.retry(flight);
      return;
    }
    const error = retryable ? stoppedEarly() : flight.error;
    // With no error, the caller's own transaction ended without a decision.
    const finish = (): void =>
      sender.finish(flight, error === undefined ? RESULT_OF.rollback : { outcome: 'failed', error });
    if (handle === undefined) finish();
    else handle.end('rollback', finish);
  }

  private report(flight: Flight, word: Word, sendBy: Deadline): void {
    const { sender } = this;
    const result = RESULT_OF[word];
    this.onStep?.('after-decision');
    if (word !== 'commit' && word !== 'rollback') {
      sender.finish(flight, result);
      return;
    }
    const answered = (ended: EndResult): void => {
      this.onStep?.('after-end');
      if (word === 'commit' && ended.kind === 'failed') {
        // One that may have arrived is never sent again. Either way, wait out the claim and settle.
        flight.ended = !ended.unsent;
        flight.error = ended.error;
        this.followUp.add(flight, { ...result, pending: 'commit', error: ended.error });
        return;
      }
      if (word === 'commit') sender.acknowledge(flight);
      sender.finish(flight, result);
    };
    // A rollback needs no deadline, but with the commits' own it shares their socket write.
    (flight.handle as Handle).end(word, answered, sendBy);
  }
}
