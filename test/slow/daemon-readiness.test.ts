import { copyFileSync, renameSync } from 'node:fs';
import Sqlite from 'better-sqlite3';
import { expect, test } from 'vitest';
import { until, workspace } from '../support/cli.js';
import { ownCluster } from '../support/cluster.js';
import { startDaemon } from '../support/daemon.js';
import { freshDatabase } from '../support/databases.js';
import { orders } from '../support/orders.js';
import { startRelay } from '../support/relay.js';
import { standInFor } from '../support/stand-in.js';

const one = (key, word) => ['--key', key, '--body', 'b', '--script', word];

test.concurrent.for([
  ['locked', 'BEGIN IMMEDIATE', 'ROLLBACK'],
  ['unreadable', 'ALTER TABLE rmqtx_events RENAME TO away', 'ALTER TABLE away RENAME TO rmqtx_events'],
  [
    'unwritable',
    "CREATE TRIGGER refuse BEFORE UPDATE ON rmqtx_meta BEGIN SELECT RAISE(ABORT, 'refused'); END",
    'DROP TRIGGER refuse',
  ],
])('leaves the group while its ledger is %s, and guesses nothing', async ([fault, spoil, mend], context) => {
  const shop = await orders(context);
  await shop.send(...one('k', 'unknown'));
  const daemon = await startDaemon(shop.cli);
  await daemon.logged({ key: 'k', answer: 'unknown' });
  const db = new Sqlite(shop.cli.path('rmqtx.db'), { timeout: 60_000 });
  context.onTestFinished(() => void db.close());

  db.exec(spoil);
  await daemon.unready(/the ledger is down/);
  await until(
    async () =>
      (
        await shop.cluster.direct.brokers.producers(
          'broker-a',
          daemon.entries({ event: 'membership' })[0].groups[0],
        )
      ).length === 0,
  );
  expect((await daemon.get('/healthz')).status).toBe(200);
  const metrics = await daemon.metrics();
  expect(metrics.rmqtx_ledger_up).toBe(0);
  if (fault === 'unreadable') expect(metrics).not.toHaveProperty('rmqtx_oldest_unsettled_age_seconds');
  expect(new Set(daemon.entries({ event: 'answer' }).map(({ answer }) => answer))).toEqual(
    new Set(['unknown']),
  );

  db.exec(mend);
  await daemon.ready();
  await shop.send(...one('later', 'unknown:rollback'));
  await daemon.logged({ key: 'later', answer: 'rollback' });
});

test.concurrent('a silent connection makes it unready; it reconnects and answers again', async (context) => {
  const { cli, cluster, send } = await orders(context);
  const relay = await startRelay(context, (await cluster.direct.brokers.list())[0].address);
  await cli.ok(['ledger', 'init']);
  const daemon = await startDaemon(cli, ['--address-map', relay.addressMap]);
  await daemon.ready();
  relay.silence();
  await daemon.unready(/did not answer in time/);
  relay.restore();
  await daemon.ready();
  await send(...one('k', 'unknown:rollback'));
  await daemon.logged({ key: 'k', answer: 'rollback' });
});

test.concurrent('a SQLite ledger that is swapped for its backup makes it unready', async (context) => {
  const { cli, send } = await orders(context);
  await send(...one('k', 'commit'));
  await cli.ok(['ledger', 'backup', 'backup.db']);
  const daemon = await startDaemon(cli);
  await daemon.ready();
  for (const suffix of ['', '-wal', '-shm'])
    renameSync(cli.path(`rmqtx.db${suffix}`), cli.path(`away.db${suffix}`));
  copyFileSync(cli.path('backup.db'), cli.path('rmqtx.db'));
  await daemon.unready(/the ledger is down: .*replaced/);
  await daemon.logged({ event: 'membership', message: 'not registered' });
});

test.concurrent("another cluster's silent broker does not make a checker unready", async (context) => {
  const local = await ownCluster(context, { masters: 2, clusterNames: ['ours', 'theirs'] });
  const cli = workspace(context, { env: { RMQTX_NAMESRV: local.namesrv } });
  await cli.ok(['topic', 'create', 'Orders', '--cluster', 'ours']);
  await cli.ok(['ledger', 'init']);
  const db = await freshDatabase(context, 'sqlite');
  await db.query('create table t_order (id text, state text)');
  local.brokers[1].pause();
  const [daemon, standIn] = await Promise.all([
    startDaemon(cli),
    startDaemon(cli, standInFor('shop', 'Orders', db).slice(1)),
  ]);
  await Promise.all([daemon.ready(), standIn.ready()]);
  await cli.ok(['send', 'Orders', ...one('k', 'unknown:commit')]);
  await until(async () => (await daemon.metrics())['rmqtx_unsettled_events{state="committed"}'] === 0);
  for (const each of [daemon, standIn]) {
    expect(each.entries({ event: 'membership' })).toMatchObject([{ level: 'info', joined: ['broker-a'] }]);
  }
});
