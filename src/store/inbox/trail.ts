import type { Database } from '../../db/database.js';
import type { EventKey } from '../../model/event.js';
import { type Received, receivedFrom } from './envelope.js';

export type InboxEntry = { readonly group: string; readonly atMs: number } & (
  | { readonly kind: 'applied' }
  | { readonly kind: 'parked' | 'retrying'; readonly tries: number; readonly reason: string }
);

/** What each group that consumes through this ledger has done with a key. */
export async function inboxTrail(db: Database, { topic, key }: EventKey): Promise<InboxEntry[]> {
  const ofKey = 'JOIN rmqtx_inboxes i ON i.id = inbox_id WHERE i.topic = ? AND business_key = ?';
  const applied = await db.rows<[string, number]>(
    `SELECT group_name, applied_ms FROM rmqtx_inbox_keys ${ofKey}`,
    [topic, key],
  );
  const failed = await db.rows<[string, number, number, number, string]>(
    `SELECT group_name, failed_ms, parked, tries, reason FROM rmqtx_inbox_failures ${ofKey}`,
    [topic, key],
  );
  return [
    ...applied.map(([group, atMs]): InboxEntry => ({ kind: 'applied', group, atMs })),
    ...failed.map(
      ([group, atMs, parked, tries, reason]): InboxEntry => ({
        kind: parked === 1 ? 'parked' : 'retrying',
        group,
        atMs,
        tries,
        reason,
      }),
    ),
  ];
}

const PAGE = 64;

/** The messages that a group has parked, or will try again. */
export async function* failedMessages(
  db: Database,
  topic: string,
  group: string,
): AsyncIterable<{ message: Received; parked: boolean }> {
  for (let after = ''; ; ) {
    const rows = await db.rows<[string, number, string, Buffer | null]>(
      `SELECT business_key, parked, envelope, body FROM rmqtx_inbox_failures JOIN rmqtx_inboxes i ON i.id = inbox_id
       WHERE topic = ? AND group_name = ? AND business_key > ? ORDER BY business_key LIMIT ${PAGE}`,
      [topic, group, after],
    );
    for (const [, parked, envelope, body] of rows)
      yield { message: receivedFrom(envelope, body), parked: parked === 1 };
    if (rows.length < PAGE) return;
    after = rows.at(-1)?.[0] as string;
  }
}
