import type { Database, Sql } from '../../db/database.js';
import type { Queue } from '../../model/queue.js';

export interface Position {
  /** Null until the group has started on the queue. */
  readonly next: number | null;
  /** Identifies the record before `next`. A broker that lost data gives that offset to another. */
  readonly last: string | null;
}

export interface HeldPosition extends Position {
  /** The member that reads the queue, or ''. */
  readonly memberId: string;
}

/** A member that has been silent for this long has lost its queues. */
export const MEMBER_LEASE_MS = 6000;

const ONE_QUEUE = 'inbox_id = ? AND broker = ? AND queue_id = ?';

/** Back to the oldest message. Taking the queues away makes running members read their positions again. */
export async function rewind(sql: Sql, inboxId: number): Promise<void> {
  await sql.run(
    `UPDATE rmqtx_inbox_positions SET next_offset = 0, last_read = NULL, member_id = '' WHERE inbox_id = ?`,
    [inboxId],
  );
}

/** One member's view of who consumes for a group, who reads which queue, and how far each has got. */
export class Positions {
  constructor(
    private readonly db: Database,
    private readonly inboxId: number,
    readonly memberId: string,
  ) {}

  /** Renews this member's lease, and returns the live members in order. */
  async attend(): Promise<string[]> {
    const { db, inboxId, memberId } = this;
    const nowMs = await db.nowMs();
    const leaseMs = nowMs + MEMBER_LEASE_MS;
    const renew = 'UPDATE rmqtx_inbox_members SET lease_ms = ? WHERE inbox_id = ? AND member_id = ?';
    if ((await db.run(renew, [leaseMs, inboxId, memberId])) === 0) {
      await db.run('DELETE FROM rmqtx_inbox_members WHERE inbox_id = ? AND lease_ms < ?', [inboxId, nowMs]);
      await db.insert({
        table: 'rmqtx_inbox_members',
        columns: ['inbox_id', 'member_id', 'lease_ms'],
        values: [inboxId, memberId, leaseMs],
        skipExisting: true,
      });
    }
    return this.members();
  }

  async members(): Promise<string[]> {
    const rows = await this.db.rows<[string]>(
      'SELECT member_id FROM rmqtx_inbox_members WHERE inbox_id = ? AND lease_ms >= ? ORDER BY member_id',
      [this.inboxId, await this.db.nowMs()],
    );
    return rows.map(([id]) => id);
  }

  /** Its queues are free from then on. */
  async leave(): Promise<void> {
    const { inboxId, memberId } = this;
    await this.db.run('DELETE FROM rmqtx_inbox_members WHERE inbox_id = ? AND member_id = ?', [
      inboxId,
      memberId,
    ]);
  }

  /** In the order of `queues`. Those that are new to the group are added first. */
  async of(queues: readonly Queue[]): Promise<HeldPosition[]> {
    const rows = await this.db.rows<[string, number, string, number | null, string | null]>(
      'SELECT broker, queue_id, member_id, next_offset, last_read FROM rmqtx_inbox_positions WHERE inbox_id = ?',
      [this.inboxId],
    );
    const known = new Map(
      rows.map(([broker, id, memberId, next, last]) => [`${broker}/${id}`, { memberId, next, last }]),
    );
    const found = queues.map(({ broker, queueId }) => known.get(`${broker}/${queueId}`));
    if (found.every((position) => position !== undefined)) return found;
    await this.db.insert({
      table: 'rmqtx_inbox_positions',
      shared: { inbox_id: this.inboxId, member_id: '' },
      columns: ['broker', 'queue_id'],
      values: queues.flatMap(({ broker, queueId }) => [broker, queueId]),
      skipExisting: true,
    });
    return this.of(queues);
  }

  /** Does nothing unless `from` still holds the queue. */
  async hand(tx: Sql, { broker, queueId }: Queue, from: string, to: string): Promise<void> {
    await tx.run(`UPDATE rmqtx_inbox_positions SET member_id = ? WHERE ${ONE_QUEUE} AND member_id = ?`, [
      to,
      this.inboxId,
      broker,
      queueId,
      from,
    ]);
  }

  /** Does nothing once another member has taken the queue. */
  async save(tx: Sql, { broker, queueId }: Queue, { next, last }: Position): Promise<void> {
    await tx.run(
      `UPDATE rmqtx_inbox_positions SET next_offset = ?, last_read = ? WHERE ${ONE_QUEUE} AND member_id = ?`,
      [next, last, this.inboxId, broker, queueId, this.memberId],
    );
  }
}
