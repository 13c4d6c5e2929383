import { expect, test } from 'vitest';
import { shop } from '../support/shop.js';

test.concurrent('send --sql is checked before anything is sent', async (context) => {
  const { cli, send, number } = await shop(context);
  const file = cli.write('orders.jsonl', '{"key":"a","sku":"tea"}\n{"key":"b"}\n');
  const insert = 'INSERT INTO t_order VALUES (:key, :sku, 1)';
  for (const [args, text] of [
    [['--sql', 'INSERT INTO nowhere VALUES (:key)'], 'no such table'],
    [['--sql', `${insert}; COMMIT`], 'statement 2'],
    [['--sql', 'DROP TABLE stock'], 'cannot run here'],
    [['--sql', insert], 'line 2: the SQL uses :sku'],
    [['--sql', 'INSERT INTO t_order VALUES (?, ?, 1)'], 'parameter'],
    [['--sql', 'SELECT :key', '--script', 'unknown'], 'unknown:commit'],
  ]) {
    expect(await send('--file', file, ...args)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(text),
    });
  }
  expect(await number('SELECT COUNT(*) FROM rmqtx_events')).toBe(0);
});

test.concurrent('send --sql keeps the batch of an event that takes the transaction down', async (context) => {
  const { db, send, number } = await shop(context);
  await db.query("INSERT INTO t_order VALUES ('order-7', 'tea', 1)");
  const { json } = await send(
    '--count',
    '20',
    '--sql',
    "INSERT OR ROLLBACK INTO t_order VALUES (:key, 'cup', 1)",
  );
  expect(json).toMatchObject({ committed: 19, failed: 1 });
  expect(await number("SELECT COUNT(*) FROM t_order WHERE sku = 'cup'")).toBe(19);
});

test.concurrent('send --exec decides by exit code, gets the event as data, and never runs twice', async (context) => {
  const { cli, send, keys, visible, topic } = await shop(context);
  const hostile = '$(id);`id`';
  const rows = [hostile, 'no', 'odd', 'killed', 'slow'].map((key) =>
    JSON.stringify({ key, body: `of ${key}`, tag: 't' }),
  );
  const exec = `echo "$RMQTX_TOPIC $RMQTX_TAG $RMQTX_KEY $(cat)" >> log; echo noise
    case "$RMQTX_KEY" in no) exit 103 ;; odd) exit 3 ;; killed) kill -9 $$ ;; slow) sleep 600 ;; esac`;
  const args = ['--file', cli.write('orders.jsonl', rows.join('\n')), '--exec', exec, '--exec-timeout', '4s'];
  const first = await send(...args);
  expect(first.json).toMatchObject({ committed: 1, rolledBack: 1 });
  expect(first.code).toBe(4);
  for (const reason of ['exited with 3', 'SIGKILL', 'timeout']) expect(first.stderr).toContain(reason);
  expect(await send(...args)).toMatchObject({ code: 4, json: { skipped: 5 } });
  const log = cli.read('log').trim().split('\n');
  expect(log).toHaveLength(5);
  expect(log).toContain(`${topic} t ${hostile} of ${hostile}`);
  await cli.ok(['resolve', topic, 'odd', 'killed', 'slow', '--rollback']);
  await visible(1);
  expect(await keys()).toEqual([hostile]);
});

test.concurrent('send --exec stops at a mistyped command rather than hold every key', async (context) => {
  const { send, number } = await shop(context);
  expect(await send('--count', '500', '--exec', './no-such-command')).toMatchObject({
    code: 2,
    json: { error: { code: 'USAGE' } },
  });
  expect(await number('SELECT COUNT(*) FROM rmqtx_events')).toBeLessThan(20);
});

test.concurrent('send --exec runs no more commands at once than it may', async (context) => {
  const { cli, send } = await shop(context);
  const exec = 'echo 1 >> log; sleep 0.05; echo -1 >> log';
  expect((await send('--count', '12', '--exec', exec, '--max-in-flight', '3')).json).toMatchObject({
    committed: 12,
  });
  let running = 0;
  for (const step of cli.read('log').trim().split('\n')) {
    running += Number(step);
    expect(running).toBeLessThanOrEqual(3);
  }
});
