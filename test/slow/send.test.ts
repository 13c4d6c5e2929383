import { existsSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, test } from 'vitest';
import { BIN, until } from '../support/cli.js';
import { shared, uniqueTopic } from '../support/cluster.js';
import { freshDatabase, onEachServer } from '../support/databases.js';
import { faultScene, numbered } from '../support/faults.js';
import { startJavaConsumer } from '../support/java.js';
import { orders, verdicts } from '../support/orders.js';

const ALL_WORDS = 'commit,rollback,unknown,unknown:commit,unknown:rollback';

/** Stops the process once it has committed its first claims, and has queued their requests but not written them. */
const PAUSE_AFTER_CLAIMS = `
const Sqlite = require('node:module').createRequire(process.argv[1])('better-sqlite3');
const statements = Object.getPrototypeOf(new Sqlite(':memory:').prepare('SELECT 1'));
const { run } = statements;
let claimed = false;
statements.run = function (...values) {
  claimed ||= /^UPDATE.*claim_ms = /s.test(this.source);
  if (claimed && this.source === 'COMMIT') {
    statements.run = run;
    process.nextTick(() => process.kill(process.pid, 'SIGSTOP'));
  }
  return run.apply(this, values);
};`;

function processState(pid: number | string): string {
  const path = `/proc/${pid}/stat`;
  return existsSync(path) ? readFileSync(path, 'utf8').replace(/^.*\) /s, '')[0] : 'gone';
}

describe.concurrent('send', () => {
  test('each script word, through to an ordinary Java consumer', async (context) => {
    const { expect } = context;
    const { cli, topic, send, reconcile, keys } = await orders(context);
    const sent = await send('--count', '10', '--script', ALL_WORDS);
    expect(sent.json).toEqual({ total: 10, committed: 2, rolledBack: 2, unknown: 6, skipped: 0, failed: 0 });
    expect(sent.code).toBe(0);
    expect(sent.stderr).toContain(`Created a ledger at ${cli.path('rmqtx.db')}`);
    expect(sent.stderr).toContain('No checker is online; run: rmqtx check-daemon');
    await until(async () => (await keys()).length === 2);
    expect(await keys()).toEqual(['order-1', 'order-6']);

    const early = await reconcile();
    expect([early.code, early.json.complete]).toEqual([4, true]);
    expect(early.json.counts).toMatchObject({ delivered: 2, 'rolled-back': 4, pending: 4, lost: 0 });

    expect((await cli.run(['check-daemon', '--until-settled'])).code).toBe(4);
    await cli.ok(['resolve', topic, 'order-3', '--commit']);
    await cli.ok(['resolve', topic, 'order-8', '--rollback']);
    const final = await until(async () => {
      const report = await reconcile();
      return report.code === 0 && report;
    });
    expect(final.json.counts).toMatchObject({ delivered: 5, 'rolled-back': 5 });

    const committed = ['order-1', 'order-3', 'order-4', 'order-6', 'order-9'];
    const consumer = await startJavaConsumer(context, shared.namesrv, topic);
    expect(await consumer.received(5)).toEqual(committed);
    expect(await keys()).toEqual(committed);
    expect((await send('--count', '10')).json).toMatchObject({ total: 10, skipped: 10, committed: 0 });
  });

  const crashes = [
    ['after-intent', 'unsent', 'committed'],
    ['after-half', 'unsent', 'committed'],
    ['after-decision', 'delivered', 'skipped'],
    ['after-end', 'delivered', 'skipped'],
  ];
  test.for(crashes)('a crash %s, then a daemon and a rerun', async ([step, verdict, outcome], context) => {
    const { expect } = context;
    const { cli, send, reconcile, keys } = await orders(context);
    const event = ['--key', 'order-1', '--body', 'created'];
    // An undecided attempt is fenced at its deadline; a decided one needs time to get that far.
    const deadline = verdict === 'unsent' ? '1s' : '5m';
    expect((await send(...event, '--crash-at', step, '--decide-within', deadline)).signal).toBe('SIGKILL');
    await cli.ok(['check-daemon', '--until-settled']);
    await until(async () => verdicts(await reconcile('--all'))['order-1'] === verdict);
    expect((await send(...event)).json).toMatchObject({ total: 1, [outcome]: 1 });
    await until(async () => (await reconcile()).code === 0);
    expect(await keys()).toEqual(['order-1']);
  });

  test('a rerun alone finishes a crashed run, and the spare halves deliver nothing', async (context) => {
    const { expect } = context;
    const { cli, send, reconcile, keys } = await orders(context);
    expect((await send('--count', '500', '--crash-at', 'after-decision')).signal).toBe('SIGKILL');
    const rerun = await send('--count', '500');
    expect(rerun.code).toBe(0);
    expect(rerun.json.skipped).toBeGreaterThan(0);
    expect(rerun.json.skipped + rerun.json.committed).toBe(500);
    await cli.start(['check-daemon']).waitFor(/already on the topic/);
    await until(async () => (await reconcile()).code === 0);
    expect(new Set(await keys()).size).toBe(500);
    expect(await keys()).toHaveLength(500);
  });

  test('over gRPC alone, an audit group proves presence, and leaves an absent key unverified', async (context) => {
    const { expect } = context;
    const { cli, cluster, topic, keys } = await orders(context);
    const options = { env: { RMQTX_NAMESRV: undefined, RMQTX_ENDPOINTS: shared.endpoints } };
    const group = uniqueTopic('Audit');
    await cluster.direct.groups.ensure('broker-a', group);
    await cli.ok(['send', topic, '--count', '2', '--script', 'commit,unknown:commit'], options);
    await until(async () => (await keys()).length === 1);
    const { code, json } = await cli.run(['reconcile', topic, '--audit-group', group, '--json'], options);
    expect(json.counts).toMatchObject({ delivered: 1, lost: 0 });
    expect(json.findings).toContainEqual(expect.objectContaining({ key: 'order-2', verdict: 'unverified' }));
    expect(code).toBe(4);
  });
});

