import { randomUUID } from 'node:crypto';
import { vi } from 'vitest';
import { end } from '../../src/jobs/settle/settle.js';
import { until } from './cli.js';
import { freshDatabase } from './databases.js';
import { orders } from './orders.js';
import { startRelay } from './relay.js';

const QUERY = 'select id, state from t_order where id = :key';

export function standInFor(group, topic, db, query = QUERY) {
  return [
    'check-daemon',
    '--group',
    group,
    '--topic',
    topic,
    '--db',
    db.location,
    '--check-sql',
    query,
    '--json',
  ];
}

/** A service that died: its table, and ways to leave halves behind as it would have. */
export async function deadService(
  context,
  { kind = 'sqlite', idType = 'varchar(64)', query = QUERY, base = undefined } = {},
) {
  base ??= await orders(context);
  const { cli, topic, cluster } = base;
  const group = `${topic}-service`;
  const db = await freshDatabase(context, kind);
  await db.query(`create table t_order (id ${idType}, state varchar(16))`);
  const [{ name: broker, address }] = await cluster.direct.brokers.list();
  const [queue] = await cluster.producer.queues(topic);
  const flags = (extra) => [
    ...standInFor(group, topic, db, query),
    ...(extra.includes('--min-age') ? [] : ['--min-age', '0s']),
    ...extra,
  ];
  const pending = async () => {
    const keys = [];
    for await (const { half } of cluster.direct.reader.pendingHalves(broker, topic)) keys.push(half.keys);
    return keys.sort();
  };
  return {
    ...base,
    group,
    broker,
    db,
    pending,
    relay: () => startRelay(context, address),
    row: (id, state = 'commit') => db.query(`insert into t_order values ('${id}', '${state}')`),
    async half(
      key,
      { body = `order ${key}`, to = queue, tag = undefined, ageMs = 0, list = 'pendingHalves' } = {},
    ) {
      const event = { topic: to.topic, key, tag, body: Buffer.from(body) };
      const messageId = randomUUID();
      const bornMs = Date.now() - ageMs;
      const result = await new Promise((resolve) => {
        const clock = vi.spyOn(Date, 'now').mockReturnValue(bornMs);
        cluster.producer.sendHalf({ event, messageId, group, queue: to }, resolve);
        clock.mockRestore();
      });
      if (result.kind !== 'stored') throw result.error;
      if (list === 'topic') return void (await end(result.handle, 'commit'));
      await until(async () => {
        for await (const { half } of cluster.direct.reader[list](to.broker, to.topic)) {
          if (half.messageId === messageId) return true;
        }
      });
    },
    members: () => cluster.direct.brokers.producers(broker, group),
    run: (...extra) => cli.run(flags(extra)),
    start: (...extra) => cli.start(flags(extra)),
  };
}

/** Each key's distinct answers in a JSON log, in order. */
export function answers({ stderr }) {
  const byKey = {};
  for (const { event, key, answer, reason } of (stderr.match(/.+\n/g) ?? []).map((line) =>
    JSON.parse(line),
  )) {
    if (event === 'answer') byKey[key] = [...new Set([...(byKey[key] ?? []), `${answer} ${reason}`])];
  }
  return byKey;
}
