import type { Database, Sql, Transaction } from '../../db/database.js';
import { RmqtxError } from '../../model/errors.js';
import { chunks } from '../../util/collections.js';

/** A message whose work failed, kept whole so that its queue can move on. */
export interface Failure {
  readonly key: string;
  readonly tries: number;
  readonly reason: string;
  /** Until the next try; undefined parks it. */
  readonly waitMs: number | undefined;
  /** Everything but the body, as JSON. */
  readonly envelope: string;
  /** Null if it could not be read. */
  readonly body: Buffer | null;
}

export interface Parked {
  readonly key: string;
  readonly tries: number;
  readonly failedMs: number;
  readonly reason: string;
}

const PAGE = 1000;
const MAX_DUE_BYTES = 16 * 1024 * 1024;

/** What one consumer group has applied from one topic, and what it has failed to. */
export class Inbox {
  private constructor(
    readonly db: Database,
    readonly id: number,
  ) {}

  static async find(db: Database, topic: string, group: string): Promise<Inbox> {
    const [id] = (await lookUp(db, topic, group)) ?? [];
    if (id !== undefined) return new Inbox(db, id);
    throw new RmqtxError(
      'USAGE',
      `group ${group} has never consumed ${topic} with the ledger at ${db.location}`,
      {
        hint: 'check the topic, --group and --ledger',
      },
    );
  }

  /** `onlyPrinted`: the group has moved past events without applying them, and now wants to apply. */
  static open(
    db: Database,
    topic: string,
    group: string,
    applies: boolean,
    onlyPrinted: (tx: Sql, id: number) => Promise<void>,
  ): Promise<Inbox> {
    return db.transaction(async (tx) => {
      // The one meta row is the lock under which new numbers are chosen.
      await tx.rows(`SELECT id FROM rmqtx_meta ${db.dialect.forUpdate}`);
      const found = await lookUp(tx, topic, group);
      if (found === undefined) {
        const [[last] = []] = await tx.rows<[number | null]>('SELECT MAX(id) FROM rmqtx_inboxes');
        const id = (last ?? 0) + 1;
        await tx.run('INSERT INTO rmqtx_inboxes VALUES (?, ?, ?, ?)', [id, topic, group, Number(applies)]);
        return new Inbox(db, id);
      }
      const [id, applied] = found;
      if (applied === 1 && !applies) {
        throw new RmqtxError(
          'USAGE',
          `group ${group} applies the events of ${topic}; printing would take some from it`,
          {
            hint: 'add its --sql or --exec, or print with another --group',
          },
        );
      }
      if (applied === 0 && applies) {
        await tx.run('UPDATE rmqtx_inboxes SET applies = 1 WHERE id = ?', [id]);
        await onlyPrinted(tx, id);
      }
      return new Inbox(db, id);
    });
  }

  /** A group's batches take turns: two that touch the same business rows would deadlock, again and again. */
  transaction<Result>(work: (tx: Transaction) => Promise<Result>): Promise<Result> {
    return this.db.transaction(async (tx) => {
      await tx.rows(`SELECT id FROM rmqtx_inboxes WHERE id = ? ${this.db.dialect.forUpdate}`, [this.id]);
      return work(tx);
    });
  }

  async appliedAmong(sql: Sql, keys: readonly string[]): Promise<Set<string>> {
    if (keys.length === 0) return new Set();
    const rows = await sql.rows<[string]>(
      'SELECT business_key FROM rmqtx_inbox_keys WHERE inbox_id = ? AND business_key IN (?)',
      [this.id, keys],
    );
    return new Set(rows.map(([key]) => key));
  }

  async recordApplied(tx: Sql, keys: readonly string[]): Promise<void> {
    if (keys.length === 0) return;
    await tx.insert({
      table: 'rmqtx_inbox_keys',
      shared: { inbox_id: this.id, applied_ms: await tx.nowMs() },
      columns: ['business_key'],
      values: keys,
      skipExisting: true,
    });
  }

