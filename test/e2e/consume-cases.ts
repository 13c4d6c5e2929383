import { expect, test } from 'vitest';
import { until } from '../support/cli.js';
import { DEDUCT, order, shop, times } from '../support/shop.js';

const TEA = "SELECT quantity FROM stock WHERE sku = 'tea'";

/** What `consume --sql` must do on every database. */
export function consumeCases(kind) {
  test.concurrent('applies each key once for each group, and reports its progress', async (context) => {
    const { publish, consume, number, cluster, topic, group, cli } = await shop(context, kind);
    // Keys that a careless collation would merge.
    const keys = ['a', 'A', 'á', '007', '7', '订单-1'];
    await publish([...keys, 'a', '7'].map((key) => order(key, 'tea', 1)));
    expect((await consume(...DEDUCT)).json).toMatchObject({ received: 8, applied: 6, duplicates: 2 });
    await publish([order('A', 'tea', 1), order('b', 'tea', 1)]);
    expect((await consume(...DEDUCT)).json).toMatchObject({ received: 2, applied: 1, duplicates: 1 });
    expect((await consume(...DEDUCT, '--from-start')).json).toMatchObject({ received: 10, applied: 0 });
    expect(await number(TEA)).toBe(93);
    for (const queue of await cluster.direct.reader.queues(topic)) {
      expect(await cluster.direct.reader.groupOffset(group, queue)).toBe(
        (await cluster.direct.reader.range(queue)).max,
      );
    }
    await cli.ok(['consume', topic, '--group', `${group}-2`, '--until-idle', '0s', ...DEDUCT]);
    expect(await number(TEA)).toBe(86);
  });

  test.concurrent('a failing message is undone, retried, parked, listed and retried again', async (context) => {
    const { publish, consume, number, column, db, cli, consumeArgs } = await shop(context, kind);
    const messages = [
      order('before', 'tea', 1),
      order('bad', 'pot', 3),
      order('after', 'tea', 2),
      { key: 'text', body: 'no json' },
    ];
    await publish(messages.map((message) => ({ ...message, queueId: 0 })));
    const sql = [
      '--sql',
      `INSERT INTO t_order VALUES (:key, :SKU, :quantity); UPDATE stock SET quantity = quantity - :quantity WHERE sku = :sku`,
    ];
    const first = await consume(...sql, '--max-tries', '3', '--backoff', '20ms');
    expect(first).toMatchObject({ code: 1, json: { applied: 2, parked: 2, retrying: 0 } });
    expect(first.stderr).toMatch(
      /bad: failed, next try in 20ms.*bad: failed, next try in 40ms.*bad: parked/s,
    );
    expect(await column('SELECT order_id FROM t_order ORDER BY 1')).toEqual(['after', 'before']);
    expect((await cli.ok(consumeArgs('--parked'))).json.parked).toMatchObject([
      { key: 'bad', tries: 3, reason: expect.stringMatching(/check constraint/i) },
      { key: 'text', reason: expect.stringContaining(':SKU') },
    ]);

    await db.query("UPDATE stock SET quantity = 10 WHERE sku = 'pot'");
    expect(await consume(...sql, '--retry-parked', 'bad')).toMatchObject({ code: 0, json: { applied: 1 } });
    expect(await number("SELECT quantity FROM stock WHERE sku = 'pot'")).toBe(7);
    expect((await cli.ok(consumeArgs('--retry-parked'))).json).toEqual({ retrying: 1 });
  });

  test.concurrent('binds exact digits, and parks a message without a key until --key-from finds one', async (context) => {
    const { publish, consume, db, topic } = await shop(context, kind);
    await db.query(
      'CREATE TABLE seen (k VARCHAR(40), n BIGINT, price VARCHAR(9), tag VARCHAR(9), topic VARCHAR(40), note TEXT)',
    );
    const note = "it's; -- \\ :key";
    await publish([
      { body: `{"id":9007199254740993,"Price":12.50,"note":${JSON.stringify(note)}}`, tag: 'new' },
    ]);
    const sql = ['--sql', 'INSERT INTO seen VALUES (:key, :id, :price, :tag, :topic, :note)'];
    expect(await consume(...sql)).toMatchObject({
      code: 1,
      json: { parked: 1 },
      stderr: expect.stringContaining('--key-from'),
    });
    const again = await consume(...sql, '--retry-parked', '--key-from', 'json:/id');
    expect(again).toMatchObject({
      code: 0,
      json: { applied: 1 },
      stderr: expect.not.stringContaining('parked'),
    });
    expect(await db.query('SELECT * FROM seen')).toEqual([
      ['9007199254740993', '9007199254740993', '12.50', 'new', topic, note],
    ]);
  });

  test.concurrent('consumers split the queues, and take over from a dead one', async (context) => {
    const { publish, consumeArgs, cli, number } = await shop(context, kind);
    const pair = times(2, () => cli.start(consumeArgs(...DEDUCT)));
    await until(() => pair.every(({ stderr }) => /reading 2 of 4 queues"}\n$/.test(stderr)));
    await publish(times(40, (index) => order(`k${index % 30}`, 'tea', 1)));
    await until(async () => (await number(TEA)) === 70);
    await pair[0].kill('SIGKILL');
    await publish(times(20, (index) => order(`late${index}`, 'tea', 1)));
    await until(async () => (await number(TEA)) === 50);
    const survivor = await pair[1].kill();
    expect(survivor).toMatchObject({ code: 0, stderr: expect.stringMatching(/reading 4 of 4 queues"}\n$/) });
    expect(survivor.json.applied).toBeLessThan(50);
  });

  if (kind === 'mysql') return;
  test.concurrent('a message that takes the whole transaction down is parked alone', async (context) => {
    const { publish, consume, db, number } = await shop(context, kind);
    await db.query(
      'CREATE TABLE once (sku TEXT UNIQUE DEFERRABLE INITIALLY DEFERRED)'.replace(
        kind === 'sqlite' ? / DEF.*D/ : /^$/,
        '',
      ),
    );
    await db.query("INSERT INTO once VALUES ('s13')");
    await publish(times(30, (index) => order(`k${index}`, `s${index}`, 1)));
    const sql = `INSERT ${kind === 'sqlite' ? 'OR ROLLBACK' : ''} INTO once VALUES (:sku)`;
    expect((await consume('--sql', sql, '--max-tries', '1')).json).toMatchObject({
      received: 30,
      applied: 29,
      parked: 1,
    });
    expect(await number('SELECT COUNT(*) FROM once')).toBe(30);
    expect((await consume('--sql', sql)).json).toMatchObject({ received: 0 });
  });
}
