import type { Database, Sql, Value } from '../../db/database.js';
import { RmqtxError } from '../../model/errors.js';
import type { Anchor } from '../../model/queue.js';
import { groupBy } from '../../util/collections.js';
import { codes } from '../schema.js';

/** How far a queue has been read. */
export interface ScanPosition {
  readonly first: number;
  readonly next: number;
  /** Identifies the record before `next`. A broker that lost data reuses its offset for another. */
  readonly last?: { readonly identity: string; readonly storedMs: number };
  /** Other records that the next run must still find, such as the last one that a simultaneous run read. */
  readonly anchors?: readonly Anchor[];
  /** Records without our marker. */
  readonly foreign: number;
  /** When the run that saved it began, by the ledger's clock. */
  readonly readMs?: number;
  /** The span of store times in which records went unread, by the ledger's clock. */
  readonly blind?: { readonly fromMs: number; readonly untilMs: number };
}

export interface QueueScan {
  readonly ref: number;
  /** Grows whenever the queue's sightings are dropped, so that a run can tell if another has done that. */
  epoch: number;
  position: ScanPosition | undefined;
  /** The anchors that this run has checked or made. Any other is another run's, and is kept when this one saves. */
  readonly ownAnchors: Set<string>;
}

/** In the order of their offsets. */
export function anchorsOf(position: ScanPosition | undefined): Anchor[] {
  if (position === undefined) return [];
  const { last, next, anchors = [] } = position;
  const all = last ? [...anchors, { offset: next - 1, identity: last.identity }] : anchors;
  return [...new Map(all.map((each) => [each.identity, each])).values()].sort((a, b) => a.offset - b.offset);
}

export const SIGHTING_COLUMNS = [
  'attempt',
  'queue_ref',
  'queue_offset',
  'topic_id',
  'stored_ms',
  'content_digest',
  'business_key',
] as const;

const FOREIGN_COLUMNS = ['topic_id', 'business_key', 'queue_ref', 'queue_offset', 'stored_ms', 'tag'];

/** The `queue_ref` of a record read through a consumer group, which doesn't say where it lies. */
export const UNPLACED = 0;

/** The records that scans have found on the topics, and how far those scans got. */
export class Sightings {
  constructor(private readonly db: Database) {}

  async scans(refs: readonly number[], sql: Sql = this.db, lock = ''): Promise<QueueScan[]> {
    if (refs.length === 0) return [];
    const rows = await sql.rows<[number, number, string | null]>(
      `SELECT id, scan_epoch, scan_position FROM rmqtx_queues WHERE id IN (?) ORDER BY id ${lock}`,
      [refs],
    );
    return rows.map(([ref, epoch, json]) => {
      const position: ScanPosition | undefined = JSON.parse(json ?? 'null') ?? undefined;
      return {
        ref,
        epoch,
        position,
        ownAnchors: new Set(anchorsOf(position).map(({ identity }) => identity)),
      };
    });
  }

  /** Throws if another run has dropped the sightings that these scans rest on. */
  async assertCurrent(scans: readonly QueueScan[], sql: Sql = this.db, lock = ''): Promise<void> {
    const stored = await this.scans(
      scans.map(({ ref }) => ref),
      sql,
      lock,
    );
    const epochs = new Map(stored.map(({ ref, epoch }) => [ref, epoch]));
    if (scans.every(({ ref, epoch }) => epochs.get(ref) === epoch)) return;
    throw new RmqtxError('FAILED', 'another reconcile has started its scan of this topic afresh', {
      hint: 'let it finish, then run again',
    });
  }

  /** Stores sightings together with the positions that they reach. `values` follow SIGHTING_COLUMNS. */
  record(
    values: readonly Value[],
    scans: readonly QueueScan[],
    foreign: readonly Value[] = [],
  ): Promise<void> {
    return this.db.transaction(async (tx) => {
      await this.assertCurrent(scans, tx, this.db.dialect.forUpdate);
      await tx.insert({ table: 'rmqtx_sightings', columns: SIGHTING_COLUMNS, values, skipExisting: true });
      await tx.insert({
        table: 'rmqtx_foreign',
        columns: FOREIGN_COLUMNS,
        values: foreign,
        skipExisting: true,
      });
      await this.savePositions(tx, scans);
    });
  }

