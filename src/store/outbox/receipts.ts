import type { Sql } from '../../db/database.js';
import type { Queue } from '../../model/queue.js';

/** Where one batch's rows lie on one queue. One with no rows says only where the queue ended before a send. */
export interface Receipt {
  readonly id: number;
  readonly queue: Queue;
  readonly firstOffset: number;
  readonly nextOffset: number;
  readonly sentMs: number;
  /** The `ref` of the row just before `nextOffset`. */
  readonly lastRow: string | null;
}

/** An outbox's receipts of the last minutes. */
export class Receipts {
  constructor(private readonly outbox: number) {}

  /** Oldest first. */
  async all(sql: Sql): Promise<Receipt[]> {
    const rows = await sql.rows<[number, string, number, number, number, string | null]>(
      `SELECT id, queue, first_offset, next_offset, sent_ms, last_row FROM rmqtx_outbox_receipts
       WHERE outbox = ? ORDER BY id`,
      [this.outbox],
    );
    return rows.map(([id, queue, firstOffset, nextOffset, sentMs, lastRow]) => ({
      ...{ id, firstOffset, nextOffset, sentMs, lastRow },
      queue: JSON.parse(queue),
    }));
  }

  async add(sql: Sql, receipts: ReadonlyMap<Receipt, readonly string[]>): Promise<void> {
    await sql.insert({
      table: 'rmqtx_outbox_receipts',
      shared: { outbox: this.outbox },
      columns: ['id', 'queue', 'first_offset', 'next_offset', 'sent_ms', 'last_row', 'row_ids'],
      values: [...receipts].flatMap(([{ id, queue, firstOffset, nextOffset, sentMs, lastRow }, refs]) => [
        ...[id, JSON.stringify({ topic: queue.topic, broker: queue.broker, queueId: queue.queueId })],
        ...[firstOffset, nextOffset, sentMs, lastRow, JSON.stringify(refs)],
      ]),
      // A COMMIT that got no reply is repeated.
      skipExisting: true,
    });
  }

  async rowsOf(sql: Sql, { id }: Receipt): Promise<string[]> {
    const query = 'SELECT row_ids FROM rmqtx_outbox_receipts WHERE outbox = ? AND id = ?';
    return JSON.parse((await sql.rows<[string]>(query, [this.outbox, id]))[0]?.[0] ?? '[]');
  }

  async remove(sql: Sql, receipts: readonly Receipt[]): Promise<void> {
    const ids = receipts.map(({ id }) => id);
    await sql.run('DELETE FROM rmqtx_outbox_receipts WHERE outbox = ? AND id IN (?)', [this.outbox, ids]);
  }
}
