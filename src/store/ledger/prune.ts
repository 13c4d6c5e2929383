import type { Database } from '../../db/database.js';
import { COMMITTED, STATES, type State } from '../../model/state.js';
import type { Clock } from '../../util/clock.js';
import { codes } from '../schema.js';
import type { Ledger } from './ledger.js';
import { recordFact } from './transitions.js';

export interface PruneOptions {
  readonly olderThanMs: number;
  readonly dryRun?: boolean;
  /** Gets the running totals after each batch. */
  readonly onProgress?: (sofar: Pruned) => void;
  readonly signal?: AbortSignal;
}

export interface Pruned {
  pruned: number;
  /** The size of the pruned bodies. */
  bytes: number;
  /** Old enough and committed, but never read back from the topic, so a repair may still need them. */
  unverified: number;
  /** Old enough, but undecided, held or waiting to be sent again. */
  undecided: number;
}

type Row = [id: number, bytes: number, state: number, changedMs: number, sighted: number];

const BATCH = { events: 2000, bytes: 16 * 1024 * 1024 };
const LEAST_PAUSE_MS = 5;
const FINISHED: readonly State[] = ['seen', 'rolled-back'];

// Walking the payloads passes over what earlier runs have pruned. A copy with other content is no sighting.
const PAGE = `SELECT p.event_id, LENGTH(p.body), e.state, e.updated_ms,
    CASE WHEN EXISTS (SELECT 1 FROM rmqtx_sightings s WHERE s.attempt = e.attempt AND s.topic_id = e.topic_id
      AND s.business_key = e.business_key AND s.content_digest = e.content_digest) THEN 1 ELSE 0 END
  FROM rmqtx_payloads p JOIN rmqtx_events e ON e.id = p.event_id
  WHERE p.event_id > ? ORDER BY p.event_id LIMIT ${BATCH.events}`;

/** Drops the payload and history of old events that are seen or rolled back. Their rows stay, to answer checks and reruns. */
export async function prune({ db }: Ledger, clock: Clock, options: PruneOptions): Promise<Pruned> {
  const { olderThanMs, dryRun, onProgress, signal } = options;
  const beforeMs = (await db.nowMs()) - olderThanMs;
  const total: Pruned = { pruned: 0, bytes: 0, unverified: 0, undecided: 0 };
  for (let after = 0; !signal?.aborted; ) {
    const rows = await db.rows<Row>(PAGE, [after]);
    if (rows.length === 0) break;
    const chosen = new Map<number, number>();
    const sighted: number[] = [];
    let batchBytes = 0;
    for (const [id, bytes, code, changedMs, isSighted] of rows) {
      if (batchBytes >= BATCH.bytes) break;
      after = id;
      if (changedMs > beforeMs) continue;
      const state = STATES[code] as State;
      if (!FINISHED.includes(state)) {
        if (!COMMITTED.includes(state) || !isSighted) {
          total[COMMITTED.includes(state) ? 'unverified' : 'undecided']++;
          continue;
        }
        sighted.push(id);
      }
      chosen.set(id, bytes);
      batchBytes += bytes;
    }
    const startMs = clock.elapsedMs();
    const ids = [...chosen.keys()];
    const writes = !dryRun && ids.length > 0;
    for (const id of writes ? await dropPayloads(db, ids, sighted) : ids) {
      total.pruned++;
      total.bytes += chosen.get(id) as number;
    }
    onProgress?.(total);
    // Senders get the write lock for as long as this batch had it.
    await (writes
      ? clock.sleep(Math.max(LEAST_PAUSE_MS, clock.elapsedMs() - startMs), signal)
      : clock.turn());
  }
  return total;
}

function dropPayloads(db: Database, ids: readonly number[], sighted: readonly number[]): Promise<number[]> {
  return db.transaction(async (tx) => {
    // Read again under the lock: a repair may have claimed one since.
    const rows = await tx.rows<[id: number, state: number, claimMs: number]>(
      `SELECT id, state, claim_ms FROM rmqtx_events WHERE id IN (?) ORDER BY id ${db.dialect.forUpdate}`,
      [ids],
    );
    const nowMs = await tx.nowMs();
    const copied = new Set(sighted);
    const finished = rows
      .filter(
        ([id, state, claimMs]) =>
          String(state) !== codes('committed') || (copied.has(id) && claimMs <= nowMs),
      )
      .map(([id]) => id);
    if (finished.length === 0) return [];
    // Once the topic's copy has expired, only this state keeps a late check from committing another.
    await recordFact(
      tx,
      'seen',
      finished.filter((id) => copied.has(id)),
    );
    await tx.run('DELETE FROM rmqtx_payloads WHERE event_id IN (?)', [finished]);
    await tx.run('DELETE FROM rmqtx_attempts WHERE event_id IN (?)', [finished]);
    return finished;
  });
}
