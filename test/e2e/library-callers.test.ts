import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, test } from 'vitest';
import { until } from '../support/cli.js';
import { onEachDatabase, onEachServer } from '../support/databases.js';
import { libraryShop } from '../support/library.js';

const insert = (id) => (tx) => tx.query('INSERT INTO t_order VALUES (:id, 1)', { id });

async function findingsOf(run) {
  const findings = [];
  for await (const { key, verdict } of run) findings.push([key, verdict]);
  return findings;
}

onEachDatabase("the library's callers", (kind) => {
  test.concurrent('each see their own async context, and may not call the client from their work', async (context) => {
    const { expect } = context;
    const { client, topic, event } = await libraryShop(context, kind);
    const tenant = new AsyncLocalStorage();
    const tenants = ['a', 'b', 'c', 'd', 'e'];
    const seen = {};
    const work = (name) => async (tx) => {
      await insert(name)(tx);
      seen[name] = tenant.getStore();
    };
    await Promise.all(
      tenants.map((name) => tenant.run(name, () => client.transact(event(name), work(name)))),
    );
    expect(seen).toEqual(Object.fromEntries(tenants.map((name) => [name, name])));

    const refusal = { code: 'USAGE', message: expect.stringContaining('inside work or apply') };
    for (const call of [
      () => client.send(event('inner')),
      () => client.prepare(event('inner')),
      () => client.close(),
    ]) {
      await expect(client.transact(event('outer'), call)).rejects.toMatchObject(refusal);
    }
    let afterwards: Promise<unknown>;
    const outer = client.transact(event('outer'), () => {
      afterwards = outer.then(() => client.send(event('inner')));
    });
    await outer;
    expect(await afterwards).toMatchObject({ outcome: 'committed' });

    const applied = [];
    const apply = async () => {
      applied.push([tenant.getStore(), await client.send(event('echo')).catch((error) => error)]);
    };
    await tenant.run('consumer', () =>
      client.consume({ topic, group: topic, max: 1, fromStart: true }, apply),
    );
    expect(applied).toMatchObject([['consumer', refusal]]);
  });

  test.concurrent('go on when one work never resolves, and so does close', async (context) => {
    const { expect } = context;
    const { client, event, rows, delivered } = await libraryShop(context, kind, { decideWithinMs: 4000 });
    const checking = client.check();
    let kept: unknown;
    let state = 'running';
    const stuck = client
      .transact(event('stuck'), async (tx) => {
        await insert('stuck')(tx);
        kept = tx;
        await new Promise(() => {});
      })
      .catch((error) => error)
      .finally(() => {
        state = 'over';
      });
    await until(() => kept);
    await Promise.all(['a', 'b'].map((key) => client.transact(event(key), insert(key))));
    if (kind !== 'sqlite') expect(state).toBe('running');
    const closed = client.close();
    expect(await stuck).toMatchObject({ code: 'FENCED', message: expect.stringContaining('4000 ms') });
    await expect(insert('late')(kept)).rejects.toMatchObject({ code: 'ABORTED' });
    await Promise.all([closed, checking]);
    expect([await rows(), await delivered(2)]).toEqual([
      ['a', 'b'],
      ['a', 'b'],
    ]);
  });
});

onEachServer('concurrent works', (kind) => {
  test.concurrent('run side by side, and start with no setting of another', async (context) => {
    const { client, event, rows } = await libraryShop(context, kind);
    const [read, write] =
      kind === 'mysql'
        ? ['SELECT @tenant', "SET @tenant = 'taken'"]
        : [
            "SELECT current_setting('app.tenant', true)",
            "SELECT set_config('app.tenant', 'taken', true); SET LOCAL search_path = elsewhere",
          ];
    const inherited = [];
    const work = (key) => async (tx) => {
      inherited.push((await tx.query(read))[0][0] || 'none');
      await insert(key)(tx);
      await tx.connection.query(write);
      await until(() => inherited.length >= 10, { timeoutMs: 20_000 });
    };
    const keys = Array.from({ length: 150 }, (_, index) => `k${index}`);
    const calls = Promise.all(keys.map((key) => client.transact(event(key), work(key))));
    await Promise.all([calls, client.close()]);
    context.expect(inherited).toEqual(keys.map(() => 'none'));
    context.expect(await rows()).toEqual(keys.sort());
  });
});

describe.concurrent('the library', () => {
  test('takes a retry with a new trace, a corrected body and a rejected order as ordinary', async (context) => {
    const { expect } = context;
    const { client, topic, event, delivered, messages } = await libraryShop(context, 'sqlite');
    const traced = (traceparent) => ({ ...event('traced'), properties: { traceparent } });
    await client.transact(traced('00-1-1-01'), insert('traced'));
    expect(await client.transact(traced('00-2-2-01'), insert('traced'))).toMatchObject({
      outcome: 'skipped',
    });

    const reject = () => Promise.reject(new Error('out of stock'));
    for (const key of ['corrected', 'rejected'])
      await expect(client.transact(event(key), reject)).rejects.toThrow('out of stock');
    await (await client.prepare(event('unused'))).finish();
    await client.transact({ ...event('corrected'), body: 'fewer' }, insert('corrected'));
    expect(await delivered(2)).toEqual(['corrected', 'traced']);
    expect(String((await messages()).find(({ keys }) => keys === 'corrected').body)).toBe('fewer');
    expect(await findingsOf(client.reconcile({ topic }))).toEqual([]);
  });

  test('closes after a database error that has passed', async (context) => {
    const { client, database, event } = await libraryShop(context, 'sqlite');
    await database.query(`CREATE TRIGGER refuse BEFORE UPDATE ON rmqtx_events WHEN NEW.state = 4
      BEGIN SELECT RAISE(ABORT, 'the disk is full'); END`);
    await client.send(event('a'));
    await context.expect(client.send(event('b'))).rejects.toThrow('the disk is full');
    await database.query('DROP TRIGGER refuse');
    await client.send(event('c'));
    await client.close();
    context.expect(await database.query('SELECT state FROM rmqtx_events')).toEqual([['4'], ['4']]);
  });

  test('stops a reconcile when it closes', async (context) => {
    const { client, topic, event } = await libraryShop(context, 'sqlite');
    await client.send(event('a'), { decision: 'unknown' });
    const first = client.reconcile({ topic })[Symbol.asyncIterator]().next();
    await Promise.all([context.expect(first).rejects.toMatchObject({ code: 'ABORTED' }), client.close()]);
  });

  test('consumes by a key that is named as for --key-from', async (context) => {
    const { client, topic, event } = await libraryShop(context, 'sqlite');
    await client.send({ ...event('a'), properties: { ORDER_ID: '1001' } });
    const keys = [];
    const options = { topic, group: topic, max: 1, fromStart: true, keyFrom: 'property:ORDER_ID' };
    await client.consume(options, ({ key }) => keys.push(key));
    context.expect(keys).toEqual(['1001']);
  });
});
