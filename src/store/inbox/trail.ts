import type { Database } from '../../db/database.js';
import type { EventKey } from '../../model/event.js';
import { exists } from '../schema-steps.js';
import { Failures } from './failures.js';

export type InboxEntry = { readonly group: string; readonly atMs: number; readonly tag?: string } & (
  | { readonly kind: 'applied' }
  | { readonly kind: 'parked' | 'retrying'; readonly tries: number; readonly reason: string }
);

/** What each group that consumes through this ledger has done with a key. */
export async function inboxTrail(db: Database, { topic, key }: EventKey): Promise<InboxEntry[]> {
  const trail: InboxEntry[] = [];
  const queries = ["SELECT applied_ms, '' FROM rmqtx_inbox_keys WHERE inbox = ? AND business_key = ?"];
  // Looking doesn't upgrade a ledger of format 1.
  if (await exists(db, 'rmqtx_inbox_events'))
    queries.push(
      'SELECT applied_ms, tag FROM rmqtx_inbox_events WHERE inbox_id = ? AND business_key = ? AND variant >= 0',
    );
  const inboxes = await db.rows<[number, string]>(
    'SELECT inbox, group_name FROM rmqtx_inboxes WHERE topic = ?',
    [topic],
  );
  for (const [id, group] of inboxes) {
    for (const query of queries) {
      for (const [atMs, tag] of await db.rows<[number, string]>(query, [id, key]))
        trail.push({ kind: 'applied', group, atMs, tag: tag || undefined });
    }
    for await (const { message, parked, failedMs, tries, reason } of new Failures(db, id).all(key))
      trail.push({
        kind: parked ? 'parked' : 'retrying',
        group,
        atMs: failedMs,
        tag: message.tag,
        tries,
        reason,
      });
  }
  return trail;
}