describe.concurrent.runIf(process.platform === 'linux')('a sender', () => {
  test.for(['remoting', 'gRPC'])(
    'that is paused past its claims drops their commits, over %s',
    async (transport, context) => {
      const { cli, topic, keys, daemon, finalKeys } = await faultScene(context);
      const via = transport === 'gRPC' ? ['--endpoints', shared.endpoints] : [];
      const preload = ['--require', cli.write('pause.cjs', PAUSE_AFTER_CLAIMS)];
      const sender = cli.spawn(process.execPath, [
        ...preload,
        BIN,
        'send',
        topic,
        '--key',
        'a',
        '--body',
        'b',
        ...via,
      ]);
      await until(() => processState(sender.pid) === 'T');
      await daemon();
      await until(async () => (await keys()).length > 0);
      sender.signal('SIGCONT');
      context.expect((await sender.exit).code).toBe(0);
      context.expect(await finalKeys()).toEqual(['a']);
    },
  );

  test('that is killed leaves its command running only until the timeout', async (context) => {
    const { cli, topic, event } = await orders(context);
    const work = ['--exec', 'echo $$ > pid; echo started; sleep 200', '--exec-timeout', '10s'];
    const sender = cli.start(['send', topic, '--count', '1', ...work]);
    await sender.waitFor('started');
    sender.signal('SIGKILL');
    await until(() => ['gone', 'Z'].includes(processState(cli.read('pid').trim())), { timeoutMs: 60_000 });
    context.expect((await event('order-1')).state).toBe('working');
  });
});

onEachServer('a sender', (kind) => {
  test.concurrent('reconnects after a pause that outlasts its session', async (context) => {
    const { cli, topic, keys } = await orders(context);
    const { location, query } = await freshDatabase(context, kind);
    await query('CREATE TABLE t_order (id VARCHAR(64) PRIMARY KEY)');
    const slowly = kind === 'mysql' ? 'SLEEP(2)' : 'pg_sleep(2)';
    const sql = `INSERT INTO t_order SELECT :key FROM (SELECT ${slowly}) AS slept`;
    const sender = cli.start(['send', topic, '--count', '2', '--ledger', location, '--sql', sql]);
    const sleeping =
      kind === 'mysql'
        ? "SELECT 1 FROM information_schema.processlist WHERE db = DATABASE() AND state = 'User sleep'"
        : "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
    await until(async () => (await query(sleeping)).length > 0);
    sender.signal('SIGSTOP');
    // The length of the pause is the fault: a server ends a session that is quiet for 30 s.
    await sleep(36_000);
    sender.signal('SIGCONT');
    context.expect(await sender.exit).toMatchObject({ code: 0 });
    context.expect((await query('SELECT id FROM t_order')).flat().sort()).toEqual(numbered(2));
    await until(async () => (await keys()).length >= 2);
    context.expect(await keys()).toEqual(numbered(2));
  });
});
