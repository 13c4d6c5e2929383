import { readdirSync } from 'node:fs';
import Sqlite from 'better-sqlite3';
import { expect, test } from 'vitest';
import { until, workspace } from '../support/cli.js';
import { orders } from '../support/orders.js';

const PRUNE = ['ledger', 'prune', '--older-than', '0s', '--json'];
const lines = (text) => text.trimEnd().split('\n');

test.concurrent('only init creates a ledger, and twice is harmless', async (context) => {
  const cli = workspace(context);
  for (const args of [['ledger', 'export', '--json'], ['ledger', 'backup', 'b.db', '--json'], PRUNE]) {
    expect(await cli.run(args)).toMatchObject({ code: 2, json: { error: { code: 'LEDGER_NOT_FOUND' } } });
  }
  expect(readdirSync(cli.dir)).toEqual([]);
  const { json, stderr } = await cli.ok(['ledger', 'init', '--json']);
  expect(json).toMatchObject({ created: true, ledger: cli.path('rmqtx.db') });
  expect(stderr).toContain(cli.path('rmqtx.db'));
  expect((await cli.ok(['ledger', 'init', '--json'])).json).toEqual({ ...json, created: false });
  expect((await cli.ok(['ledger', 'export', '--json'])).json).toEqual({ events: [] });
});

test.concurrent("the printed schema makes a working ledger; a server's backup names its tool", async (context) => {
  const { cli, send } = await orders(context);
  const { stdout } = await cli.ok(['ledger', 'schema']);
  new Sqlite(cli.path('rmqtx.db')).exec(stdout).exec(stdout).close();
  expect(await send('--count', '2')).toMatchObject({ code: 0, json: { committed: 2 }, stderr: '' });

  const refused = await cli.run(['ledger', 'backup', 'b', '--ledger', 'postgres://me:s3cret@127.0.0.1/shop']);
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining('pg_dump') });
  expect(refused.stderr).not.toContain('s3cret');
});

test.concurrent('export prints every format, and keeps text as text', async (context) => {
  const { cli, send, topic, messages } = await orders(context);
  cli.write('binary', Buffer.from([0xff, 0]));
  await send('--key', '=1+1', '--body', 'a,"b"\n\u001b[2J订单', '--tag', 'T', '--property', 'p=q');
  await send('--key', 'raw', '--body', '@binary', '--script', 'unknown');
  const run = (...args) => cli.ok(['ledger', 'export', ...args]);

  const [{ messageId }] = await until(async () => ((await messages()).length > 0 ? messages() : undefined));
  expect((await run('--payloads', '--json')).json.events).toMatchObject([
    {
      topic,
      key: '=1+1',
      decision: 'commit',
      messageId,
      tag: 'T',
      properties: { p: 'q' },
      bodyEncoding: 'utf8',
    },
    { key: 'raw', state: 'held', decision: null, body: '/wA=', bodyEncoding: 'base64' },
  ]);
  expect(JSON.parse((await run(topic, '--state', 'held', '-o', 'jsonl')).stdout)).toMatchObject({
    key: 'raw',
  });
  expect(lines((await run('-o', 'csv')).stdout)).toMatchObject([
    'topic,key,state,decision,messageId,started,changed',
    expect.stringContaining(`${topic},"'=1+1",acknowledged,commit`),
    expect.stringContaining(',raw,held,,'),
  ]);
  const table = (await run('--payloads')).stdout;
  expect(lines(table)).toHaveLength(3);
  expect(table).toContain('\\u001b[2J订单');
  expect((await cli.run(['ledger', 'export', 'Other', '--json'])).json.error.code).toBe('TOPIC_NOT_FOUND');
});