  /** Drops each queue's sightings from an offset on, and saves the position to scan from. */
  async drop(cuts: readonly { scan: QueueScan; fromOffset: number }[]): Promise<void> {
    if (cuts.length === 0) return;
    const scans = cuts.map(({ scan }) => scan);
    const refs = scans.map(({ ref }) => ref);
    const groups = [...groupBy(cuts, ({ fromOffset }) => fromOffset)];
    await this.db.transaction(async (tx) => {
      await this.assertCurrent(scans, tx, this.db.dialect.forUpdate);
      for (const table of ['rmqtx_sightings', 'rmqtx_foreign']) {
        await tx.run(
          `DELETE FROM ${table} WHERE ${groups.map(() => '(queue_ref IN (?) AND queue_offset >= ?)').join(' OR ')}`,
          groups.flatMap(([offset, group]) => [group.map(({ scan }) => scan.ref), offset]),
        );
      }
      await tx.run('UPDATE rmqtx_queues SET scan_epoch = scan_epoch + 1 WHERE id IN (?)', [refs]);
      await this.savePositions(tx, scans);
    });
    for (const scan of scans) {
      scan.epoch++;
      // If another run reads the dropped records again, its anchors are news to this one, and must be kept.
      scan.ownAnchors.clear();
    }
  }

  private async savePositions(tx: Sql, scans: readonly QueueScan[]): Promise<void> {
    const stored = await this.scans(
      scans.map(({ ref }) => ref),
      tx,
    );
    for (const { ref, position, ownAnchors } of scans) {
      for (const { identity } of anchorsOf(position)) ownAnchors.add(identity);
      const theirs = anchorsOf(stored.find((each) => each.ref === ref)?.position).filter(
        ({ identity }) => !ownAnchors.has(identity),
      );
      const merged = position && { ...position, anchors: [...(position.anchors ?? []), ...theirs] };
      await tx.run('UPDATE rmqtx_queues SET scan_position = ? WHERE id = ?', [
        JSON.stringify(merged ?? null),
        ref,
      ]);
    }
  }

  /** Keeps the fact that these queues' events were once delivered, before their sightings go. */
  async rememberSeen(refs: readonly number[]): Promise<void> {
    if (refs.length === 0) return;
    await this.db.run(
      `UPDATE rmqtx_events SET state = ${codes('seen')} WHERE state IN (${codes('committed', 'acknowledged')})
       AND attempt IN (SELECT attempt FROM rmqtx_sightings WHERE queue_ref IN (?))`,
      [refs],
    );
  }

  async dropUnplaced(topicId: number): Promise<void> {
    await this.db.transaction(async (tx) => {
      const where = `WHERE queue_ref = ${UNPLACED} AND topic_id = ?`;
      await tx.run(`DELETE FROM rmqtx_foreign ${where}`, [topicId]);
      if ((await tx.run(`DELETE FROM rmqtx_sightings ${where}`, [topicId])) > 0)
        await tx.run('DELETE FROM rmqtx_proofs');
    });
  }

  /** The digests of the records that carry each attempt's marker, with the topic and key that they bear. */
  async of(attempts: readonly number[]): Promise<Map<number, Sighting[]>> {
    if (attempts.length === 0) return new Map();
    const rows = await this.db.rows<[number, number, string, number, number, number, number]>(
      `SELECT attempt, topic_id, business_key, content_digest, queue_ref, queue_offset, stored_ms
       FROM rmqtx_sightings WHERE attempt IN (?)`,
      [attempts],
    );
    const sightings = rows.map(([attempt, topicId, key, contentDigest, queueRef, queueOffset, storedMs]) => ({
      attempt,
      topicId,
      key,
      contentDigest,
      queueRef,
      queueOffset,
      storedMs,
    }));
    return groupBy(sightings, ({ attempt }) => attempt);
  }
}

export interface Sighting {
  readonly attempt: number;
  readonly topicId: number;
  readonly key: string;
  readonly contentDigest: number;
  readonly queueRef: number;
  readonly queueOffset: number;
  readonly storedMs: number;
}
