import type { Isolate } from '../../db/batch.js';
import type { Param, Sql, Transaction, WorkFailure } from '../../db/database.js';
import {
  type AttemptRef,
  CLAIM_MS,
  STATES,
  type State,
  TRANSITIONS,
  type Transition,
  type TransitionName,
} from '../../model/state.js';
import { groupBy } from '../../util/collections.js';
import { codes } from '../schema.js';

/** Business work that commits with a decision, or not at all. */
export type Work = (tx: Transaction) => Promise<unknown>;

export interface Business {
  readonly work?: Work;
  /** In place of `work`: users' code under `Transaction.lend`, which has a savepoint of its own. */
  readonly lend?: (tx: Transaction) => Promise<WorkFailure | undefined>;
}

export interface Move extends AttemptRef, Business {
  readonly transition: TransitionName;
  /** For `claim`: the value that was read. */
  readonly claimMs?: number;
  /** For `claim`: the commit may land on another queue than the recorded one. */
  readonly forgetQueue?: boolean;
}

export type Moved =
  | { kind: 'moved' }
  /** The row no longer allows it: another process got there first. */
  | { kind: 'overtaken' }
  /** Its work threw. */
  | { kind: 'failed'; error: unknown };

const MOVED: Moved = { kind: 'moved' };
const OVERTAKEN: Moved = { kind: 'overtaken' };

/** A condition on distinct ids. A sender's are often consecutive, and a range is much cheaper than a list. */
function withIds(ids: readonly number[]): [sql: string, params: Param[]] {
  let min = Number.POSITIVE_INFINITY;
  let max = 0;
  for (const id of ids) {
    if (id < min) min = id;
    if (id > max) max = id;
  }
  return max - min + 1 === ids.length ? ['id BETWEEN ? AND ?', [min, max]] : ['id IN (?)', [ids]];
}

/** Applies each move whose condition holds under the row's lock, and at most one for an event. */
export async function applyMoves(
  tx: Transaction,
  forUpdate: string,
  moves: readonly Move[],
  isolate: Isolate,
  claimTime: () => Promise<number>,
): Promise<Moved[]> {
  const [condition, params] = withIds([...new Set(moves.map(({ id }) => id))]);
  const locked = await tx.rows<[id: number, attempt: number, state: number, claimMs: number]>(
    `SELECT id, attempt, state, claim_ms FROM rmqtx_events WHERE ${condition} ORDER BY id ${forUpdate}`,
    params,
  );
  const rows = new Map(locked.map((row) => [row[0], row]));

  const results: Moved[] = [];
  const winners: Move[] = [];
  for (const move of moves) {
    const row = rows.get(move.id);
    const { from }: Transition = TRANSITIONS[move.transition];
    const allowed =
      row?.[1] === move.attempt &&
      from.includes(STATES[row[2]] as State) &&
      (move.transition !== 'claim' || row[3] === move.claimMs);
    const { work, lend } = move;
    const failure = allowed && (work || lend) && (await (work ? isolate(tx, () => work(tx)) : lend?.(tx)));
    results.push(failure ? { kind: 'failed', ...failure } : allowed ? MOVED : OVERTAKEN);
    if (failure || !allowed) continue;
    winners.push(move);
    rows.delete(move.id);
  }

  // Read after the work, so that slow work doesn't eat into the claim.
  const nowMs = await claimTime();
  for (const [name, group] of groupBy(winners, ({ transition }) => transition)) {
    await update(
      tx,
      name,
      group.map(({ id }) => id),
      nowMs,
    );
  }
  const roaming = winners.filter(({ forgetQueue }) => forgetQueue).map(({ id }) => id);
  if (roaming.length > 0) await tx.run('UPDATE rmqtx_events SET queue_ref = NULL WHERE id IN (?)', [roaming]);
  return results;
}

async function update(tx: Sql, name: TransitionName, ids: readonly number[], nowMs: number): Promise<void> {
  const { from, to, claims }: Transition = TRANSITIONS[name];
  const [condition, params] = withIds(ids);
  const changes = {
    ...(claims && { claim_ms: nowMs + CLAIM_MS }),
    ...(name === 'work-ended' && { deadline_ms: 0 }),
    ...(name !== 'claim' && { updated_ms: nowMs }),
  };
  const assignments = Object.keys(changes).map((column) => `${column} = ?`);
  await tx.run(
    `UPDATE rmqtx_events SET state = ${codes(to)}, ${assignments.join()}
     WHERE ${condition} AND state IN (${codes(...from)})`,
    [...Object.values(changes), ...params],
  );
  if (to === 'abandoned') await recordHistory(tx, ids, name, nowMs);
}

/** Records a fact about committed events. Their attempt never changes, so the id is enough. */
export async function recordFact(
  tx: Sql,
  fact: 'acknowledged' | 'seen',
  ids: readonly number[],
): Promise<void> {
  if (ids.length === 0) return;
  const [condition, params] = withIds([...new Set(ids)]);
  const from = fact === 'seen' ? codes('committed', 'acknowledged') : codes('committed');
  await tx.run(
    `UPDATE rmqtx_events SET state = ${codes(fact)} WHERE ${condition} AND state IN (${from})`,
    params,
  );
}

export async function recordHistory(
  tx: Sql,
  ids: readonly number[],
  reason: string,
  nowMs: number,
): Promise<void> {
  if (ids.length === 0) return;
  const rows = await tx.rows<number[]>('SELECT id, attempt, started_ms FROM rmqtx_events WHERE id IN (?)', [
    ids,
  ]);
  await tx.insert({
    table: 'rmqtx_attempts',
    shared: { ended_ms: nowMs, reason },
    columns: ['event_id', 'attempt', 'started_ms'],
    values: rows.flat(),
  });
}

/** A commit with no claim, as one statement that can run in the caller's own transaction on any driver. */
export function unclaimedCommitSql({ id, attempt }: AttemptRef, afterMs: number): string {
  const { from, to } = TRANSITIONS['unknown:commit'];
  return `UPDATE rmqtx_events SET state = ${codes(to)}, updated_ms = started_ms + ${Math.ceil(afterMs)}
    WHERE id = ${id} AND attempt = ${attempt} AND state IN (${codes(...from)})`;
}
