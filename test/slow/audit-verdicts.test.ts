import { expect, test } from 'vitest';
import { ALL_ORDERS, shop, WITH_TIMES } from '../e2e/audit-shop.js';
import { verdicts } from '../support/orders.js';

const HOUR_MS = 3_600_000;
const utcAgo = (ms) => new Date(Date.now() - ms).toISOString().slice(0, 19).replace('T', ' ');
const findingOf = ({ json }, key) => json.findings.find((each) => each.key === key);
const body = (text) => ({ body: Buffer.from(text) });

test.concurrent("another tag's message is no copy, and a mistyped tag is named", async (context) => {
  const { order, message, half, audit } = await shop(context);
  await order('o1', null, { tag: 'created' });
  await message('o1', { tag: 'PAID' });
  await order('o2', null, { tag: 'created' });
  await message('o2', { tag: 'created' });
  await half('o2', { tag: 'PAID' });
  const tagged = (tag) => audit(ALL_ORDERS, '--tag', tag);
  const [any, paid, mistyped, shipped] = await Promise.all([
    audit(),
    ...['PAID', 'paid', 'shipped'].map(tagged),
  ]);
  expect(any.json.findings).toMatchObject([{ key: 'o2', tag: 'created', verdict: 'duplicate', copies: 2 }]);
  expect(paid.json.findings).toMatchObject([{ key: 'o2', tag: 'PAID', verdict: 'pending' }]);
  expect(mistyped).toMatchObject({ code: 2, stderr: expect.stringMatching(/"created".*use --tag PAID/s) });
  expect(verdicts(shipped)).toEqual({ o1: 'lost', o2: 'lost' });
  expect(shipped.json.notes.join()).toContain('"PAID"');
});

test.concurrent('a lost key says whether it was never sent or rolled back', async (context) => {
  const { order, lose, row, run, audit, untilPending } = await shop(context);
  await order('fine');
  await lose('undone');
  row('unsent');
  await untilPending(0);
  const [json, csv] = await Promise.all([
    audit(),
    run(ALL_ORDERS, '--key-from', 'property:ORDER_ID', '-o', 'csv'),
  ]);
  expect(findingOf(json, 'undone')).toMatchObject({ verdict: 'lost', cause: 'rolled-back' });
  expect(findingOf(json, 'unsent')).toMatchObject({ verdict: 'lost', cause: 'never-sent' });
  expect(csv.stdout).toMatch(/undone.*rolled back by its producer/);
  expect(csv.stdout).toMatch(/unsent.*never sent/);
});

test.concurrent('a window in the wrong zone is not clean, and the right one is named', async (context) => {
  const { order, row, audit } = await shop(context);
  for (const id of ['o1', 'o2', 'o3']) await order(id, utcAgo(0));
  row('missing', utcAgo(0));
  const window = ['--since', '1h', '--time-zone', '+08:00'];
  const where = ' where created_at >= :since';
  const results = await Promise.all(
    [WITH_TIMES, WITH_TIMES + where, ALL_ORDERS + where].map((sql) => audit(sql, ...window)),
  );
  for (const result of results) {
    expect(result).toMatchObject({
      code: 4,
      json: { gaps: [{ hint: expect.stringContaining('--time-zone UTC') }] },
    });
  }
});

test.concurrent('a time that does not exist is named', async (context) => {
  const { cli, topic, audit } = await shop(context);
  for (const time of ['2027-02-31 10:00:00', '0000-00-00 00:00:00']) {
    expect(await audit(`select 'o1', '${time}'`)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(time),
    });
  }
  const since = await cli.run(['trace', topic, 'o1', '--since', '2020-02-31T10:00Z']);
  expect(since).toMatchObject({ code: 2, stderr: expect.stringContaining('no date 2020-02-31') });
});

test.concurrent("fastjson's maps and batches are read, and an unparsable body proves no absence", async (context) => {
  const { cli, topic, order, message, row, run } = await shop(context);
  await order('1', null, body('{"data":[{"oid":1,"items":{501:2}},{"oid":2},{"oid":9}]}'));
  row('2');
  row('3');
  const keyFrom = ['--key-from', 'json:/data/*/oid', '--json'];
  expect(verdicts(await run(ALL_ORDERS, ...keyFrom))).toEqual({ 3: 'lost', 9: 'phantom' });

  await message('3', { ...body('{"data":[{"oid":3'), properties: {} });
  const [audited, traced] = await Promise.all([
    run(ALL_ORDERS, ...keyFrom),
    cli.run(['trace', topic, '3', '--since', '5m', ...keyFrom]),
  ]);
  expect(verdicts(audited)).toEqual({ 3: 'unverified', 9: 'phantom' });
  expect(audited.json.gaps).toMatchObject([{ message: expect.stringContaining('ends inside its JSON') }]);
  expect(traced).toMatchObject({ code: 4, json: { copies: null } });
});

test.concurrent('a delayed message is pending, with its due time', async (context) => {
  const { cli, topic, order, delay, row, audit } = await shop(context);
  const dueMs = Math.round(Date.now() / 1000) * 1000 + HOUR_MS / 2;
  await order('fine');
  await delay('level', { DELAY: '16' });
  await delay('timer', { TIMER_DELIVER_MS: String(dueMs) });
  row('level');
  row('timer');
  const audited = await audit();
  expect(verdicts(audited)).toEqual({ level: 'pending', timer: 'pending' });
  for (const key of ['level', 'timer']) {
    const { json } = await cli.ok([
      'trace',
      topic,
      key,
      '--key-from',
      'property:ORDER_ID',
      '--since',
      '5m',
      '--json',
    ]);
    const [{ step, due }] = json.timeline;
    expect([step, findingOf(audited, key).detail]).toEqual(['pending', expect.stringContaining(due)]);
    expect(Math.abs(Date.parse(due) - dueMs)).toBeLessThan(300_000);
  }
});

test.concurrent('every consumer group is followed', async (context) => {
  const { topic, cluster, order, audit } = await shop(context);
  await order('o1');
  const { groups, reader } = cluster.direct;
  for (const [group, end] of [
    [`${topic}-behind`, 'min'],
    [`${topic}-done`, 'max'],
  ]) {
    await groups.ensure('broker-a', group);
    for (const queue of await reader.queues(topic))
      await groups.commitOffset(group, queue, (await reader.range(queue))[end]);
  }
  const { json } = await audit(
    ALL_ORDERS,
    '--consumer-group',
    `${topic}-behind`,
    '--consumer-group',
    `${topic}-done`,
  );
  expect(json.findings).toMatchObject([
    { verdict: 'unconsumed', detail: `group ${topic}-behind has not reached it` },
  ]);
});

test.concurrent('a file none of whose keys matches is called that first', async (context) => {
  const { cli, topic, message } = await shop(context);
  await message('1001', { key: '1001' });
  const { stderr } = await cli.run([
    'reconcile',
    topic,
    '--keys-file',
    cli.write('keys.txt', 'key\nNO1001\n'),
  ]);
  expect(stderr).toMatch(/No key of .* matches any message.*"NO1001".*"1001"/);
});
