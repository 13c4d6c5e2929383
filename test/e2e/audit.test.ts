import { once } from 'node:events';
import { existsSync, utimesSync } from 'node:fs';
import { createServer } from 'node:net';
import { expect, test } from 'vitest';
import { verdicts } from '../support/orders.js';
import { ALL_ORDERS, shop, WITH_TIMES } from './audit-shop.js';

const HOUR_MS = 3_600_000;
const wall = (agoMs, aheadMs = 0) =>
  new Date(Date.now() - agoMs + aheadMs).toISOString().slice(0, 19).replace('T', ' ');

test.concurrent('an audit gives each verdict, keeps big ids exact, and makes no ledger', async (context) => {
  const { cli, order, message, lose, half, row, audit, untilPending } = await shop(context);
  await order(9007199254740993n);
  await order('订单-1');
  await order('twice');
  await message('twice');
  await message('9007199254740992');
  await message('keyless', { properties: {} });
  await lose('gone');
  row('ancient', wall(400 * 24 * HOUR_MS));
  await untilPending(0);
  await half('waiting');
  row('waiting');

  const result = await audit(WITH_TIMES);
  expect(verdicts(result)).toEqual({
    twice: 'duplicate',
    '9007199254740992': 'phantom',
    gone: 'lost',
    waiting: 'pending',
    ancient: 'expired',
  });
  expect(result).toMatchObject({ code: 3, json: { complete: false, counts: { delivered: 2, foreign: 1 } } });
  expect(result.json.notes.join()).toContain('Consumers were not checked');
  expect(existsSync(cli.path('rmqtx.db'))).toBe(false);
});

test.concurrent('a running service raises no alarm', async (context) => {
  const { order, audit } = await shop(context);
  await order('first');
  let running = true;
  let orders = 1;
  const service = async () => {
    while (running) await order(`order-${orders++}`);
  };
  const [, result] = await Promise.all([service(), audit().finally(() => (running = false))]);
  expect(result).toMatchObject({ code: 0, json: { complete: true, findings: [] } });
  expect(result.json.counts.delivered).toBeLessThan(orders);
});

test.concurrent("a window is bound in the table's zone, and its edges make no phantom", async (context) => {
  const { order, message, row, audit } = await shop(context);
  const beijing = (agoMs) => wall(agoMs, 8 * HOUR_MS);
  await order('inside', beijing(60_000));
  await order('paid-late', beijing(2 * HOUR_MS));
  await order('paid-very-late', beijing(900 * HOUR_MS));
  await message('stray');
  row('before', beijing(3 * HOUR_MS));
  row('missing', beijing(HOUR_MS / 2));

  const window = ['--since', '1h', '--time-zone', 'Asia/Shanghai'];
  const results = await Promise.all([
    audit(`${ALL_ORDERS} where created_at >= :since and created_at < :until`, ...window),
    audit(WITH_TIMES, ...window),
  ]);
  for (const result of results) {
    expect(verdicts(result)).toEqual({ stray: 'phantom', missing: 'lost' });
    expect(result.json).toMatchObject({ counts: { delivered: 1 }, window: { timeZone: 'Asia/Shanghai' } });
  }
});

test.concurrent('a wrong place for the key is refused, and the right one named', async (context) => {
  const { order, run } = await shop(context);
  await order('A1', null, { body: Buffer.from('text'), properties: { trace: 't', ORDER_ID: 'A1' } });
  const [none, other] = await Promise.all([run(ALL_ORDERS), run(ALL_ORDERS, '--key-from', 'property:trace')]);
  for (const { code, stderr } of [none, other]) {
    expect(code).toBe(2);
    expect(stderr).toContain('use --key-from property:ORDER_ID');
  }
});

test.concurrent('a key file names its header, and is no judge of later messages', async (context) => {
  const { cli, topic, message } = await shop(context);
  for (const key of ['1001 user-7', '1002 user-7', '1003 user-8', '=1+1\u001b[2J'])
    await message(key, { key });
  const path = cli.write('keys.txt', 'order_id\n1001\n1002\n');
  const fresh = await cli.run(['reconcile', topic, '--keys-file', path, '--until', '0s', '-o', 'csv']);
  expect(fresh.code).toBe(3);
  expect(fresh.stderr).toContain('"order_id", was taken as a header');
  expect(fresh.stdout.trim().split('\n')).toHaveLength(3);
  expect(fresh.stdout).toContain('1003 user-8,phantom');
  expect(fresh.stdout).toContain("'=1+1");

  utimesSync(path, 1e9, 1e9);
  const stale = await cli.run(['reconcile', topic, '--keys-file', path]);
  expect(stale.code).toBe(4);
  expect(stale.stdout).toMatch(/=1\+1\\u001b\[2J\W+(verdict +)?unverified/);
});

test.concurrent('queries that write, or that compare numbers with text, are refused', async (context) => {
  const { order, audit } = await shop(context);
  await order('A1', Date.now());
  const [writing, text, numbers] = await Promise.all([
    audit('with x as (select 1) delete from t_order returning order_id'),
    audit(`${ALL_ORDERS} where created_at >= :since`, '--since', '1h'),
    audit(`${ALL_ORDERS} where created_at >= :since_ms`, '--since', '1h'),
  ]);
  expect(writing.json.error.message).toContain('readonly');
  expect(text).toMatchObject({ code: 2, json: { error: { hint: expect.stringContaining(':since_ms') } } });
  expect(numbers).toMatchObject({ code: 0, json: { counts: { delivered: 1 } } });
});

test.concurrent('a broker that cannot be read leaves rows unverified, never lost', async (context) => {
  const { cluster, order, audit } = await shop(context);
  await order('A1');
  const hangUp = createServer((socket) => socket.destroy()).listen(0, '127.0.0.1');
  context.onTestFinished(() => void hangUp.close());
  await once(hangUp, 'listening');
  const [{ address }] = await cluster.direct.brokers.list();
  const result = await audit(ALL_ORDERS, '--address-map', `${address}=127.0.0.1:${hangUp.address().port}`);
  expect(verdicts(result)).toEqual({ A1: 'unverified' });
  expect(result).toMatchObject({ code: 4, json: { complete: false } });
});

test.concurrent('a relayed outbox audits clean', async (context) => {
  const { cli, topic, sql, run } = await shop(context);
  sql(`create table message_record (id integer primary key, biz_id, topic, content, status default 0, retry_count default 0);
    insert into message_record (biz_id, topic, content) values ('a', '${topic}', 'x'), ('a', '${topic}', 'y')`);
  await cli.ok(['relay', '--db', 'shop.db', '--until-idle', '100ms']);
  const query = 'select id from message_record where status = 1';
  const result = await run(query, '--key-from', 'property:OUTBOX_ID', '--json');
  expect(result).toMatchObject({ code: 0, json: { counts: { delivered: 2 } } });
});