  /** Forgets earlier failures of the keys that were just tried, and records the new ones. */
  async recordFailures(tx: Sql, tried: () => string[], failures: readonly Failure[]): Promise<void> {
    const any = await tx.rows('SELECT 1 FROM rmqtx_inbox_failures WHERE inbox_id = ? LIMIT 1', [this.id]);
    const keys = any.length > 0 ? tried() : [];
    if (keys.length > 0) {
      await tx.run('DELETE FROM rmqtx_inbox_failures WHERE inbox_id = ? AND business_key IN (?)', [
        this.id,
        keys,
      ]);
    }
    if (failures.length === 0) return;
    const nowMs = await tx.nowMs();
    await tx.insert({
      table: 'rmqtx_inbox_failures',
      shared: { inbox_id: this.id, failed_ms: nowMs },
      columns: ['business_key', 'parked', 'tries', 'due_ms', 'reason', 'envelope', 'body'],
      values: failures.flatMap(({ key, waitMs, tries, reason, envelope, body }) => [
        key,
        Number(waitMs === undefined),
        tries,
        nowMs + (waitMs ?? 0),
        reason,
        envelope,
        body,
      ]),
    });
  }

  async due(count: number): Promise<Pick<Failure, 'key' | 'tries' | 'envelope' | 'body'>[]> {
    const sizes = await this.db.rows<[string, number | null]>(
      `SELECT business_key, LENGTH(body) FROM rmqtx_inbox_failures
       WHERE inbox_id = ? AND parked = 0 AND due_ms <= ? ORDER BY due_ms LIMIT ${count}`,
      [this.id, await this.db.nowMs()],
    );
    const keys: string[] = [];
    for (let bytes = 0; keys.length < sizes.length && bytes < MAX_DUE_BYTES; ) {
      const [key, size] = sizes[keys.length] as [string, number | null];
      keys.push(key);
      bytes += size ?? 0;
    }
    if (keys.length === 0) return [];
    const rows = await this.db.rows<[string, number, string, Buffer | null]>(
      `SELECT business_key, tries, envelope, body FROM rmqtx_inbox_failures
       WHERE inbox_id = ? AND business_key IN (?) ORDER BY due_ms`,
      [this.id, keys],
    );
    return rows.map(([key, tries, envelope, body]) => ({ key, tries, envelope, body }));
  }

  async countFailures(parked: boolean): Promise<number> {
    const [[count] = [0]] = await this.db.rows<[number]>(
      'SELECT COUNT(*) FROM rmqtx_inbox_failures WHERE inbox_id = ? AND parked = ?',
      [this.id, Number(parked)],
    );
    return count;
  }

  async *parked(): AsyncGenerator<Parked[]> {
    for (let after = ''; ; ) {
      const rows = await this.db.rows<[string, number, number, string]>(
        `SELECT business_key, tries, failed_ms, reason FROM rmqtx_inbox_failures
         WHERE inbox_id = ? AND business_key > ? AND parked > 0 ORDER BY business_key LIMIT ${PAGE}`,
        [this.id, after],
      );
      if (rows.length === 0) return;
      yield rows.map(([key, tries, failedMs, reason]) => ({ key, tries, failedMs, reason }));
      after = rows.at(-1)?.[0] as string;
    }
  }

  /** Gives parked keys, or all of them, a fresh set of tries. Returns how many there were. */
  retryParked(keys?: readonly string[]): Promise<number> {
    const update = 'UPDATE rmqtx_inbox_failures SET parked = 0, tries = 0 WHERE inbox_id = ? AND parked = 1';
    return this.transaction(async (tx) => {
      if (keys === undefined) return tx.run(update, [this.id]);
      let count = 0;
      for (const some of chunks(keys, PAGE))
        count += await tx.run(`${update} AND business_key IN (?)`, [this.id, some]);
      return count;
    });
  }
}

async function lookUp(
  sql: Sql,
  topic: string,
  group: string,
): Promise<[id: number, applies: number] | undefined> {
  const query = 'SELECT id, applies FROM rmqtx_inboxes WHERE topic = ? AND group_name = ?';
  return (await sql.rows<[number, number]>(query, [topic, group]))[0];
}
