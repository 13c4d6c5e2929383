import { connect } from '../../src/index.js';
import { until } from './cli.js';
import { shared } from './cluster.js';
import { freshDatabase } from './databases.js';
import { orders } from './orders.js';

/** A client with a topic of its own, whose ledger shares a database with the table `t_order`. */
export async function libraryShop(context, kind, options = {}) {
  const [{ topic, keys, messages }, database] = await Promise.all([
    orders(context),
    freshDatabase(context, kind),
  ]);
  await database.query(
    'CREATE TABLE t_order (id VARCHAR(64) PRIMARY KEY, quantity INT CHECK (quantity > 0))',
  );
  const client = await connect({ namesrv: shared.namesrv, ledger: database.location, ...options });
  context.onTestFinished(() => client.close());
  return {
    client,
    topic,
    messages,
    database,
    event: (key) => ({ topic, key, body: `order ${key}` }),
    rows: async () => (await database.query('SELECT id FROM t_order')).flat().sort(),
    delivered: (count) => until(async () => ((await keys()).length >= count ? keys() : undefined)),
  };
}
