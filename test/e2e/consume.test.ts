import { expect, test } from 'vitest';
import { consume as consumeJob } from '../../src/jobs/consume/consume.js';
import { createTopic } from '../../src/jobs/topic/topic.js';
import { systemClock } from '../../src/util/clock.js';
import { BIN, until } from '../support/cli.js';
import { shared } from '../support/cluster.js';
import { DEDUCT, order, shop, times } from '../support/shop.js';
import { consumeCases } from './consume-cases.js';

consumeCases('sqlite');

const keysOf = ({ json }) => json.events.map(({ key }) => key).sort();

test.concurrent('prints committed events only, and resumes after --max', async (context) => {
  const { send, consume, visible, publish, cli, topic, group } = await shop(context);
  await send('--count', '9', '--script', 'commit,commit,rollback', '--tag', 'new', '--property', 'region=eu');
  await visible(6);
  const [first, rest] = [await consume('--max', '4'), await consume()];
  expect(first.json.events).toHaveLength(4);
  expect(first.json.events[0]).toMatchObject({ topic, tag: 'new' });
  expect(first.json.events[0].properties).toEqual({ region: 'eu' });
  expect([...keysOf(first), ...keysOf(rest)].sort()).toEqual([1, 2, 4, 5, 7, 8].map((n) => `order-${n}`));

  await publish([
    { key: 'loud', body: 'a\u001b[2Jb\n', queueId: 0 },
    { key: 'bytes', body: [0xff, 0], queueId: 0 },
  ]);
  const { stdout } = await cli.ok(['consume', topic, '--group', group, '--max', '2']);
  expect(stdout).toBe('loud\t-\ta\\u001b[2Jb\\u000a\nbytes\t-\t/wA=\n');
  // Another ledger has no position, and goes on from the one that was reported to the broker.
  expect((await consume('--ledger', 'other.db')).code).toBe(2);
  expect(await consume('--ledger', 'other.db', '--take-over')).toMatchObject({
    json: { events: [] },
    stderr: expect.stringContaining('--from-start'),
  });
});

test.concurrent('printing never takes events from a group that applies them', async (context) => {
  const { publish, consume } = await shop(context);
  await publish([order('a', 'tea', 1)]);
  expect(keysOf(await consume())).toEqual(['a']);
  expect((await consume(...DEDUCT)).json).toMatchObject({ applied: 1 });
  expect(await consume()).toMatchObject({
    code: 2,
    json: { error: { hint: expect.stringContaining('another --group') } },
  });
});

test.concurrent('a reader that goes away ends the run, and the group stays where it was', async (context) => {
  const { publish, consume, cli, topic, group } = await shop(context);
  await publish([{ key: 'big', body: 'x'.repeat(1_000_000) }]);
  const line = `"$0" "$1" consume ${topic} --group ${group} | head -c 3`;
  expect(await cli.spawn('sh', ['-c', line, process.execPath, BIN]).exit).toMatchObject({
    code: 0,
    stdout: 'big',
  });
  expect(keysOf(await consume())).toEqual(['big']);
});

test.concurrent('--exec gets the event as data, is retried, and runs again after a kill', async (context) => {
  const { publish, consume, cli } = await shop(context);
  const hostile = '$(id);`id`';
  await publish([hostile, 'flaky', 'slow', hostile].map((key) => ({ key, body: `body of ${key}` })));
  const exec = `case "$RMQTX_KEY" in
    flaky) test -e tried || { touch tried; exit 3; } ;;
    slow) sleep 600 ;;
    fatal) test -e killed || { touch killed; kill -9 $PPID; exit 0; } ;;
  esac; echo "$RMQTX_KEY $(cat)" >> log`;
  const flags = ['--exec', exec, '--exec-timeout', '3s', '--backoff', '10ms', '--max-tries', '2'];
  const first = await consume(...flags);
  expect(first).toMatchObject({ code: 1, json: { applied: 2, duplicates: 1, parked: 1 } });
  expect(first.stderr).toMatch(/flaky: failed.*exited with 3.*slow: parked.*timeout/s);

  await publish([{ key: 'fatal', body: 'again' }]);
  expect((await consume(...flags)).signal).toBe('SIGKILL');
  expect((await consume(...flags)).json).toMatchObject({ applied: 1 });
  expect(cli.read('log').trim().split('\n').sort()).toEqual([
    `${hostile} body of ${hostile}`,
    'fatal again',
    'flaky body of flaky',
  ]);
});

