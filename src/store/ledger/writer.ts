import type { Database } from '../../db/database.js';
import { hasCode } from '../../model/errors.js';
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
  readonly usableUntilMs: number;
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
    try {
      return await this.together(changes);
    } catch (error) {
      if (hasCode(error, 'DATABASE_UNREACHABLE') || !changes.moves?.some(({ work }) => work)) throw error;
      return this.singly(changes, changes.moves);
    }
  }

  private async together({
    begin: starts,
    moves = [],
    acknowledged = [],
    seen = [],
  }: Changes): Promise<Written> {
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
      let claimedMs = clock.elapsedMs();
      let sendBy = deadlineIn(clock, CLAIM_USABLE_MS);
      const claimTime = (): Promise<number> => {
        claimedMs = clock.elapsedMs();
        sendBy = deadlineIn(clock, CLAIM_USABLE_MS);
        return tx.nowMs();
      };
      const moved = moves.length === 0 ? [] : await applyMoves(tx, forUpdate, moves, claimTime);
      return { begun, moved, sendBy, usableUntilMs: claimedMs + CLAIM_USABLE_MS };
    });
  }

  /** A savepoint doesn't contain INSERT OR ROLLBACK, a deferred constraint or a deadlock. */
  private async singly(changes: Changes, moves: readonly Move[]): Promise<Written> {
    const rest = await this.together({ ...changes, moves: moves.filter(({ work }) => !work) });
    const others = rest.moved[Symbol.iterator]();
    const moved: Moved[] = [];
    for (const move of moves) {
      try {
        moved.push(
          move.work
            ? ((await this.together({ moves: [move] })).moved[0] as Moved)
            : (others.next().value as Moved),
        );
      } catch (error) {
        if (hasCode(error, 'DATABASE_UNREACHABLE')) throw error;
        moved.push({ kind: 'failed', error });
      }
    }
    return { ...rest, moved };
  }
}
