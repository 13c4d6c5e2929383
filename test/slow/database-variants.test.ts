import { expect, test } from 'vitest';
import { loanCases } from '../db/loan-cases.js';
import { portCases } from '../db/port-cases.js';
import { relayCases } from '../e2e/relay-cases.js';
import { connectTo, describeOn, freshDatabase, onEachVariant } from '../support/databases.js';
import { commandCases } from './database-cases.js';

onEachVariant('the database port', portCases);
onEachVariant('a lent connection', loanCases);
onEachVariant('the commands', commandCases);
describeOn(['mariadb', 'mysql-5.7'], 'the relay', relayCases);

describeOn(['pgbouncer'], "a pooler's sessions", (server) => {
  const STATE = `SELECT pg_backend_pid(), (SELECT COUNT(*) FROM pg_prepared_statements),
    (SELECT string_agg(name || '=' || setting, ' ' ORDER BY name) FROM pg_settings WHERE name <> 'application_name'),
    COALESCE(current_setting('app.tenant', true), '')`;

  test('stay as they were found', async (context) => {
    const { location, open } = await freshDatabase(context, server);
    const clients = await Promise.all([connectTo(location), connectTo(location)]);
    context.onTestFinished(async () => void (await Promise.all(clients.map((client) => client.close()))));
    /** Holds both sessions at once. */
    const onBoth = async (sql: string) => {
      for (const client of clients) await client.query('BEGIN');
      const rows = await Promise.all(clients.map((client) => client.query(sql)));
      for (const client of clients) await client.query('COMMIT');
      return rows.sort();
    };
    await onBoth(`SET work_mem = '9MB'`);
    const before = await onBoth(STATE);

    const statement = { pieces: ['SELECT ', '::text'], names: ['key'] };
    for (const db of [await open({ readOnly: true }), await open()]) {
      await db.prepare(statement);
      for (const key of ['a', 'b', 'c']) expect(await db.execute(statement, [key])).toEqual([[key]]);
      const work = ({ connection }) => connection.query({ name: 'mine', text: `SET app.tenant = 'a'` });
      await db.transaction(
        (tx) => tx.lend(work, { withinMs: 60_000, late: () => new Error('late') }),
        'lent',
      );
    }
    expect(await onBoth(STATE)).toEqual(before);
  });
});
