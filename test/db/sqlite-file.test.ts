import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { openLedger } from '../../src/store/ledger/ledger.js';
import { migrate } from '../../src/store/migrate.js';
import { FORMAT } from '../../src/store/schema.js';
import { workspace } from '../support/cli.js';

async function ledgerBytes(cli, change = async () => {}) {
  const { db } = await openLedger(cli.path('made.db'), true);
  await change(db);
  await db.close();
  return readFileSync(cli.path('made.db'));
}

test.for([
  ['text', 'LEDGER_CORRUPT', () => Buffer.from('key,body\n'.repeat(100))],
  ['one byte', 'LEDGER_CORRUPT', () => Buffer.from('x')],
  ['a truncated ledger', 'LEDGER_CORRUPT', async (cli) => (await ledgerBytes(cli)).subarray(0, 20_000)],
  [
    'a ledger with a damaged page',
    'LEDGER_CORRUPT',
    async (cli) => (await ledgerBytes(cli)).fill(7, 32_768, 49_152),
  ],
  [
    'a newer format',
    'LEDGER_FORMAT',
    (cli) => ledgerBytes(cli, (db) => db.run('UPDATE rmqtx_meta SET format = 99')),
  ],
])('%s is refused untouched', async ([, code, make], context) => {
  const cli = workspace(context);
  const bytes = await make(cli);
  const path = cli.write('alone/rmqtx.db', bytes);
  await expect(openLedger(path, true)).rejects.toMatchObject({ code });
  expect(readFileSync(path).equals(bytes)).toBe(true);
  expect(readdirSync(cli.path('alone'))).toEqual(['rmqtx.db']);
});

test('first use from many connections makes one ledger, with full durability', async (context) => {
  const path = workspace(context).path('rmqtx.db');
  const ledgers = await Promise.all(Array.from({ length: 6 }, () => openLedger(path, true)));
  expect(new Set(ledgers.map(({ id }) => id)).size).toBe(1);
  expect(ledgers.filter(({ created }) => created)).toHaveLength(1);
  for (const { db } of ledgers) {
    expect([await db.rows('PRAGMA synchronous'), await db.rows('PRAGMA journal_mode')]).toEqual([
      [[2]],
      [['wal']],
    ]);
    await db.close();
  }
});

test('a migration applies whole or not at all, and keeps the identity', async (context) => {
  const { db, id } = await openLedger(workspace(context).path('rmqtx.db'), true);
  await db.run('UPDATE rmqtx_meta SET format = 1');
  const addNotes = { sql: 'CREATE TABLE rmqtx_notes (text TEXT)' };
  await expect(migrate(db, false, [addNotes, { sql: 'NONSENSE' }])).rejects.toThrow();
  expect(await db.columnsOf('rmqtx_notes')).toEqual([]);
  expect(await migrate(db, false, [addNotes])).toEqual({ id, created: false });
  expect(await db.rows('SELECT format FROM rmqtx_meta')).toEqual([[FORMAT]]);
  await db.close();
});
