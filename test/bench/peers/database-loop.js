// Workers that each take one event through half, database transaction and end. They use rmqtx's own
// transport, so that only the use of the database differs. Usage: NAMESRV TOPIC COUNT WORKERS BYTES URL
import { openCluster } from '../../../dist/broker/open.js';
import { end } from '../../../dist/jobs/settle/settle.js';
import { markerFor } from '../../../dist/model/marker.js';
import { connectTo } from '../../support/database-server.js';

const [namesrv, topic, count, workers, bytes, url] = process.argv.slice(2);
const body = Buffer.alloc(Number(bytes), 'x');
const insert = `INSERT INTO orders VALUES (${url.startsWith('postgres') ? '$1, $2' : '?, ?'})`;
const { producer } = await openCluster({ namesrv: namesrv.split(';') });
const queues = await producer.queues(topic);

const result = { committed: 0, failed: 0 };
let next = 0;
async function work() {
  const database = await connectTo(url);
  while (next < Number(count)) {
    const event = { topic, key: `order-${++next}`, body };
    const messageId = markerFor('0'.repeat(16), next);
    const message = { event, messageId, group: 'loop', queue: queues[next % queues.length] };
    const half = await new Promise((resolve) => producer.sendHalf(message, resolve));
    if (half.kind !== 'stored') {
      result.failed++;
      continue;
    }
    await database.query('BEGIN');
    await database.query(insert, [event.key, body.toString()]);
    await database.query('COMMIT');
    const ended = await end(half.handle, 'commit');
    result[ended.kind === 'acknowledged' ? 'committed' : 'failed']++;
  }
}
await Promise.all(Array.from({ length: Number(workers) }, work));
process.stdout.write(`${JSON.stringify(result)}\n`, () => process.exit(0));
