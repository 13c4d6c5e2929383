import { randomBytes } from 'node:crypto';
import type { Database, Sql } from '../../db/database.js';
import { CLAIM_MS } from '../../model/state.js';

/** The right to publish an outbox. One relay has it at a time, which is what keeps the rows in order. */
export class OutboxClaim {
  private readonly relayId = randomBytes(8).toString('hex');

  constructor(
    private readonly db: Database,
    private readonly outbox: number,
  ) {}

  /** Succeeds if the claim is free, has expired, or is this relay's already. */
  async take(): Promise<boolean> {
    const { db, outbox, relayId } = this;
    const nowMs = await db.nowMs();
    const [found] = await db.rows<[string, number]>(
      'SELECT relay_id, expires_ms FROM rmqtx_outbox_claims WHERE outbox = ?',
      [outbox],
    );
    if (found === undefined) {
      const columns = ['outbox', 'relay_id', 'expires_ms'];
      const values = [outbox, relayId, nowMs + CLAIM_MS];
      return (await db.insert({ table: 'rmqtx_outbox_claims', columns, values, skipExisting: true })) === 1;
    }
    if (found[0] !== relayId && found[1] >= nowMs) return false;
    const update =
      'UPDATE rmqtx_outbox_claims SET relay_id = ?, expires_ms = ? WHERE outbox = ? AND relay_id = ? AND expires_ms = ?';
    return (await db.run(update, [relayId, nowMs + CLAIM_MS, outbox, ...found])) === 1;
  }

  /** Succeeds only if no other relay has had the claim in between. Call it in a transaction. */
  async renew(tx: Sql): Promise<boolean> {
    const params = [this.outbox, this.relayId];
    const mine = 'WHERE outbox = ? AND relay_id = ?';
    await tx.run(`UPDATE rmqtx_outbox_claims SET expires_ms = ? ${mine}`, [
      (await tx.nowMs()) + CLAIM_MS,
      ...params,
    ]);
    // MySQL doesn't count a row that already had the value.
    return (await tx.rows(`SELECT 1 FROM rmqtx_outbox_claims ${mine}`, params)).length === 1;
  }

  async release(): Promise<void> {
    const update = 'UPDATE rmqtx_outbox_claims SET expires_ms = 0 WHERE outbox = ? AND relay_id = ?';
    await this.db.run(update, [this.outbox, this.relayId]);
  }
}
