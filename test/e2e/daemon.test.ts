import { expect, test } from 'vitest';
import { connect } from '../../src/index.js';
import { createTopic } from '../../src/jobs/topic/topic.js';
import { until, workspace } from '../support/cli.js';
import { shared, uniqueTopic } from '../support/cluster.js';
import { mockWebhook, startDaemon } from '../support/daemon.js';
import { orders } from '../support/orders.js';
import { startRelay } from '../support/relay.js';

const one = (key, word) => ['--key', key, '--body', 'b', '--script', word];

async function members({ cluster, withLedger }) {
  return (await cluster.direct.brokers.producers('broker-a', await withLedger(({ group }) => group))).length;
}

test.concurrent('registers before any send, and picks up new topics and groups', async (context) => {
  const shop = await orders(context);
  const { cli, cluster, topic } = shop;
  await cli.ok(['ledger', 'init']);
  const daemon = await startDaemon(cli);
  expect(daemon.url).toMatch(/^http:\/\/127\.0\.0\.1:/);
  await daemon.ready();
  expect(await members(shop)).toBe(1);

  const [undone, held] = [uniqueTopic(), uniqueTopic()];
  await Promise.all([undone, held].map((name) => createTopic(cluster, name, { queues: 1 })));
  await cli.ok(['send', topic, ...one('k', 'unknown:commit')]);
  await cli.ok(['send', undone, ...one('k', 'unknown:rollback'), '--group', uniqueTopic('group')]);
  await cli.ok(['send', held, ...one('k', 'unknown')]);
  // When a broker is late to ask, the sweep delivers first, and the check retires the spare half.
  const { reason } = await until(() =>
    daemon.entries({ topic, event: 'answer' }).find(({ answer }) => answer !== 'unknown'),
  );
  expect(['committed', 'already-delivered']).toContain(reason);
  await daemon.logged({ topic: undone, key: 'k', answer: 'rollback', reason: 'rolled-back' });
  await daemon.logged({ topic: held, key: 'k', answer: 'unknown', reason: 'held' });
  expect(await until(async () => (await shop.keys()).join())).toBe('k');

  const metrics = await daemon.metrics();
  expect(metrics).toMatchObject({
    'rmqtx_checks_total{answer="commit"}': Number(reason === 'committed'),
    rmqtx_ready: 1,
  });
  expect(metrics.rmqtx_check_duration_seconds_count).toBeGreaterThanOrEqual(3);
  expect((await daemon.get('/nothing')).status).toBe(404);
  const port = new URL(daemon.url).port;
  expect(await cli.run(['check-daemon', '--listen', port])).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/EADDRINUSE/),
  });
  expect((await daemon.process.kill()).code).toBe(0);
  await until(async () => (await members(shop)) === 0);
});

test.concurrent('a restarted daemon shows the five pending events and their age', async (context) => {
  const { cli, send, event } = await orders(context);
  await send('--count', '5', '--script', 'unknown');
  const first = cli.start(['check-daemon']);
  await first.waitFor(/^\S+Z \S+ order-1: unknown \(held until rmqtx resolve\)$/m);
  await first.kill('SIGKILL');

  const leastAgeMs = Date.now() - (await event('order-1')).startedMs;
  const daemon = await startDaemon(cli);
  await daemon.ready();
  const metrics = await daemon.metrics();
  expect(metrics['rmqtx_unsettled_events{state="held"}']).toBe(5);
  expect(metrics.rmqtx_oldest_unsettled_age_seconds).toBeGreaterThanOrEqual(leastAgeMs / 1000);
});

test.concurrent('waits for a cluster that is away at the start, unless --until-settled', async (context) => {
  const nameServer = await startRelay(context, shared.namesrv, { raw: true });
  const { cli, cluster, send, keys } = await orders(context);
  const broker = await startRelay(context, (await cluster.direct.brokers.list())[0].address);
  await send(...one('k', 'unknown:commit'));
  nameServer.refuse();
  broker.refuse();
  const noNameServer = ['--namesrv', nameServer.address];
  for (const away of [noNameServer, ['--address-map', broker.addressMap]]) {
    expect(await cli.run(['check-daemon', '--until-settled', '--json', ...away])).toMatchObject({
      code: 5,
      json: { error: { code: 'BROKER_UNREACHABLE' } },
    });
  }
  const [daemon, stopped] = await Promise.all([1, 2].map(() => startDaemon(cli, noNameServer)));
  await Promise.all([daemon, stopped].map((each) => each.unready(/name server/)));
  expect((await stopped.process.kill()).code).toBe(0);
  nameServer.restore();
  expect(await until(async () => (await keys()).join())).toBe('k');
});

