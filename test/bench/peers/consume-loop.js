// The usual idempotent consumer, with a SQLite commit a message, on rmqtx's reader. Usage: NAMESRV TOPIC DB
import Database from 'better-sqlite3';
import { openCluster } from '../../../dist/broker/open.js';
import { scanQueue } from '../../../dist/broker/scan.js';

const [namesrv, topic, file] = process.argv.slice(2);
const db = new Database(file);
db.pragma('journal_mode = wal');
db.pragma('synchronous = full');
db.exec('create table inbox(key text primary key) without rowid');
const remember = db.prepare('insert into inbox values (?) on conflict do nothing');
const deduct = db.prepare('update stock set quantity = quantity - ? where sku = ?');
const apply = db.transaction(({ keys, body }) => {
  const { sku, quantity } = JSON.parse(body);
  if (remember.run(keys).changes === 1) deduct.run(quantity, sku);
});

const cluster = await openCluster({ namesrv: [namesrv] });
for (const queue of await cluster.direct.reader.queues(topic)) {
  const { min, max } = await cluster.direct.reader.range(queue);
  for await (const messages of scanQueue(cluster.direct.reader, queue, min, max)) messages.forEach(apply);
}
db.close();
await cluster.close();
