import { AsyncLocalStorage } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { sql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import { DataSource, EntitySchema } from 'typeorm';
import { expect, test } from 'vitest';
import { connect } from '../../src/index.js';
import { until } from '../support/cli.js';
import { shared } from '../support/cluster.js';
import { onEachDatabase, onEachServer } from '../support/databases.js';
import { shop, times } from '../support/shop.js';

const RECORD = "INSERT INTO t_order VALUES (:key, 'tea', 1)";
const ORDERS = 'SELECT order_id FROM t_order ORDER BY 1';

async function consumer(context, kind, keys) {
  const made = await shop(context, kind);
  const { topic, group, db } = made;
  await made.publish(
    keys.map((key) => ({ key, body: key, properties: { ORDER_ID: `id-${key}` }, queueId: 0 })),
  );
  const client = await connect({ namesrv: shared.namesrv, ledger: db.location });
  context.onTestFinished(() => client.close());
  const run = (options, apply) =>
    client.consume({ topic, group, untilIdleMs: 0, backoffMs: 1, ...options }, apply);
  return { ...made, client, run };
}

onEachDatabase('apply', (kind) => {
  test.concurrent("has its caller's context, and takes its key from where it is told", async (context) => {
    const { run, column } = await consumer(context, kind, ['a', 'b']);
    const tenant = new AsyncLocalStorage();
    const seen = [];
    const apply = async ({ key }, tx) => {
      seen.push(tenant.getStore());
      tenant.enterWith(`left by ${key}`);
      await tx.query(RECORD, { key });
    };
    await tenant.run('mine', () => run({ keyFrom: 'property:ORDER_ID' }, apply));
    expect(seen).toEqual(['mine', 'mine']);
    expect(await column(ORDERS)).toEqual(['id-a', 'id-b']);
  });

  test.concurrent('that hangs uses a try, is undone and is parked', async (context) => {
    const { run, column } = await consumer(context, kind, ['a', 'hangs', 'b']);
    const notices = [];
    const options = { applyWithinMs: 3000, maxTries: 2, observe: (notice) => notices.push(notice) };
    const summary = await run(options, async ({ key }, tx) => {
      await tx.query(RECORD, { key });
      if (key === 'hangs') await new Promise(() => {});
    });
    expect(summary).toMatchObject({ received: 3, applied: 2, parked: 1 });
    expect(notices.filter(({ kind }) => kind === 'failed')).toMatchObject(
      [1, 2].map((tries) => ({ key: 'hangs', tries, reason: expect.stringContaining('did not finish') })),
    );
    expect(await column(ORDERS)).toEqual(['a', 'b']);
  });
});

onEachServer('apply', (kind) => {
  test.concurrent('that takes 32 s and throws holds up only its own key, and is parked', async (context) => {
    const { run, publish, column } = await consumer(context, kind, ['slow', 'a']);
    const running = run({ maxTries: 1 }, async ({ key, tag }, tx) => {
      if (key === 'slow' && tag === undefined) throw await sleep(32_000, new Error('too late'));
      await tx.query(RECORD, { key });
    });
    await publish([
      { key: 'slow', tag: 'paid', body: 'x', queueId: 0 },
      { key: 'b', body: 'x', queueId: 0 },
    ]);
    await until(async () => (await column(ORDERS)).length >= 2);
    expect(await column(ORDERS)).toEqual(['a', 'b']);
    const summary = await running;
    expect(summary).toMatchObject({ applied: 3, parked: 1 });
  });

  test.concurrent('is stopped by close, and comes again', async (context) => {
    const { run, client, consume } = await consumer(context, kind, ['hangs']);
    let started = false;
    const running = run({ applyWithinMs: 600_000 }, () => {
      started = true;
      return new Promise(() => {});
    });
    await until(() => started);
    await client.close();
    expect(await running).toMatchObject({ applied: 0, parked: 0, retrying: 0 });
    expect((await consume('--sql', RECORD)).json).toMatchObject({ applied: 1 });
  });

  test.concurrent('takes effect once, though two consumers get copies at the same time', async (context) => {
    const { run, publish, db, column } = await consumer(context, kind, []);
    await db.query('CREATE TABLE effects (what VARCHAR(9))');
    const stop = new AbortController();
    const held = [0, 0];
    const pair = times(2, (index) => {
      const observe = (notice) => notice.kind === 'queues' && held.splice(index, 1, notice.held);
      return run({ untilIdleMs: undefined, signal: stop.signal, observe }, ({ key }, tx) =>
        tx.query('INSERT INTO effects VALUES (:key)', { key }),
      );
    });
    await until(() => held.join() === '2,2');
    await publish(times(120, (index) => ({ key: `k${index >> 2}`, body: 'x' })));
    await run({}, ({ key }, tx) => tx.query('INSERT INTO effects VALUES (:key)', { key }));
    stop.abort();
    expect(await Promise.all(pair)).toMatchObject(Array(2).fill({ parked: 0, retrying: 0 }));
    expect((await column('SELECT what FROM effects')).sort()).toEqual(
      times(30, (index) => `k${index}`).sort(),
    );
  });

  if (kind !== 'postgres') return;
  test.concurrent('may use the transactions of TypeORM and Drizzle, and keeps its settings to itself', async (context) => {
    const keys = times(10, (index) => `k${index}`);
    const { run, db, column } = await consumer(context, kind, keys);
    await db.query('CREATE TABLE effects (id SERIAL PRIMARY KEY, what TEXT)');
    const columns = { id: { type: 'int', primary: true, generated: true }, what: { type: 'text' } };
    const entities = [new EntitySchema({ name: 'effects', columns })];
    const source = await new DataSource({ type: 'postgres', url: db.location, entities }).initialize();
    context.onTestFinished(() => source.destroy());
    const tenants = [];
    const summary = await run({}, async ({ key, failures }, tx) => {
      tenants.push((await tx.query("SELECT current_setting('app.tenant', true)"))[0][0] || null);
      await tx.query("SELECT set_config('app.tenant', :key, true)", { key });
      const runner = Object.assign(source.createQueryRunner(), { databaseConnection: tx.connection });
      await runner.manager.save('effects', { what: `${key} typeorm` });
      await drizzle(tx.connection).transaction((inner) =>
        inner.execute(sql`INSERT INTO effects (what) VALUES (${`${key} drizzle`})`),
      );
      if (key === 'k4' && failures < 2) throw new Error('not yet');
    });
    expect(summary).toMatchObject({ applied: 10, parked: 0 });
    expect(tenants).toEqual(Array(12).fill(null));
    expect(await column('SELECT what FROM effects ORDER BY 1')).toEqual(
      keys.flatMap((key) => [`${key} drizzle`, `${key} typeorm`]),
    );
  });
});
