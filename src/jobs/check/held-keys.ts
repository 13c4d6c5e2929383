import { messageOf } from '../../model/errors.js';
import type { BusinessEvent } from '../../model/event.js';
import type { Decision } from '../../model/script.js';
import type { EventState, State } from '../../model/state.js';
import { forEachConcurrently } from '../../util/collections.js';
import type { Context } from '../context.js';
import { resolveMoves } from '../settle/resolve.js';
import type { Observer } from './notices.js';

export interface HeldKeyOptions {
  /** Looks up what became of the event's work. Throws if it can't tell. */
  readonly ask: (event: BusinessEvent) => Promise<Decision>;
  readonly concurrency: number;
  /** The longest that a sender's work can run. Without it, work that was never seen to end is never rolled back. */
  readonly rollbackAfterMs?: number;
}

interface Backoff {
  readonly dueMs: number;
  readonly pauseMs: number;
}

const FIRST_PAUSE_MS = 5000;
const LONGEST_PAUSE_MS = 300_000;

/** Decides held keys by asking the user's own code. The daemon then settles them like any other decision. */
export class HeldKeys {
  /** Whether the last round left only keys that were asked about in vain. */
  exhausted = false;
  private backoffs = new Map<number, Backoff>();

  constructor(
    private readonly context: Context,
    private readonly states: readonly State[],
    private readonly options: HeldKeyOptions,
    private readonly observe: Observer,
  ) {}

  async round(signal: AbortSignal): Promise<void> {
    const { events, db } = this.context.ledger;
    const stillHeld = new Set<number>();
    let exhausted = true;
    for await (const page of events.unsettled(this.states)) {
      const nowMs = await db.nowMs();
      const due: EventState[] = [];
      for (const event of page) {
        stillHeld.add(event.id);
        // Until its deadline, work in progress is its sender's to decide.
        const firstMs = event.state === 'working' ? event.deadlineMs : 0;
        const backoff = this.backoffs.get(event.id);
        if ((backoff?.dueMs ?? firstMs) <= nowMs) due.push(event);
        const rollbackMs = this.rollbackFromMs(event);
        const waitsForRollback =
          Number.isFinite(rollbackMs) && rollbackMs > 0 && (backoff?.dueMs ?? 0) <= rollbackMs;
        if (backoff === undefined || waitsForRollback) exhausted = false;
      }
      this.exhausted &&= exhausted;
      await forEachConcurrently(due, this.options.concurrency, async (event) => {
        if (!signal.aborted) await this.decide(event);
      });
    }
    for (const id of this.backoffs.keys()) if (!stillHeld.has(id)) this.backoffs.delete(id);
    this.exhausted = exhausted;
  }

  /** "Not done" proves nothing while the work may yet finish, and a killed sender leaves its command running. */
  private rollbackFromMs({ state, deadlineMs, changedMs }: EventState): number {
    const ended = state === 'held' || deadlineMs === 0;
    return ended ? 0 : changedMs + (this.options.rollbackAfterMs ?? Number.POSITIVE_INFINITY);
  }

  private async decide(event: EventState): Promise<void> {
    const { events, writer, db } = this.context.ledger;
    const { id, topic, key } = event;
    const payload = (await events.payloads([id])).get(id);
    if (payload === undefined) return;
    // Taken before asking: the answer may describe any instant from here on.
    const askedMs = await db.nowMs();
    const leave = async (reason: string): Promise<void> => {
      const earlierMs = this.backoffs.get(id)?.pauseMs;
      const pauseMs = earlierMs === undefined ? FIRST_PAUSE_MS : Math.min(LONGEST_PAUSE_MS, 2 * earlierMs);
      const rollbackMs = this.rollbackFromMs(event);
      const nextMs = (await db.nowMs()) + pauseMs;
      this.backoffs.set(id, { pauseMs, dueMs: askedMs < rollbackMs ? Math.min(nextMs, rollbackMs) : nextMs });
      this.observe({ kind: 'asked', topic, key, outcome: 'unknown', reason });
    };
    let decision: Decision;
    try {
      decision = await this.options.ask({ topic, key, ...payload });
    } catch (error) {
      return leave(messageOf(error));
    }
    if (decision === 'rollback' && askedMs < this.rollbackFromMs(event)) {
      return leave("the command says rollback, but the sender's work may still be running");
    }
    const { moved } = await writer.write({ moves: resolveMoves([event], decision) });
    if (moved[0]?.kind === 'moved') this.observe({ kind: 'asked', topic, key, outcome: decision });
  }
}
