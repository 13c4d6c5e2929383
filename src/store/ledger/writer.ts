import { type Isolate, writeBatch } from '../../db/batch.js';
import type { Database } from '../../db/database.js';
import { CLAIM_USABLE_MS } from '../../model/state.js';
import { type Clock, type Deadline, deadlineIn } from '../../util/clock.js';
import { AttemptIds } from './attempt-ids.js';
import { type Begun, begin, type Intent } from './begin.js';
import type { Events } from './events.js';
import { applyMoves, type Move, type Moved, recordFact } from './transitions.js';

export interface Changes {
  readonly begin?: { readonly intents: readonly Intent[]; readonly decideWithinMs: number };
  readonly moves?: readonly Move[];
  /** Event ids. */
  readonly acknowledged?: readonly number[];
  readonly seen?: readonly number[];
}

export interface Written {
  readonly begun: readonly Begun[];
  readonly moved: readonly Moved[];
  /** For `Handle.end`: a commit under the claims that this write took must leave by then. */
  readonly sendBy: Deadline;
}

/** Every change to an event, a batch to a durable commit. */
export class Writer {
  private readonly ids: AttemptIds;

  constructor(
    private readonly db: Database,
    private readonly events: Events,
    private readonly clock: Clock,
  ) {
    this.ids = new AttemptIds(db);
  }

  /** If it throws, any part may have been written all the same. Repeating it is safe. */
  async write(changes: Changes): Promise<Written> {
    const { moves = [] } = changes;
    const working = moves.filter(({ work, lend }) => work || lend);
    if (working.length === 0) return this.together(changes);

    // If the batch has to be split, the changes that have no work go with its last part.
    const plain = moves.filter(({ work, lend }) => !work && !lend);
    const results = new Map<Move, Moved>();
    const write = async (
      part: readonly Move[],
      isolate: Isolate | undefined,
      isLast: boolean,
    ): Promise<Written> => {
      const own = isLast ? [...part, ...plain] : part;
      const written = await this.together({ ...(isLast && changes), moves: own }, isolate);
      for (const [index, move] of own.entries()) results.set(move, written.moved[index] as Moved);
      return written;
    };
    const failedAlone = async (move: Move, error: unknown, isLast: boolean): Promise<Written | undefined> => {
      results.set(move, { kind: 'failed', error });
      return isLast ? write([], undefined, true) : undefined;
    };
    const parts: Written[] = [];
    for await (const part of writeBatch({ items: working, write, failedAlone })) if (part) parts.push(part);
    const moved = moves.map((move) => results.get(move) as Moved);
    return { ...(parts[0] as Written), begun: (parts.at(-1) as Written).begun, moved };
  }

  private async together(
    { begin: starts, moves = [], acknowledged = [], seen = [] }: Changes,
    isolate: Isolate = (tx, work) => tx.isolated(work),
  ): Promise<Written> {
    const { db, events, clock } = this;
    const { forUpdate } = db.dialect;
    const firstAttempt = await this.ids.take(starts?.intents.length ?? 0);
    return db.transaction(async (tx) => {
      await recordFact(tx, 'acknowledged', acknowledged);
      await recordFact(tx, 'seen', seen);
      let begun: Begun[] = [];
      if (starts !== undefined && starts.intents.length > 0) {
        const nowMs = await tx.nowMs();
        const deadlineMs = nowMs + starts.decideWithinMs;
        begun = await begin({ tx, events, forUpdate, nowMs, deadlineMs, firstAttempt }, starts.intents);
      }
      let sendBy = deadlineIn(clock, CLAIM_USABLE_MS);
      const claimTime = (): Promise<number> => {
        sendBy = deadlineIn(clock, CLAIM_USABLE_MS);
        return tx.nowMs();
      };
      const moved = moves.length === 0 ? [] : await applyMoves(tx, forUpdate, moves, isolate, claimTime);
      return { begun, moved, sendBy };
    });
  }
}
