import type { Database, Sql, Transaction } from '../../db/database.js';
import type { AppliedEvent, KeyHistory } from '../../model/consume-rule.js';
import { RmqtxError } from '../../model/errors.js';
import { Failures } from './failures.js';

export type KeyedEvent = AppliedEvent & { readonly storedKey: string };

/** What one consumer group has applied from one topic, and what it has failed to. */
export class Inbox {
  readonly failures: Failures;

  private constructor(
    readonly db: Database,
    readonly id: number,
    /** Whether the group has ever done more than print. */
    readonly applies: boolean,
    private readonly hasUntagged: boolean,
  ) {
    this.failures = new Failures(db, id);
  }

  static async lookUp(db: Database, topic: string, group: string, sql: Sql = db): Promise<Inbox | undefined> {
    const query = 'SELECT inbox, applies FROM rmqtx_inboxes WHERE topic = ? AND group_name = ?';
    const [[id, applies] = []] = await sql.rows<[number, number]>(query, [topic, group]);
    if (id === undefined) return undefined;
    const untagged = await sql.rows('SELECT 1 FROM rmqtx_inbox_keys WHERE inbox = ? LIMIT 1', [id]);
    return new Inbox(db, id, applies === 1, untagged.length > 0);
  }

  static async find(db: Database, topic: string, group: string): Promise<Inbox> {
    const inbox = await Inbox.lookUp(db, topic, group);
    if (inbox !== undefined) return inbox;
    const message = `group ${group} has never consumed ${topic} with the ledger at ${db.location}`;
    throw new RmqtxError('USAGE', message, { hint: 'check the topic, --group and --ledger' });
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
      const found = await Inbox.lookUp(db, topic, group, tx);
      if (found === undefined) {
        const [[last] = []] = await tx.rows<[number | null]>('SELECT MAX(inbox) FROM rmqtx_inboxes');
        const id = (last ?? 0) + 1;
        const columns = ['inbox', 'topic', 'group_name', 'applies', 'untraced'];
        await tx.insert({ table: 'rmqtx_inboxes', columns, values: [id, topic, group, Number(applies), 0] });
        return new Inbox(db, id, applies, false);
      }
      if (found.applies && !applies) {
        const message = `group ${group} applies the events of ${topic}; printing would take some from it`;
        throw new RmqtxError('USAGE', message, {
          hint: 'add its --sql or --exec; or print without --group, or with another --group',
        });
      }
      if (!found.applies && applies) {
        await tx.run('UPDATE rmqtx_inboxes SET applies = 1 WHERE inbox = ?', [found.id]);
        await onlyPrinted(tx, found.id);
      }
      return found;
    });
  }

  /** A group's batches take turns: two that touch the same business rows would deadlock, again and again. */
  transaction<Result>(work: (tx: Transaction) => Promise<Result>): Promise<Result> {
    return this.db.transaction(async (tx) => {
      await tx.rows(`SELECT inbox FROM rmqtx_inboxes WHERE inbox = ? ${this.db.dialect.forUpdate}`, [
        this.id,
      ]);
      return work(tx);
    });
  }

  /** Keys under which nothing was applied are left out. */
  async histories(sql: Sql, keys: readonly string[]): Promise<Map<string, KeyHistory>> {
    const histories = new Map<string, KeyHistory>();
    if (keys.length === 0) return histories;
    for (const key of (await this.untaggedAmong(sql, keys)).keys())
      histories.set(key, { untagged: true, events: [] });
    const rows = await sql.rows<[string, string, number, number, number]>(
      `SELECT business_key, tag, variant, body_digest, id_digest FROM rmqtx_inbox_events
       WHERE inbox_id = ? AND business_key IN (?)`,
      [this.id, keys],
      'key-lookup',
    );
    for (const [key, storedTag, variant, bodyDigest, idDigest] of rows) {
      const history = histories.get(key) ?? { untagged: false, events: [] };
      history.events.push({ storedTag, variant, bodyDigest, idDigest });
      histories.set(key, history);
    }
    return histories;
  }

  /** Unless `skipExisting`, it fails if another consumer has recorded one of them meanwhile. */
  async recordApplied(sql: Sql, events: readonly KeyedEvent[], skipExisting: boolean): Promise<void> {
    const [first] = events;
    if (first === undefined) return;
    // Binding a value costs more than storing it, and most batches have one tag.
    const { storedTag: tag, variant } = first;
    const alike = events.every((each) => each.storedTag === tag && each.variant === variant);
    const values = [];
    for (const each of events) {
      values.push(each.storedKey, each.bodyDigest, each.idDigest);
      if (!alike) values.push(each.storedTag, each.variant);
    }
    await sql.insert({
      table: 'rmqtx_inbox_events',
      shared: { inbox_id: this.id, applied_ms: await sql.nowMs(), ...(alike && { tag, variant }) },
      columns: ['business_key', 'body_digest', 'id_digest', ...(alike ? [] : ['tag', 'variant'])],
      values,
      skipExisting,
    });
  }

  /** When format 1 applied each of these keys, if it did. */
  async untaggedAmong(sql: Sql, keys: readonly string[]): Promise<Map<string, number>> {
    if (!this.hasUntagged) return new Map();
    const query =
      'SELECT business_key, applied_ms FROM rmqtx_inbox_keys WHERE inbox = ? AND business_key IN (?)';
    return new Map(await sql.rows<[string, number]>(query, [this.id, keys], 'key-lookup'));
  }

  async isUntraced(): Promise<boolean> {
    const query = 'SELECT 1 FROM rmqtx_inboxes WHERE inbox = ? AND untraced = 1';
    return this.hasUntagged && (await this.db.rows(query, [this.id])).length > 0;
  }

  async markTraced(): Promise<void> {
    await this.db.run('UPDATE rmqtx_inboxes SET untraced = 0 WHERE inbox = ?', [this.id]);
  }
}
