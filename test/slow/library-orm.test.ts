import { sql } from 'drizzle-orm';
import { drizzle as drizzleSqlite } from 'drizzle-orm/better-sqlite3';
import { drizzle as drizzleMysql } from 'drizzle-orm/mysql2';
import { drizzle as drizzlePostgres } from 'drizzle-orm/node-postgres';
import { DataSource, EntitySchema } from 'typeorm';
import { test } from 'vitest';
import { onEachDatabase, onEachServer } from '../support/databases.js';
import { libraryShop } from '../support/library.js';

const Order = new EntitySchema({
  name: 'Order',
  tableName: 't_order',
  columns: { id: { type: String, primary: true }, quantity: { type: Number } },
});

/** Each order is saved in a transaction of the ORM's, and some are then rejected, while others are under way. */
async function expectOnlyAcceptedOrders({ expect }, { client, event, rows, delivered }, save) {
  const accepted = ['a', 'c', 'e'];
  const work = (key) => async (tx) => {
    await save(tx.connection, key);
    if (!accepted.includes(key)) throw new Error('out of stock');
  };
  const results = await Promise.allSettled([...'abcde'].map((key) => client.transact(event(key), work(key))));
  expect(results.map(({ value, reason }) => value?.outcome ?? reason.message).join()).toBe(
    'committed,out of stock,committed,out of stock,committed',
  );
  expect([await rows(), await delivered(3)]).toEqual([accepted, accepted]);
}

onEachDatabase('transact', (kind) => {
  test.concurrent("contains Drizzle's transaction()", async (context) => {
    const drizzle = { sqlite: drizzleSqlite, postgres: drizzlePostgres, mysql: drizzleMysql }[kind];
    await expectOnlyAcceptedOrders(context, await libraryShop(context, kind), (client, key) =>
      drizzle({ client }).transaction((tx) =>
        tx[kind === 'sqlite' ? 'run' : 'execute'](sql`INSERT INTO t_order VALUES (${key}, 1)`),
      ),
    );
  });
});

onEachServer('transact', (kind) => {
  test.concurrent("contains TypeORM's save()", async (context) => {
    const shop = await libraryShop(context, kind);
    const source = await new DataSource({
      type: kind,
      url: shop.database.location,
      entities: [Order],
    }).initialize();
    context.onTestFinished(() => source.destroy());
    await expectOnlyAcceptedOrders(context, shop, (connection, id) => {
      const runner = source.createQueryRunner();
      runner.databaseConnection = kind === 'mysql' ? connection.connection : connection;
      return runner.manager.save(Order, { id, quantity: 1 });
    });
  });
});
