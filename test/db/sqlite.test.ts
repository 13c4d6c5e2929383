import Driver from 'better-sqlite3';
import { expect, test } from 'vitest';
import { openDatabase } from '../../src/db/open.js';
import { systemClock } from '../../src/util/clock.js';
import { collect } from '../broker/remoting/client.js';
import { workspace } from '../support/cli.js';

test('a stream waits for a writer that has locked a file with no WAL', async (context) => {
  const path = workspace(context).path('shop.db');
  const writer = new Driver(path).exec("CREATE TABLE orders (id TEXT); INSERT INTO orders VALUES ('a')");
  let waits = 0;
  const clock = {
    ...systemClock,
    async sleep() {
      if (++waits === 2) writer.exec('COMMIT');
    },
  };
  const db = await openDatabase(path, { readOnly: true }, clock);
  context.onTestFinished(() => db.close().then(() => void writer.close()));

  writer.exec("BEGIN EXCLUSIVE; INSERT INTO orders VALUES ('b')");
  const batches = await collect(db.stream({ pieces: ['SELECT id FROM orders'], names: [] }, []));
  expect([waits, batches]).toEqual([2, [[['a'], ['b']]]]);
});
