import { expect, test } from 'vitest';
import { DEDUCT, PLACE, shop, times } from '../support/shop.js';

const dist = (path) => new URL(`../../dist/${path}.js`, import.meta.url).href;

/** A consumer that is killed inside a transaction, with earlier batches committed and this one half done. */
const DYING_CONSUMER = `
  import { consume } from '${dist('jobs/consume/consume')}';
  import { sqlHandler } from '${dist('jobs/consume/handlers')}';
  import { openContext } from '${dist('jobs/open')}';
  const [topic, group] = process.argv.slice(1);
  const context = await openContext({ ledger: process.env.RMQTX_LEDGER, namesrv: [process.env.RMQTX_NAMESRV] });
  const handler = await sqlHandler(context.ledger.db, 'UPDATE stock SET quantity = quantity - :quantity WHERE sku = :sku');
  let calls = 0;
  const handle = async (event, tx) => {
    await handler.handle(event, tx);
    if (++calls === 1500) process.kill(process.pid, 'SIGKILL');
  };
  await consume(context, { topic, group, handler: { ...handler, handle } });`;

/** Orders from a file to the stock table, on every database. */
export function businessCases(kind) {
  test.concurrent('5,000 orders, a tenth refused, sender and consumer killed: rows, messages and stock agree', async (context) => {
    const { cli, db, topic, group, send, consume, reconcile, keys, number, column, visible } = await shop(
      context,
      kind,
    );
    await db.query('UPDATE stock SET quantity = 100000');
    const all = times(5000, (index) => ({
      id: `o${index}`,
      sku: ['tea', 'cup', 'pot'][index % 3],
      quantity: index % 10,
    }));
    const good = all.filter(({ quantity }) => quantity > 0);
    const file = (rows) => [
      '--file',
      cli.write(
        'orders.csv',
        ['order_id,sku,quantity', ...rows.map((row) => Object.values(row).join())].join('\n'),
      ),
      ...PLACE,
    ];

    expect((await send(...file(all.slice(0, 2500)))).json).toMatchObject({ committed: 2250, failed: 250 });
    expect((await send(...file(all), '--crash-at', 'after-decision')).signal).toBe('SIGKILL');
    expect(await number('SELECT COUNT(*) FROM t_order')).toSatisfy((rows) => rows > 2250 && rows < 4500);
    const dying = cli.spawn(process.execPath, ['--input-type=module', '-e', DYING_CONSUMER, topic, group]);
    expect(await dying.exit).toMatchObject({ signal: 'SIGKILL' });
    const applied = await number('SELECT COUNT(*) FROM rmqtx_inbox_events');
    expect(applied).toSatisfy((count) => count > 0 && count < 1500);

    expect(await send(...file(all))).toMatchObject({ code: 1, json: { failed: 500 } });
    await cli.ok(['check-daemon', '--until-settled']);
    await visible(4500);
    expect((await consume(...DEDUCT)).json).toMatchObject({
      applied: 4500 - applied,
      duplicates: 0,
      parked: 0,
    });

    const ids = good.map(({ id }) => id).sort();
    expect((await column('SELECT order_id FROM t_order')).sort()).toEqual(ids);
    expect(await keys()).toEqual(ids);
    for (const [sku, left] of await db.query('SELECT sku, quantity FROM stock')) {
      expect(100000 - Number(left)).toBe(
        good.filter((each) => each.sku === sku).reduce((sum, { quantity }) => sum + quantity, 0),
      );
    }
    expect((await reconcile()).json.counts).toMatchObject({
      delivered: 4500,
      unsent: 500,
      phantom: 0,
      duplicate: 0,
      lost: 0,
    });
  });

  test.concurrent('send --sql undoes all the statements of a failing event, and none of the others', async (context) => {
    const { cli, db, send, column, keys, visible } = await shop(context, kind);
    const rows = [
      '{"key":"a\');--","sku":"tea","Quantity":1}',
      '{"key":"short","sku":"pot","quantity":3}',
      '{"key":9007199254740993,"sku":"tea","quantity":2}',
      '{"key":"undone","sku":"tea","quantity":5,"decision":"rollback"}',
    ];
    const sql =
      'INSERT INTO t_order VALUES (:key, :sku, :quantity); UPDATE stock SET quantity = quantity - :quantity WHERE sku = :sku;';
    const args = ['--file', cli.write('orders.jsonl', rows.join('\n')), '--sql', sql];
    expect(await send(...args)).toMatchObject({ code: 1, json: { committed: 2, rolledBack: 1, failed: 1 } });
    expect((await column('SELECT order_id FROM t_order')).sort()).toEqual(['9007199254740993', "a');--"]);

    await db.query("UPDATE stock SET quantity = 3 WHERE sku = 'pot'");
    expect(await send(...args)).toMatchObject({ code: 0, json: { committed: 1, skipped: 3 } });
    expect(await column('SELECT quantity FROM stock ORDER BY sku')).toEqual(['100', '0', '97']);
    await visible(3);
    expect(await keys()).toEqual(['9007199254740993', "a');--", 'short']);
  });
}
