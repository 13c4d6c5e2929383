import { expect, test } from 'vitest';
import { consume as consumeJob } from '../../src/jobs/consume/consume.js';
import { createTopic } from '../../src/jobs/topic/topic.js';
import { systemClock } from '../../src/util/clock.js';
import { BIN, until } from '../support/cli.js';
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
