import type { Queue } from '../../model/queue.js';
import type { Outbox } from './outbox.js';

/** The queues that an outbox spreads a topic's business ids over; undefined before its first row. */
export async function pinnedQueues({ db, id }: Outbox, topic: string): Promise<Queue[] | undefined> {
  const [row] = await db.rows<[string]>(
    'SELECT queues FROM rmqtx_outbox_routes WHERE outbox = ? AND topic = ?',
    [id, topic],
  );
  return row && JSON.parse(row[0]);
}

/** The first list stays, since another would move business ids to queues that are read independently. */
export async function pinQueues(outbox: Outbox, topic: string, queues: readonly Queue[]): Promise<Queue[]> {
  const values = [outbox.id, topic, JSON.stringify(queues)];
  await outbox.db.insert({
    table: 'rmqtx_outbox_routes',
    columns: ['outbox', 'topic', 'queues'],
    values,
    skipExisting: true,
  });
  return (await pinnedQueues(outbox, topic)) ?? [...queues];
}

export async function unpinQueues({ db, id }: Outbox): Promise<void> {
  await db.run('DELETE FROM rmqtx_outbox_routes WHERE outbox = ?', [id]);
}
