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
  /** The furthest offset that this ledger can have reported. */
  readonly furthest: number | null;
}

/** A member that has been silent for this long has lost its queues. */
export const MEMBER_LEASE_MS = 6000;

const ONE_QUEUE = 'inbox_id = ? AND source = ? AND queue_id = ?';

/** Back to the oldest message. Taking the queues away makes running members read their positions again. */
export async function rewind(sql: Sql, inboxId: number): Promise<void> {
  await sql.run(
    `UPDATE rmqtx_inbox_positions
     SET rewound_from = CASE WHEN next_offset > rewound_from THEN next_offset ELSE rewound_from END,
       next_offset = 0, last_read = NULL, consumer = '' WHERE inbox_id = ?`,
    [inboxId],
  );
}

/** One member's view of who consumes for a group, who reads which queue, and how far each has got. */
export class Positions {
  constructor(
    private readonly db: Database,
    private readonly inboxId: number,
    private readonly topic: string,
    readonly memberId: string,
  ) {}

  /** Renews this member's lease, and returns the live members in order. */
  async attend(): Promise<string[]> {
    const { db, inboxId, memberId } = this;
    const nowMs = await db.nowMs();
    const leaseMs = nowMs + MEMBER_LEASE_MS;
    const renew = 'UPDATE rmqtx_inbox_members SET lease_ms = ? WHERE inbox_id = ? AND consumer = ?';
    if ((await db.run(renew, [leaseMs, inboxId, memberId])) === 0) {
      await db.run('DELETE FROM rmqtx_inbox_members WHERE inbox_id = ? AND lease_ms < ?', [inboxId, nowMs]);
      await db.insert({
        table: 'rmqtx_inbox_members',
        columns: ['inbox_id', 'consumer', 'lease_ms'],
        values: [inboxId, memberId, leaseMs],
        skipExisting: true,
      });
    }
    return this.members();
  }

  async members(): Promise<string[]> {
    const rows = await this.db.rows<[string]>(
      'SELECT consumer FROM rmqtx_inbox_members WHERE inbox_id = ? AND lease_ms >= ? ORDER BY consumer',
      [this.inboxId, await this.db.nowMs()],
    );
    return rows.map(([id]) => id);
  }

  /** Its queues are free from then on. */
  async leave(): Promise<void> {
    const { inboxId, memberId } = this;
    await this.db.run('DELETE FROM rmqtx_inbox_members WHERE inbox_id = ? AND consumer = ?', [
      inboxId,
      memberId,
    ]);
  }

  /** In the order of `queues`. */
  async known(queues: readonly Queue[]): Promise<(HeldPosition | undefined)[]> {
    const rows = await this.db.rows<[string, number, string, number | null, string | null, number]>(
      'SELECT source, queue_id, consumer, next_offset, last_read, rewound_from FROM rmqtx_inbox_positions WHERE inbox_id = ?',
      [this.inboxId],
    );
    const known = new Map(
      rows.map(([source, id, memberId, next, last, rewoundFrom]) => [
        `${source}/${id}`,
        { memberId, next, last, furthest: next === null ? null : Math.max(next, rewoundFrom) },
      ]),
    );
    return queues.map((queue) => known.get(`${this.sourceOf(queue)}/${queue.queueId}`));
  }

  /** The same, but those that are new to the group are added first. */
  async of(queues: readonly Queue[]): Promise<HeldPosition[]> {
    const found = await this.known(queues);
    if (found.every((position) => position !== undefined)) return found;
    await this.db.insert({
      table: 'rmqtx_inbox_positions',
      shared: { inbox_id: this.inboxId, consumer: '' },
      columns: ['source', 'queue_id'],
      values: queues.flatMap((queue) => [this.sourceOf(queue), queue.queueId]),
      skipExisting: true,
    });
    return this.of(queues);
  }

  /** Does nothing unless `from` still holds the queue. */
  async hand(tx: Sql, queue: Queue, from: string, to: string): Promise<void> {
    await tx.run(`UPDATE rmqtx_inbox_positions SET consumer = ? WHERE ${ONE_QUEUE} AND consumer = ?`, [
      to,
      this.inboxId,
      this.sourceOf(queue),
      queue.queueId,
      from,
    ]);
  }

  /** Does nothing once another member has taken the queue. */
  async save(tx: Sql, queue: Queue, { next, last }: Position): Promise<void> {
    await tx.run(
      `UPDATE rmqtx_inbox_positions SET next_offset = ?, last_read = ? WHERE ${ONE_QUEUE} AND consumer = ?`,
      [next, last, this.inboxId, this.sourceOf(queue), queue.queueId, this.memberId],
    );
  }

  private sourceOf({ broker, topic }: Queue): string {
    return topic === this.topic ? broker : `${broker} ${topic}`;
  }
}
