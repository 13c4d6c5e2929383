import type { Database } from '../../db/database.js';

const BLOCK = 65_536;

/** Hands out attempt ids from blocks that this process has durably reserved. */
export class AttemptIds {
  private next = 0;
  private end = 0;

  constructor(private readonly db: Database) {}

  /** The first of `count` consecutive ids. */
  async take(count: number): Promise<number> {
    if (this.next + count > this.end) {
      const size = Math.max(BLOCK, count);
      const start = await this.reserve(size);
      this.next = start;
      this.end = start + size;
    }
    this.next += count;
    return this.next - count;
  }

  private reserve(size: number): Promise<number> {
    return this.db.transaction(async (tx) => {
      const [[stored] = [0]] = await tx.rows<[number]>(
        `SELECT next_attempt_id FROM rmqtx_meta ${this.db.dialect.forUpdate}`,
      );
      // Ids keep up with the clock, so that even a restored backup doesn't issue one again.
      const start = Math.max(stored, (await tx.nowMs()) * 1000);
      await tx.run('UPDATE rmqtx_meta SET next_attempt_id = ?', [start + size]);
      return start;
    });
  }
}
