import type { Database, Sql } from '../../db/database.js';
import { type Queue, queueName } from '../../model/queue.js';
import type { EventState } from '../../model/state.js';

export interface KnownQueue extends Queue {
  readonly ref: number;
  /** No longer expected to exist, since its topic was deleted or the user adopted a cluster without it. */
  readonly retired: boolean;
}

export interface ClusterAddress {
  readonly address: string;
  readonly transport: string;
}

/** The topics, queues, groups and cluster that the ledger has used. Rows refer to them by number. */
export class Catalog {
  private readonly topicIds = new Map<string, number>();
  private readonly topicNames = new Map<number, string>();
  private readonly queuesByName = new Map<string, KnownQueue>();
  private readonly queuesByRef = new Map<number, KnownQueue>();
  private readonly lastRetiredMs = new Map<string, number>();

  constructor(private readonly db: Database) {}

  /** Never call it with a transaction that has added to the catalog: that could still roll back. */
  async refresh(sql: Sql = this.db): Promise<void> {
    const rows = await sql.rows<[number, string, number | null, string, number, number]>(
      `SELECT t.id, t.name, q.id, q.broker, q.queue_id, q.retired_ms
       FROM rmqtx_topics t LEFT JOIN rmqtx_queues q ON q.topic_id = t.id ORDER BY t.id, q.id`,
    );
    this.lastRetiredMs.clear();
    for (const [topicId, topic, ref, broker, queueId, retiredMs] of rows) {
      this.topicIds.set(topic, topicId);
      this.topicNames.set(topicId, topic);
      if (ref === null) continue;
      const queue = { topic, broker, queueId, ref, retired: retiredMs > 0 };
      this.queuesByName.set(queueName(queue), queue);
      this.queuesByRef.set(ref, queue);
      if (retiredMs > (this.lastRetiredMs.get(topic) ?? 0)) this.lastRetiredMs.set(topic, retiredMs);
    }
  }

  topics(): string[] {
    return [...this.topicIds.keys()];
  }

  topicId(topic: string): number | undefined {
    return this.topicIds.get(topic);
  }

  topicName(id: number): string | undefined {
    return this.topicNames.get(id);
  }

  queue(queue: Queue): KnownQueue | undefined {
    return this.queuesByName.get(queueName(queue));
  }

  queueByRef(ref: number): KnownQueue | undefined {
    return this.queuesByRef.get(ref);
  }

  /** Every queue that may hold one of our messages, whether or not the route lists it now. */
  queuesOf(topic: string): KnownQueue[] {
    return [...this.queuesByRef.values()].filter((queue) => queue.topic === topic && !queue.retired);
  }

  retiredQueuesOf(topic: string): KnownQueue[] {
    return [...this.queuesByRef.values()].filter((queue) => queue.topic === topic && queue.retired);
  }

  /** Whether the topic had queues, and all of them are retired. */
  isRetired(topic: string): boolean {
    return this.lastRetiredMs.has(topic) && this.queuesOf(topic).length === 0;
  }

  /** Whether a commit of the event can have landed on a queue that is no longer read. */
  mayBeOnRetired({ topic, queue, onRetiredQueue, startedMs, claimMs }: EventState): boolean {
    if (claimMs === 0 || queue !== undefined) return false;
    return onRetiredQueue === true || startedMs < (this.lastRetiredMs.get(topic) ?? 0);
  }

  /** Records a topic and its queues, which must happen before any row refers to them. */
  async remember(topic: string, queues: readonly Queue[], group?: string): Promise<KnownQueue[]> {
    await this.refresh();
    const missing = queues.filter((queue) => this.queue(queue)?.retired !== false);
    const newGroup =
      group !== undefined &&
      !(await this.groups()).some((each) => each.topic === topic && each.group === group);
    if (!this.topicIds.has(topic) || missing.length > 0 || newGroup) {
      await this.db.transaction((tx) => this.add(tx, topic, missing, group));
      await this.refresh();
    }
    return queues.map((queue) => this.queue(queue) as KnownQueue);
  }

  private async add(
    tx: Sql,
    topic: string,
    queues: readonly Queue[],
    group: string | undefined,
  ): Promise<void> {
    // The one meta row is the lock under which new numbers are chosen.
    await tx.rows(`SELECT id FROM rmqtx_meta ${this.db.dialect.forUpdate}`);
    const nextId = async (table: string): Promise<number> =>
      ((await tx.rows<[number | null]>(`SELECT MAX(id) FROM ${table}`))[0]?.[0] ?? 0) + 1;
    const add = (table: string, columns: string[], values: (string | number)[]): Promise<number> =>
      tx.insert({ table, columns, values, skipExisting: true });

    await add('rmqtx_topics', ['id', 'name'], [await nextId('rmqtx_topics'), topic]);
    const [[topicId] = [0]] = await tx.rows<[number]>('SELECT id FROM rmqtx_topics WHERE name = ?', [topic]);
    if (group !== undefined) await add('rmqtx_groups', ['topic_id', 'name'], [topicId, group]);
    const firstRef = await nextId('rmqtx_queues');
    await add(
      'rmqtx_queues',
      ['id', 'topic_id', 'broker', 'queue_id'],
      queues.flatMap(({ broker, queueId }, index) => [firstRef + index, topicId, broker, queueId]),
    );
    const returned = queues.flatMap((queue) => this.queue(queue)?.ref ?? []);
    if (returned.length > 0)
      await tx.run('UPDATE rmqtx_queues SET retired_ms = 0 WHERE id IN (?)', [returned]);
  }

  async retire(queues: readonly KnownQueue[]): Promise<void> {
    if (queues.length === 0) return;
    await this.db.run('UPDATE rmqtx_queues SET retired_ms = ? WHERE id IN (?)', [
      await this.db.nowMs(),
      queues.map(({ ref }) => ref),
    ]);
    await this.refresh();
  }

  /** The producer groups that halves were sent under. */
  async groups(): Promise<{ topic: string; group: string }[]> {
    const rows = await this.db.rows<[string, string]>(
      'SELECT t.name, g.name FROM rmqtx_groups g JOIN rmqtx_topics t ON t.id = g.topic_id ORDER BY 1, 2',
    );
    return rows.map(([topic, group]) => ({ topic, group }));
  }

  async cluster(): Promise<ClusterAddress[]> {
    const rows = await this.db.rows<[string, string]>(
      'SELECT address, transport FROM rmqtx_cluster ORDER BY 1',
    );
    return rows.map(([address, transport]) => ({ address, transport }));
  }

  async recordCluster(addresses: readonly ClusterAddress[], replace: boolean): Promise<void> {
    await this.db.transaction(async (tx) => {
      if (replace) await tx.run('DELETE FROM rmqtx_cluster');
      await tx.insert({
        table: 'rmqtx_cluster',
        columns: ['address', 'transport'],
        values: addresses.flatMap(({ address, transport }) => [address, transport]),
        skipExisting: true,
      });
    });
  }
}