test.concurrent('--timeout with --until-settled exits 4', async (context) => {
  const { cli, send } = await orders(context);
  await send('--count', '1', '--crash-at', 'after-half', '--decide-within', '1h');
  expect(await cli.run(['check-daemon', '--until-settled', '--timeout', '1s', '--json'])).toMatchObject({
    code: 4,
    json: { commit: 0, rollback: 0, unsettled: 1 },
  });
});

test.concurrent('--check-exec decides held keys by exit code', async (context) => {
  const { cli, send, keys, event } = await orders(context);
  await send('--count', '3', '--key-prefix', 'exec-', '--exec', 'exit 3');
  await send(...one('$(exit);', 'unknown'));
  const command = 'case "$RMQTX_KEY" in exec-1) exit 0;; exec-3) exit 1;; *) cat >> bodies; exit 103;; esac';
  expect(await cli.run(['check-daemon', '--until-settled', '--json', '--check-exec', command])).toMatchObject(
    {
      code: 4,
      json: { unsettled: 0, held: 1 },
      stderr: expect.stringMatching(/exec-3: still held: the command exited with 1/),
    },
  );
  expect(await until(async () => (await keys()).join())).toBe('exec-1');
  expect((await event('exec-2')).state).toBe('rolled-back');
  expect((await event('$(exit);')).state).toBe('rolled-back');
  expect(cli.read('bodies')).toContain('exec-2');
});

test.concurrent('--check-exec does not roll back work that is still running', async (context) => {
  const { cli, topic, keys } = await orders(context);
  await cli.ok(['ledger', 'init']);
  const daemon = await startDaemon(cli, ['--check-exec', 'test -e done || exit 103']);
  const work = ['--exec', 'until test -e go; do sleep 0.1; done; touch done', '--exec-timeout', '3m'];
  const sender = cli.start(['send', topic, '--count', '1', '--decide-within', '5s', ...work]);
  expect((await daemon.logged({ event: 'asked' })).reason).toMatch(/may still be running/);
  cli.write('go', '');
  expect((await sender.exit).code).toBe(0);
  expect(await until(async () => (await keys()).join())).toBe('order-1');
});

test.concurrent('--alert-test reports what the webhook said, and never its URL', async (context) => {
  const cli = workspace(context);
  const refusal = { body: { errcode: 310000, errmsg: 'bad token s3cret-query' } };
  const hook = await mockWebhook(context, {}, refusal);
  const run = (url, ...args) =>
    cli.run(['check-daemon', '--alert-test', '--json', ...args], { env: { RMQTX_ALERT_URL: url } });
  const results = [
    await run(hook.url),
    await run(hook.url, '--alert-format', 'dingtalk'),
    await run('hooks/s3cret'),
    await run(undefined),
  ];
  expect(results).toMatchObject([
    { code: 0, json: { format: 'json', accepted: true } },
    { code: 1, stderr: expect.stringMatching(/code 310000/) },
    { code: 2 },
    { code: 2 },
  ]);
  expect(hook.requests[0].body).toMatchObject({ source: 'rmqtx', kind: 'test' });
  expect(JSON.stringify(results)).not.toContain('s3cret');
  expect(await cli.run(['check-daemon', '--check-exec', ' '])).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/is empty/),
  });
});

test.concurrent("the library's checker outlives an observer that throws or rejects, and is monitored", async (context) => {
  const { cli, topic, keys } = await orders(context);
  const client = await connect({ namesrv: shared.namesrv, ledger: cli.path('rmqtx.db') });
  context.onTestFinished(() => client.close());
  const entries = [];
  const notices = [];
  const observe = (notice) => {
    if (notices.push(notice) % 2 === 1) throw new Error('a bug of ours');
    return Promise.reject(new Error('another'));
  };
  const checking = client.check({ observe, listen: 0, log: (entry) => entries.push(entry) });
  const answered = (key) => notices.some((notice) => notice.key === key && notice.answer === 'rollback');
  for (const key of ['a', 'b']) {
    await client.send({ topic, key, body: 'x' }, { decision: 'unknown:rollback' });
    await until(() => answered(key));
  }
  const { url } = entries.find(({ event }) => event === 'listening').fields;
  expect(await (await fetch(`${url}/metrics`)).text()).toMatch(
    /^rmqtx_checks_total{answer="rollback"} [1-9]/m,
  );
  expect(entries.filter(({ event }) => event === 'trouble')).toMatchObject([
    { message: expect.stringMatching(/a bug of ours/) },
  ]);
  await client.close();
  expect([await checking, await keys()]).toEqual([undefined, []]);
});
