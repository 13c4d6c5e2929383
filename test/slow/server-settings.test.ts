import { expect, test } from 'vitest';
import { openDatabase } from '../../src/db/open.js';
import { checkLedger } from '../../src/jobs/doctor/ledger.js';
import { systemClock } from '../../src/util/clock.js';
import { collect } from '../broker/remoting/client.js';
import { freshDatabase, onEachServer, ownServer } from '../support/databases.js';

onEachServer("a server's settings", (kind) => {
  test.runIf(kind === 'mysql')(
    "keeps every row and character, whatever the server's init_connect sets",
    async (context) => {
      const { location, query } = await freshDatabase(context, kind, (await ownServer(context, kind)).url);
      const key = '订单-😀';
      await query(`CREATE USER app IDENTIFIED BY 'p'; GRANT ALL ON * TO app;
      CREATE TABLE orders (id VARCHAR(20)) CHARSET utf8mb4; INSERT INTO orders VALUES ('a')`);
      // An administrator skips init_connect.
      const asApp = Object.assign(new URL(location), { username: 'app', password: 'p' }).href;

      for (const charset of ['latin1', 'gbk', 'utf8mb3']) {
        await query(`SET GLOBAL init_connect = 'SET NAMES ${charset}, sql_select_limit = 1'`);
        const db = await openDatabase(asApp, {}, systemClock);
        context.onTestFinished(() => db.close());
        await db.execute({ pieces: ['INSERT INTO orders VALUES (', ')'], names: ['key'] }, [key]);
        const rows = [['a'], [key]];
        expect(await query('SELECT id FROM orders')).toEqual(rows);
        expect(await collect(db.stream({ pieces: ['SELECT id FROM orders'], names: [] }, []))).toEqual([
          rows,
        ]);
        expect(await db.rows('SELECT @@transaction_isolation')).toEqual([['READ-COMMITTED']]);
        await query("DELETE FROM orders WHERE id <> 'a'");
      }
    },
  );

  test.runIf(kind === 'mysql')('refuses to write to a table that cannot roll back', async (context) => {
    const { location, open, query } = await freshDatabase(context, kind);
    await query('CREATE TABLE 库存 (n INT) ENGINE = MyISAM; CREATE TABLE orders (n INT)');
    const db = await open();
    const prepare = (sql) => db.prepare({ pieces: [sql], names: [] });
    for (const sql of [
      'update 库存 set n = n - 1',
      '-- one more\nINSERT IGNORE INTO `库存` VALUES (1)',
      `delete from ${new URL(location).pathname.slice(1)}.库存`,
    ]) {
      await expect(prepare(sql)).rejects.toThrow('table 库存 uses MyISAM');
    }
    await prepare('insert into orders select n from 库存');
  });

  test('doctor names a server that does not flush its commits', async (context) => {
    const [flag, name] =
      kind === 'mysql'
        ? ['--innodb-flush-log-at-trx-commit=2', 'innodb_flush_log_at_trx_commit = 2']
        : ['--fsync=off', 'fsync = off'];
    const failures = async (options) => {
      const { ledger } = await freshDatabase(context, kind, (await ownServer(context, kind, options)).url);
      const { diagnoses } = await checkLedger(await ledger(), systemClock);
      return diagnoses.filter(({ status }) => status === 'fail').map(({ detail }) => detail);
    };
    expect(await failures({ flags: [flag] })).toEqual([expect.stringContaining(name)]);
    expect(await failures({ durable: true })).toEqual([]);
  });
});
