import { randomUUID } from 'node:crypto';
import Driver from 'better-sqlite3';
import { end } from '../broker/remoting/client.js';
import { until } from '../support/cli.js';
import { orders } from '../support/orders.js';

export const ALL_ORDERS = 'select order_id from t_order';
export const WITH_TIMES = 'select order_id, created_at from t_order';

/** Someone else's service: a table of its own, and messages whose key is the property ORDER_ID. */
export async function shop(scope, namesrv = undefined, { commitsChecks = false } = {}) {
  const base = await orders(scope, namesrv);
  const { cli, cluster, topic } = base;
  const db = new Driver(cli.path('shop.db'));
  scope.onTestFinished(() => void db.close());
  db.exec('pragma journal_mode = wal; pragma synchronous = off; create table t_order (order_id, created_at)');
  const queues = await cluster.producer.queues(topic);
  let sent = 0;
  let commits = 0;
  const ids = new Map();
  const ended = new Set();

  const row = (id, time = null) => db.prepare('insert into t_order values (?, ?)').run(id, time);
  const half = async (id, { compressed, ...more } = {}) => {
    const properties = { ORDER_ID: String(id) };
    const event = { topic, key: '', body: Buffer.from(`{"order":{"id":"${id}"}}`), properties, ...more };
    const outgoing = {
      event,
      compressed,
      messageId: randomUUID(),
      group: topic,
      queue: queues[sent++ % queues.length],
    };
    const result = await new Promise((resolve) => cluster.producer.sendHalf(outgoing, resolve));
    if (result.kind === 'busy') return half(id, { compressed, ...more });
    if (result.kind !== 'stored') throw result.error;
    ids.set(result.handle, outgoing.messageId);
    return result.handle;
  };
  const endOnce = (handle, decision) => {
    ended.add(ids.get(handle));
    return end(handle, decision);
  };
  // A check pass may copy a half just before its end is recorded, and the copy stays pending until it is retired.
  const retireCopies = async () => {
    const feed = cluster.producer.openChecks(({ half, handle }) => {
      if (ended.has(half.messageId)) handle.end('rollback', () => {});
      else if (commitsChecks && ended.add(half.messageId)) handle.end('commit', () => {});
    });
    await feed.register([{ topic, group: topic }]);
  };
  const commit = async (handle) => {
    const result = await endOnce(handle, 'commit');
    if (result.kind === 'failed') throw result.error;
    const expected = ++commits;
    await until(
      async () => {
        const ranges = await Promise.all(queues.map((queue) => cluster.direct.reader.range(queue)));
        return ranges.reduce((sum, { max }) => sum + max, 0) >= expected;
      },
      { intervalMs: 10 },
    );
  };
  await retireCopies();
  const run = (query, ...args) => cli.run(['reconcile', topic, '--db', 'shop.db', '--query', query, ...args]);
  return {
    ...base,
    sql: (text) => db.exec(text),
    row,
    half,
    commit,
    run,
    /** An ordinary message that the broker holds back, as its properties ask. */
    async delay(id, properties) {
      const event = {
        topic,
        key: '',
        body: Buffer.from('later'),
        properties: { ORDER_ID: id, ...properties },
      };
      const message = { event, messageId: randomUUID(), group: topic, queue: queues[0] };
      const result = await new Promise((resolve) => cluster.producer.sendPlain(message, resolve));
      if (result.kind !== 'stored') throw result.error;
    },
    message: async (id, more = {}) => commit(await half(id, more)),
    async order(id, time = null, more = {}) {
      const handle = await half(id, more);
      row(id, time);
      await commit(handle);
    },
    /** The service answers "rollback" for an order that it goes on to store. */
    async lose(id, time = null, more = {}) {
      await endOnce(await half(id, more), 'rollback');
      row(id, time);
    },
    /** The broker shows an end some seconds after it has answered it. */
    untilPending: (count) =>
      until(async () => {
        let pending = 0;
        for await (const _ of cluster.direct.reader.pendingHalves(queues[0].broker, topic)) pending++;
        return pending === count;
      }),
    audit: (query = ALL_ORDERS, ...args) => run(query, '--key-from', 'property:ORDER_ID', '--json', ...args),
  };
}
