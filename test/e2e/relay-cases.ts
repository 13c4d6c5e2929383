import { expect, test } from 'vitest';
import { createTopic } from '../../src/jobs/topic/topic.js';
import { groupBy } from '../../src/util/collections.js';
import { until } from '../support/cli.js';
import { uniqueTopic } from '../support/cluster.js';
import { kindOf } from '../support/databases.js';
import { shop, times } from '../support/shop.js';

const WAITING = 'SELECT COUNT(*) FROM message_record WHERE status = 0';

/** Each business id's bodies in the order of the topic. It fails if an id is spread over queues. */
export async function bodiesByBizId({ cluster, topic }) {
  const found = {};
  for (const queue of await cluster.direct.reader.queues(topic)) {
    const messages = [];
    for (
      let offset = 0, { max } = await cluster.direct.reader.range(queue);
      offset < max;
      offset = messages.length
    ) {
      messages.push(...(await cluster.direct.reader.pull(queue, offset, 32)).messages);
    }
    for (const [bizId, some] of groupBy(messages, ({ properties }) => properties.BIZ_ID)) {
      expect(found).not.toHaveProperty([bizId]);
      found[bizId] = some.map(({ body }) => String(body));
    }
  }
  return found;
}

/** What `relay` must do on every database. */
export function relayCases(server) {
  const kind = kindOf(server);
  test.concurrent('a row with a lower id that commits later is relayed too', async (context) => {
    const { db, cli, topic, keys, visible } = await shop(context, server);
    const add = (id) =>
      db.query(
        `INSERT INTO message_record (id, biz_id, topic, content) VALUES (${id}, 'o ${id}', '${topic}', 'x')`,
      );
    const relay = cli.start(['relay', '--json']);
    await add(2);
    await visible(1);
    await add(1);
    await visible(2);
    expect(await relay.kill()).toMatchObject({ code: 0, json: { sent: 2, waiting: 0 } });
    expect(await keys()).toEqual(['o%201:1', 'o%202:2']);
  });

  test.concurrent('of two relays one publishes, in order, and the other takes over when it dies', async (context) => {
    const made = await shop(context, server);
    const { cli, outbox, number, visible } = made;
    const first = cli.start(['relay']);
    await first.waitFor('publishing');
    const schema =
      { sqlite: 'main', postgres: 'public' }[kind] ?? new URL(made.db.location).pathname.slice(1);
    const second = cli.start(['relay', '--json', '--table', `${schema}.message_record`]);
    await second.waitFor('standing by');
    await outbox(times(600, (index) => [`o${index % 20}`, Math.floor(index / 20)]));
    await until(async () => (await number(WAITING)) === 0);
    await first.kill('SIGKILL');
    await outbox(times(200, (index) => [`o${index % 20}`, 30 + Math.floor(index / 20)]));
    await visible(800);
    expect((await second.kill()).json).toMatchObject({ sent: 200, waiting: 0 });
    expect(Object.values(await bodiesByBizId(made))).toEqual(times(20, () => times(40, String)));
  });

  test.concurrent('one bad row among 100 is parked with its reason, and can be retried', async (context) => {
    const { outbox, relay, cli, db, keys, visible } = await shop(context, server);
    await outbox(times(100, (index) => [`o${index}`, index === 41 ? '' : 'x']));
    expect(await relay()).toMatchObject({ code: 1, json: { sent: 99, parked: 1, waiting: 0 } });
    expect((await cli.ok(['relay', '--parked', '--json'])).json.parked).toEqual([
      { id: '42', bizId: 'o41', tries: 1, reason: expect.stringContaining('is empty') },
    ]);
    await db.query("UPDATE message_record SET content = 'mended' WHERE status = 2");
    expect((await cli.ok(['relay', '--retry-parked', '4', '42x', '--json'])).json).toEqual({ retrying: 0 });
    expect(await relay('--retry-parked')).toMatchObject({ code: 0, json: { sent: 1 } });
    await visible(100);
    expect(new Set(await keys()).size).toBe(100);
  });

  test.concurrent("a stuck business id's later rows wait in order while others go on", async (context) => {
    const made = await shop(context, server);
    const { outbox, relay, cluster, db, visible } = made;
    const missing = uniqueTopic();
    await outbox([
      ['stuck', 1],
      ['stuck', 2, missing],
      ['free', 1],
      ['stuck', 3],
      ['free', 2],
      ['stuck', 4],
    ]);
    const first = await relay('--max-tries', '3', '--backoff', '10ms');
    expect(first).toMatchObject({ code: 1, json: { sent: 3, parked: 1, waiting: 2 } });
    expect(first.stderr).toMatch(
      /next try in 10ms.*next try in 20ms.*parked after 3 tries: topic .* does not exist/s,
    );
    expect(await db.query('SELECT status, retry_count FROM message_record WHERE id = 2')).toEqual([
      ['2', '3'],
    ]);
    expect(await relay()).toMatchObject({ code: 4, json: { sent: 0, waiting: 2 } });

    await createTopic(cluster, missing, { queues: 1 });
    expect(await relay('--retry-parked', '2')).toMatchObject({ code: 0, json: { sent: 3 } });
    await visible(5);
    expect(await bodiesByBizId(made)).toEqual({ stuck: ['1', '3', '4'], free: ['1', '2'] });
  });

  test.concurrent('mapped columns may have any name, and ids and bodies stay exact', async (context) => {
    const { db, relay, topic, messages, visible } = await shop(context, server);
    const quoted = (name) =>
      kind === 'mysql' ? `\`${name.replaceAll('`', '``')}\`` : `"${name.replaceAll('"', '""')}"`;
    const odd = 'a"; `b\' --';
    const bytes = { sqlite: 'BLOB', postgres: 'BYTEA', mysql: 'LONGBLOB' }[kind];
    const hex = (text) => (kind === 'postgres' ? `'\\x${text}'` : `X'${text}'`);
    const table = quoted('Out Box');
    await db.query(
      `CREATE TABLE ${table} (${quoted('order')} BIGINT PRIMARY KEY, ${quoted(odd)} BIGINT, payload ${bytes}, 类型 VARCHAR(9), state VARCHAR(9), n INTEGER)`,
    );
    const large = 'ab'.repeat(100_000);
    await db.query(`INSERT INTO ${table} VALUES (9007199254740992, 5, ${hex('00')}, NULL, 'BAD', 0),
      (9007199254740993, 9007199254740995, ${hex('ff005c')}, '新', 'NEW', NULL), (9007199254740994, NULL, ${hex(large)}, NULL, 'NEW', 0)`);
    const roles = [
      'id=order',
      `biz_id=${odd}`,
      'content=payload',
      'tag=类型',
      'status=state',
      'retry_count=n',
    ];
    const flags = [
      '--table',
      'Out Box',
      '--topic',
      topic,
      '--statuses',
      'NEW,DONE,BAD',
      ...roles.flatMap((role) => ['--column', role]),
    ];
    expect(await relay(...flags)).toMatchObject({ code: 0, json: { sent: 2 } });
    expect((await db.query(`SELECT state FROM ${table} ORDER BY ${quoted('order')}`)).flat()).toEqual([
      'BAD',
      'DONE',
      'DONE',
    ]);
    await visible(2);
    expect((await messages()).map(({ keys, tag, body }) => [keys, tag, body.toString('hex')]).sort()).toEqual(
      [
        ['9007199254740994', undefined, large],
        ['9007199254740995:9007199254740993', '新', 'ff005c'],
      ],
    );
    expect(await relay(...flags.map((flag) => flag.replace('=payload', '=nothing')))).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('nothing'),
    });
  });

  test.concurrent('text and JSON columns go out as UTF-8', async (context) => {
    const { db, relay, topic, messages, visible } = await shop(context, server);
    const [text, json] = {
      sqlite: ['TEXT', 'TEXT'],
      postgres: ['TEXT', 'JSONB'],
      mysql: ['TEXT CHARACTER SET gbk', 'JSON'],
    }[kind];
    await db.query(`ALTER TABLE message_record ADD note ${text}`);
    await db.query(`ALTER TABLE message_record ADD doc ${json}`);
    const doc = '{"n": 9007199254740993}';
    await db.query(
      `INSERT INTO message_record (biz_id, topic, content, note, doc) VALUES ('o', '${topic}', '', '订单', '${doc}')`,
    );
    await relay('--column', 'content=note');
    await db.query('UPDATE message_record SET status = 0');
    await relay('--column', 'content=doc', '--column', 'order=create_time');
    await visible(2);
    expect((await messages()).map(({ body }) => String(body))).toEqual(['订单', doc]);
  });

  test.concurrent('binary ids are UUIDs and keep their order, and a status may be one bit', async (context) => {
    const made = await shop(context, server);
    const { db, cli, relay, topic, keys, visible } = made;
    const [binary, bit, zero] = {
      sqlite: ['BLOB', 'INTEGER CHECK (status < 2)', '0'],
      postgres: ['BYTEA', 'BOOLEAN', 'FALSE'],
      mysql: ['BINARY(16)', 'BIT(1)', '0'],
    }[kind];
    const uuid = (last) => `00ff1234-5678-4abc-9def-0123456789a${last}`;
    const bytes = (last) => `${kind === 'postgres' ? `'\\x` : `X'`}${uuid(last).replaceAll('-', '')}'`;
    await db.query(
      `CREATE TABLE outbox (id ${binary} PRIMARY KEY, biz_id ${binary}, content TEXT, status ${bit}, retry_count INT)`,
    );
    const rows = times(
      6,
      (index) => `(${bytes(index)}, ${bytes('f')}, '${index === 4 ? '' : index}', ${zero}, 0)`,
    );
    await db.query(`INSERT INTO outbox VALUES ${rows.join()}`);
    const flags = [
      '--table',
      'outbox',
      '--topic',
      topic,
      ...(kind === 'sqlite' ? ['--statuses', '0,1'] : []),
    ];

    expect(await relay(...flags)).toMatchObject({ code: 1, json: { sent: 4, parked: 1, waiting: 1 } });
    expect((await cli.ok(['relay', '--parked', '--json', ...flags])).json.parked).toMatchObject([
      { id: uuid(4), bizId: uuid('f'), reason: expect.stringContaining('is empty') },
    ]);
    await db.query(`UPDATE outbox SET content = '4' WHERE content = ''`);
    expect(await relay(...flags, '--retry-parked', uuid(4))).toMatchObject({ code: 0, json: { sent: 2 } });
    await visible(6);
    expect(await bodiesByBizId(made)).toEqual({ [uuid('f')]: times(6, String) });
    expect(await keys()).toEqual(times(6, (index) => `${uuid('f')}:${uuid(index)}`));
  });

  test.concurrent('a row in an unknown status is named, and holds its business id', async (context) => {
    const { db, outbox, relay, keys, visible } = await shop(context, server);
    await outbox([
      ['o1', 1],
      ['o1', 2],
      ['o2', 3],
    ]);
    await db.query('UPDATE message_record SET status = 7 WHERE id = 1');
    expect(await relay()).toMatchObject({
      code: 4,
      json: { sent: 1, waiting: 1, unknown: 1 },
      stderr: expect.stringContaining('1 row in \\"7\\"'),
    });
    await visible(1);
    expect(await keys()).toEqual(['o2:3']);
    expect(await relay('--statuses', '0,1,2,7')).toMatchObject({ code: 0, json: { sent: 1, unknown: 0 } });
  });
}