test.concurrent('a queue that reuses its offsets is read again, by a running consumer too', async (context) => {
  const { publish, consume, consumeArgs, cli, cluster, topic, number } = await shop(context);
  const lose = async () => {
    await cluster.direct.topics.delete(topic);
    await createTopic(cluster, topic, { queues: 4 });
  };
  const inFirstQueue = (keys) => keys.map((key) => ({ ...order(key, 'tea', 1), queueId: 0 }));
  await publish(inFirstQueue(['a', 'b']));
  await consume(...DEDUCT);
  await lose();
  await publish(inFirstQueue(['c', 'a']));
  expect(await consume(...DEDUCT)).toMatchObject({
    json: { applied: 1, duplicates: 1 },
    stderr: expect.stringContaining('no longer holds what was read'),
  });

  const running = cli.start(consumeArgs(...DEDUCT));
  await running.waitFor('reading 4 of 4');
  running.signal('SIGSTOP');
  await lose();
  await publish(inFirstQueue(['d', 'e', 'f']));
  running.signal('SIGCONT');
  await until(async () => (await number("SELECT quantity FROM stock WHERE sku = 'tea'")) === 94);
});

test.concurrent('a handler gets the transaction, and a signal stops the job', async (context) => {
  const { publish, db, cluster, topic, group, column } = await shop(context);
  await publish(times(12, (index) => order(`k${index}`, 'tea', 1)));
  const stop = new AbortController();
  const calls = [];
  const handle = async ({ key, failures }, loan) => {
    await loan.execute({ pieces: ['INSERT INTO t_order VALUES (', ", 'tea', 1)"], names: ['key'] }, [key]);
    if (calls.push(key) === 13) stop.abort();
    if (key === 'k3' && failures === 0) throw new Error('not yet');
  };
  const options = {
    topic,
    group,
    backoffMs: 1,
    signal: stop.signal,
    handler: { kind: 'apply', handle },
  };
  const summary = await consumeJob({ cluster, ledger: await db.ledger(), clock: systemClock }, options);
  expect(summary).toMatchObject({ received: 12, applied: 12, retrying: 0 });
  expect(calls).toHaveLength(13);
  expect(await column('SELECT order_id FROM t_order')).toHaveLength(12);
});

test.concurrent('over gRPC it applies each key once, and parks what fails', async (context) => {
  const { publish, consume, number, consumeArgs, cli } = await shop(context);
  const grpc = ['--endpoints', shared.endpoints];
  await publish([...times(50, (index) => order(`k${index % 40}`, 'tea', 1)), order('bad', 'pot', 3)]);
  const { json } = await consume(...DEDUCT, ...grpc, '--max-tries', '2', '--backoff', '10ms');
  expect(json).toMatchObject({ received: 51, applied: 40, duplicates: 10, parked: 1 });
  await publish([order('k1', 'tea', 1), order('new', 'tea', 1)]);
  const alone = await cli.ok(consumeArgs(...DEDUCT, ...grpc, '--max', '2'), {
    env: { RMQTX_NAMESRV: undefined },
  });
  expect(alone.json).toMatchObject({ applied: 1, duplicates: 1 });
  expect(await number("SELECT quantity FROM stock WHERE sku = 'tea'")).toBe(59);
});

test.concurrent('bad usage is refused before anything is read', async (context) => {
  const { consume, cli } = await shop(context);
  for (const [args, text] of [
    [['--sql', 'update nowhere set a = 1'], 'no such table'],
    [['--sql', 'commit'], 'cannot run here'],
    [['--key-from', 'header'], '--key-from'],
  ]) {
    expect(await consume(...args)).toMatchObject({ code: 2, stderr: expect.stringContaining(text) });
  }
  const missing = await cli.run(['consume', 'NoSuchTopic', '--group', 'g', '--ledger', 'new.db', '--json']);
  expect(missing.json.error.code).toBe('TOPIC_NOT_FOUND');
  expect(() => cli.read('new.db')).toThrow('ENOENT');
});
