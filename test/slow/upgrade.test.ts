import { beforeAll, expect, test } from 'vitest';
import { migrate } from '../../src/store/migrate.js';
import { ledgerSteps, ledgerTables } from '../../src/store/schema.js';
import { until, workspace } from '../support/cli.js';
import { format1Release } from '../support/database-format-1.js';
import { describeOn, freshDatabase, kindOf, onEachDatabase, onEachServer } from '../support/databases.js';
import { shop } from '../support/shop.js';

let oldBin: string;
beforeAll(async () => {
  oldBin = await format1Release();
});

const APPLY = ['--sql', 'INSERT INTO effects VALUES (:key)'];

function oldIn(cli) {
  const start = (args: string[]) => cli.spawn(process.execPath, [oldBin, ...args]);
  const ok = async (args: string[]) => {
    const result = await start(args).exit;
    expect(result.code, result.stderr).toBe(0);
    return result;
  };
  return { start, ok };
}

async function oldLedger(context, server) {
  const database = await freshDatabase(context, server);
  const cli = workspace(context, { env: { RMQTX_LEDGER: database.location } });
  const { id } = (await oldIn(cli).ok(['ledger', 'init', '--json'])).json;
  return { ...database, cli, id };
}

/** Each table's columns, in no particular order. */
async function shapeOf(db) {
  const tables = ledgerTables(db.dialect).flatMap((sql) => /TABLE IF NOT EXISTS (\w+)/.exec(sql)?.[1] ?? []);
  const shape = {};
  for (const table of tables) shape[table] = (await db.columnsOf(table)).sort();
  return shape;
}

const freshShape = async (context) => shapeOf((await (await freshDatabase(context, 'sqlite')).ledger()).db);

onEachDatabase('data of format 1', (kind) => {
  test('opens whole, stops the old processes, and nothing is sent or applied again', async (context) => {
    const { cli, db, topic, outbox, consumeArgs, consume, relay, send, reconcile, keys, column, visible } =
      await shop(context, kind);
    const old = oldIn(cli);
    await db.query('CREATE TABLE effects (id VARCHAR(40))');
    await old.ok(['send', topic, '--count', '4', '--script', 'commit,rollback']);
    await old.ok(['reconcile', topic]);
    await outbox([['o', 'x']]);
    const sender = old.start(['send', topic, '--file', '-']);
    const daemon = old.start(['check-daemon']);
    const consumer = old.start(consumeArgs(...APPLY));
    const relayer = old.start(['relay']);
    sender.stdin.write('{"key":"early"}\n');
    await until(async () => (await column('SELECT id FROM effects')).length === 4);
    await until(async () => (await column('SELECT id FROM rmqtx_events WHERE state < 4')).length === 0);

    // Looking upgrades nothing, so the old processes go on.
    const looks = [['ledger', 'export'], ['trace', topic, 'order-1'], ['status'], ['relay', '--parked']];
    const [exported, traced] = await Promise.all(looks.map((args) => cli.ok([...args, '--json'])));
    expect(exported.json.events).toHaveLength(5);
    expect(traced.stdout).toContain('commit');
    expect(await column('SELECT format FROM rmqtx_meta')).toEqual(['1']);

    await Promise.all([cli.ok(['ledger', 'init']), cli.ok(['ledger', 'init']), relay()]);
    const tables = [
      'events',
      'payloads',
      'meta',
      'inbox_keys',
      'inbox_failures',
      'inbox_members',
      'outbox_claims',
    ];
    const contents = () =>
      Promise.all(tables.map((table) => db.query(`SELECT * FROM rmqtx_${table} ORDER BY 1, 2`)));
    const upgraded = await contents();
    sender.stdin.end('{"key":"late"}\n');
    await outbox([['o', 'y']]);
    for (const running of [sender, consumer, relayer]) expect((await running.exit).code).toBeGreaterThan(0);
    await daemon.waitFor('changed_ms');
    expect(await old.start(['send', topic, '--count', '9']).exit).toMatchObject({
      stderr: expect.stringContaining('format 2'),
    });
    expect((await old.start(['relay', '--until-idle', '0s']).exit).code).toBeGreaterThan(0);
    expect(await contents()).toEqual(upgraded);
    await daemon.kill();

    expect((await send('--count', '4', '--script', 'commit,rollback')).json).toMatchObject({ skipped: 4 });
    expect(await relay()).toMatchObject({ code: 0, json: { sent: 1 } });
    await visible(5);
    expect((await consume(...APPLY, '--from-start')).code).toBe(0);
    const all = ['early', 'o:1', 'o:2', 'order-1', 'order-3'];
    expect(await keys()).toEqual(all);
    expect((await column('SELECT id FROM effects')).sort()).toEqual(all);
    expect((await reconcile()).json).toMatchObject({
      complete: true,
      counts: { delivered: 3, 'rolled-back': 2 },
    });
  });
});

describeOn(['sqlite', 'postgres', 'mysql', 'mysql-5.7', 'pgbouncer'], 'an upgrade', (server) => {
  test('that is interrupted after any step is finished by several processes at once', async (context) => {
    const { open, id } = await oldLedger(context, server);
    const db = await open();
    const steps = ledgerSteps(db.dialect);
    for (let done = 1; done <= steps.length; done++) {
      await expect(migrate(db, false, [...steps.slice(0, done), { sql: 'INTERRUPTED' }])).rejects.toThrow();
    }
    const others = await Promise.all([open(), open(), open()]);
    const identities = await Promise.all(others.map((other) => migrate(other, false)));
    expect(identities).toEqual(others.map(() => ({ id, created: false })));
    expect(await shapeOf(db)).toEqual(await freshShape(context));
  });

  if (server === 'sqlite') return;
  test('is part of the printed schema, which may be applied twice', async (context) => {
    const { cli, open, query, id } = await oldLedger(context, server);
    const { stdout } = await cli.ok(['ledger', 'schema', '--dialect', kindOf(server)]);
    await query(stdout);
    await query(stdout);
    expect(await query('SELECT format, ledger_id FROM rmqtx_meta')).toEqual([['2', id]]);
    expect(await shapeOf(await open())).toEqual(await freshShape(context));
  });
});

onEachServer('an account that may only read', (kind) => {
  test('reads a ledger of format 1, and is told who must upgrade it', async (context) => {
    const { cli, location, query } = await oldLedger(context, kind);
    const user = new URL(location).pathname.slice(1);
    await query(`CREATE USER ${user} ${kind === 'postgres' ? 'PASSWORD' : 'IDENTIFIED BY'} 'pw'`);
    await query(
      `GRANT SELECT ON ${kind === 'postgres' ? 'ALL TABLES IN SCHEMA public' : `${user}.*`} TO ${user}`,
    );
    cli.env.RMQTX_LEDGER = Object.assign(new URL(location), { username: user, password: 'pw' }).href;
    expect((await cli.ok(['ledger', 'export', '--json'])).json).toEqual({ events: [] });
    await cli.ok(['status']);
    expect(await cli.run(['ledger', 'init'])).toMatchObject({
      code: 6,
      stderr: expect.stringContaining('may not upgrade'),
    });
    if (kind === 'postgres') await query(`DROP OWNED BY ${user}`);
    await query(`DROP USER ${user}`);
  });
});
