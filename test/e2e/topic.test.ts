import { expect, test } from 'vitest';
import { createTopic, requireTransactional } from '../../src/jobs/topic/topic.js';
import { client } from '../broker/remoting/client.js';
import { listen } from '../broker/remoting/wire.js';
import { BIN, until, workspace } from '../support/cli.js';
import { shared, uniqueTopic } from '../support/cluster.js';
import { orders } from '../support/orders.js';
import { service } from '../support/service.js';

test.concurrent('create, describe, list and delete', async (context) => {
  const cli = workspace(context);
  const mq = client(context, shared.namesrv);
  const topic = uniqueTopic();
  const run = async (...args) => (await cli.ok(['topic', ...args, '--json'])).json;
  expect((await run('create', topic)).brokers).toMatchObject([
    { type: 'TRANSACTION', writeQueues: 8, result: 'created' },
  ]);
  const [queue] = await mq.producer.queues(topic);
  await mq.decide(queue, 'k', 'commit');
  await until(async () => (await mq.direct.reader.range(queue)).max === 1);
  expect((await cli.ok(['topic', 'create', topic])).stdout).toMatch(/TRANSACTION.*unchanged/);
  expect((await run('describe', topic)).brokers).toMatchObject([{ broker: 'broker-a', messages: 1 }]);

  const { topics } = await run('list');
  expect(topics).toContain(topic);
  expect(topics.filter((name) => /^(rmq_sys|broker-a|Default|TBW102|%)/i.test(name))).toEqual([]);

  expect(await cli.run(['topic', 'delete', topic])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('--yes'),
  });
  expect(await run('delete', topic, '--yes')).toMatchObject({ result: 'deleted', brokers: ['broker-a'] });
  expect(await cli.run(['topic', 'describe', topic, '--json'])).toMatchObject({
    code: 2,
    json: { error: { code: 'TOPIC_NOT_FOUND' } },
  });
});

test.concurrent('a topic grows when asked, and is retyped or shrunk only with convert', async (context) => {
  const mq = client(context, shared.namesrv);
  const topic = uniqueTopic();
  const create = async (options) => (await createTopic(mq, topic, options))[0];
  const mismatch = { code: 'TOPIC_MISMATCH', hint: expect.stringContaining('--convert') };
  await expect(requireTransactional(mq, topic)).rejects.toMatchObject({ code: 'TOPIC_NOT_FOUND' });
  await create({ type: 'normal', queues: 2 });
  await expect(requireTransactional(mq, topic)).rejects.toMatchObject(mismatch);
  await expect(create({ queues: 4 })).rejects.toMatchObject(mismatch);
  expect(await create({ convert: true })).toMatchObject({
    type: 'TRANSACTION',
    writeQueues: 2,
    result: 'updated',
  });
  await requireTransactional(mq, topic);
  await create({ queues: 4 });
  await expect(create({ queues: 3 })).rejects.toMatchObject(mismatch);
  expect(await mq.producer.queues(topic)).toHaveLength(4);
  await create({ queues: 3, convert: true });
  expect(await mq.producer.queues(topic)).toHaveLength(3);
});

test.concurrent.for([
  [['create', 'bad name']],
  [['delete', 'RMQ_SYS_TRANS_HALF_TOPIC', '--yes']],
  [['create', 'Orders', '--queues', '0']],
  [['describe', 'Orders', '-o', 'yaml']],
  [['list', '--namesrv', 'no-port']],
])('topic %j is bad usage', async ([args], context) => {
  expect(await workspace(context).run(['topic', ...args])).toMatchObject({
    code: 2,
    stdout: '',
    stderr: expect.stringMatching(/^error: .*\nhint: /),
  });
});

test.concurrent('a silent name server exits 5 alone, and is passed over beside a live one', async (context) => {
  const cli = workspace(context);
  const silent = await listen(context, () => {});
  const [alone, beside] = await Promise.all([
    cli.run(['topic', 'list', '-n', silent]),
    cli.run(['topic', 'list', '-n', `${silent};${shared.namesrv}`]),
  ]);
  expect(alone).toMatchObject({ code: 5, stderr: expect.stringContaining(`name server ${silent}`) });
  expect(beside.code).toBe(0);
});

test.concurrent('a mistyped topic gets the nearest name, and its description fits 80 columns', async (context) => {
  const { cli, topic } = await orders(context);
  const mistyped = topic.replace('Orders', 'ordrs');
  for (const args of [
    ['topic', 'describe', mistyped],
    ['trace', mistyped, 'k'],
  ]) {
    const { code, stderr } = await cli.run(args);
    expect([code, stderr]).toEqual([2, expect.stringContaining(`did you mean ${topic}?`)]);
    expect(stderr).not.toContain('create');
  }
  const { stdout } = await cli.ok(['topic', 'describe', topic]);
  expect(stdout).toMatch(/│ broker-a │ TRANSACTION │ 4 /);
  expect(stdout.indexOf('\n')).toBeLessThanOrEqual(80);
});

test
  .runIf(process.platform === 'linux')
  .concurrent('CSV has escapes on a terminal, and the exact text in a pipe', async (context) => {
    const { cli, topic } = await orders(context);
    const producer = await service(context, topic);
    await producer.discard({ key: 'a\x1b[2J\x07b' });
    const args = ['half', 'list', '--discarded', '--topic', topic, '-o', 'csv'];
    const terminal = await cli.spawn('script', [
      '-qec',
      `'${process.execPath}' '${BIN}' ${args.join(' ')}`,
      '/dev/null',
    ]).exit;
    expect(terminal.stdout).toContain('a\\u001b[2J\\u0007b');
    expect((await cli.ok(args)).stdout).toContain('a\x1b[2J\x07b');
  });
