import { expect, test } from 'vitest';
import type { Scope } from '../support/cluster.js';
import { onEachDatabase } from '../support/databases.js';
import { freshLedger, moveOf, numbered } from './contract-support.js';

onEachDatabase('work in a ledger', (kind) => {
  const ORDERS = 'CREATE TABLE orders (id VARCHAR(20) PRIMARY KEY)';
  const insert = (id: string) => `INSERT INTO orders VALUES ('${id}')`;

  /** Commits a, b and c in one batch. Each stores an order, and b then runs `spoiler`. */
  async function spoiled(scope: Scope, spoiler: string, setUp: string[] = []) {
    const { begin, move, states, query } = await freshLedger(scope, kind);
    for (const sql of [ORDERS, ...setUp]) await query(sql);
    const keys = ['a', 'b', 'c'];
    const moves = (await begin(keys)).map((begun, index) =>
      moveOf(begun, 'commit', async (tx) => {
        await tx.run(insert(keys[index]));
        if (index === 1) await tx.run(spoiler);
      }),
    );
    expect(await move(moves)).toEqual(['moved', 'failed', 'moved']);
    expect(await states(keys)).toEqual(['committed', 'undecided', 'committed']);
    expect(await query('SELECT id FROM orders ORDER BY id')).toEqual([['a'], ['c']]);
  }

  test('fails alone, and leaves none of its rows', (context) => spoiled(context, insert('b')));

  if (kind === 'sqlite') {
    test('fails alone when it rolls the transaction back', (context) =>
      spoiled(context, `INSERT OR ROLLBACK INTO orders VALUES ('b')`));
  }

  // MySQL has no deferred constraints.
  if (kind !== 'mysql') {
    test('fails alone when it breaks a deferred constraint', (context) =>
      spoiled(context, `INSERT INTO items VALUES ('none')`, [
        'CREATE TABLE items (order_id VARCHAR(20) REFERENCES orders (id) DEFERRABLE INITIALLY DEFERRED)',
      ]));
  }

  test('runs once, and fails alone, on a lent connection', async (context) => {
    const { begin, move, query } = await freshLedger(context, kind);
    await query(ORDERS);
    const keys = ['a', 'b', 'c'];
    const ran: string[] = [];
    const moves = (await begin(keys)).map((begun, index) => ({
      ...moveOf(begun, 'commit'),
      lend: (tx) =>
        tx.lend(
          async ({ connection }) => {
            ran.push(keys[index]);
            await connection[kind === 'sqlite' ? 'exec' : 'query'](insert(keys[index]));
            if (index === 0) throw new Error('out of stock');
          },
          { withinMs: 60_000, late: () => new Error('late') },
        ),
    }));
    expect(await move(moves)).toEqual(['failed', 'moved', 'moved']);
    expect(ran).toEqual(keys);
    expect(await query('SELECT id FROM orders ORDER BY id')).toEqual([['b'], ['c']]);
  });

  test('makes a fence wait for the decision that holds the row, and then lose', async (context) => {
    const sender = await freshLedger(context, kind);
    const daemon = await sender.another();
    const [begun] = await sender.begin(['a']);
    let fence: Promise<string[]> | undefined;
    const work = async () => {
      fence = daemon.move([moveOf(begun, 'fence')]);
      await sender.query('SELECT 1');
    };
    expect(await sender.move([moveOf(begun, 'commit', work)])).toEqual(['moved']);
    expect(await fence).toEqual(['overtaken']);
    expect(await daemon.states(['a'])).toEqual(['committed']);
  });

  test('lets exactly one of decision and fence win, and stores an order only for a decision', async (context) => {
    const sender = await freshLedger(context, kind);
    const daemon = await sender.another();
    await sender.query(ORDERS);
    const keys = numbered('k', 40);
    const committed: string[] = [];
    for (const [index, begun] of (await sender.begin(keys)).entries()) {
      const decide = () => sender.move([moveOf(begun, 'commit', (tx) => tx.run(insert(keys[index])))]);
      const early = index % 2 ? decide() : undefined;
      const [[fenced], [decided]] = await Promise.all([
        daemon.move([moveOf(begun, 'fence')]),
        early ?? decide(),
      ]);
      expect([decided, fenced].sort()).toEqual(['moved', 'overtaken']);
      if (decided === 'moved') committed.push(keys[index]);
    }
    expect(await sender.states(keys)).toEqual(
      keys.map((key) => (committed.includes(key) ? 'committed' : 'abandoned')),
    );
    expect((await sender.query('SELECT id FROM orders')).flat().sort()).toEqual(committed.sort());
  });

  test('gives a claim to one of two processes that read the same value', async (context) => {
    const one = await freshLedger(context, kind);
    const other = await one.another();
    const [begun] = await one.begin(['a']);
    await one.move([moveOf(begun, 'unknown:commit')]);
    const results = await Promise.all([one, other].map(({ move }) => move([moveOf(begun, 'claim')])));
    expect(results.flat().sort()).toEqual(['moved', 'overtaken']);
  });
});
