import { existsSync } from 'node:fs';
import { describe, test } from 'vitest';
import { createTopic } from '../../src/jobs/topic/topic.js';
import { BIN, until, workspace } from '../support/cli.js';
import { shared, uniqueTopic } from '../support/cluster.js';
import { startJavaConsumer } from '../support/java.js';
import { orders, verdicts } from '../support/orders.js';

const ALL_WORDS = 'commit,rollback,unknown,unknown:commit,unknown:rollback';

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

  test('--wait answers the checks itself', async (context) => {
    const { send, event } = await orders(context);
    const { code, json } = await send('--count', '2', '--script', 'unknown:commit,unknown', '--wait');
    context.expect([code, json.unknown, json.unsettled]).toEqual([0, 2, undefined]);
    context.expect((await event('order-1')).state).toMatch(/^(acknowledged|seen)$/);
    context.expect((await event('order-2')).state).toBe('held');
  });

  test('body, tag and properties arrive as given', async (context) => {
    const { cli, send, messages } = await orders(context);
    const body = Buffer.from([0, 255, 1, 2, 0xe8, 0xae, 0xa2]);
    const file = cli.write('body.bin', body);
    await send('--key', '订单:007', '--body', `@${file}`, '--tag', '已付', '--property', 'query=a=b c');
    const [message] = await until(async () => ((await messages()).length === 1 ? messages() : undefined));
    context
      .expect([message.keys, message.tag, message.properties.query])
      .toEqual(['订单:007', '已付', 'a=b c']);
    context.expect(message.body).toEqual(body);
  });

  test("a file's decisions override the script, and a repeated row is sent once", async (context) => {
    const { cli, send, keys } = await orders(context);
    const file = cli.write('orders.csv', 'key,body,decision\na,1,\nb,2,commit\nc,3,rollback\nb,2,commit\n');
    const { json } = await send('--file', file, '--script', 'rollback');
    context.expect(json).toMatchObject({ total: 4, committed: 1, rolledBack: 2, skipped: 1 });
    await until(async () => (await keys()).length === 1);
    context.expect(await keys()).toEqual(['b']);
  });

  test('stdin stops at a bad row, and says what was sent', async (context) => {
    const { cli, topic, event } = await orders(context);
    const stdin = '{"key":"a"}\n{"key":"b c"}\n{"key":"d"}\n';
    const { code, json, stderr } = await cli.run(['send', topic, '--file', '-', '--json'], { stdin });
    context.expect([code, json.committed, json.error.code]).toEqual([2, 1, 'BAD_INPUT']);
    context.expect(stderr).toMatch(/line 2/);
    context.expect(await event('d')).toBeUndefined();
  });

  test('a key reused with another payload is refused before any write', async (context) => {
    const { cli, send, event } = await orders(context);
    await send('--key', 'b', '--body', 'one');
    const file = cli.write('orders.csv', 'key,body\na,one\nb,two\n');
    for (const args of [
      ['--file', file],
      ['--key', 'b', '--body', 'one', '--property', 'x=1'],
    ]) {
      const { code, json } = await send(...args);
      context.expect([code, json.error.code]).toEqual([2, 'KEY_CONFLICT']);
    }
    context.expect(await event('a')).toBeUndefined();
  });

  test('two senders racing over the same keys deliver each once', async (context) => {
    const { send, reconcile, keys } = await orders(context);
    const runs = await Promise.all([send('--count', '3000'), send('--count', '3000')]);
    context.expect(runs[0].json.committed + runs[1].json.committed).toBe(3000);
    await until(async () => (await reconcile()).code === 0);
    context.expect(await keys()).toHaveLength(3000);
  });

  test('a missing or ordinary topic is named with its fix, and leaves no ledger', async (context) => {
    const { cli, cluster } = await orders(context);
    const [missing, ordinary] = [uniqueTopic(), uniqueTopic()];
    await createTopic(cluster, ordinary, { type: 'normal' });
    for (const [topic, fix] of [
      [missing, `rmqtx topic create ${missing}`],
      [ordinary, '--convert'],
    ]) {
      const { code, stderr } = await cli.run(['send', topic, '--count', '1']);
      context.expect([code, stderr]).toEqual([2, context.expect.stringContaining(fix)]);
    }
    context.expect(existsSync(cli.path('rmqtx.db'))).toBe(false);
  });

  test('an unreachable cluster exits 5', async (context) => {
    const { createServer } = await import('node:net');
    const server = createServer((socket) => socket.resetAndDestroy()).listen(0, '127.0.0.1');
    context.onTestFinished(() => void server.close());
    await until(() => server.listening);
    const args = ['send', 'Orders', '--count', '1', '--json', '-n', `127.0.0.1:${server.address().port}`];
    const { code, json } = await workspace(context).run(args);
    context.expect([code, json.error.code]).toEqual([5, 'BROKER_UNREACHABLE']);
  });

  test.runIf(process.platform === 'linux')(
    '--interactive asks for the decision once the half is stored',
    async (context) => {
      const { cli, topic, event, keys } = await orders(context);
      const line = `stty cols 120 rows 40; '${process.execPath}' '${BIN}' send ${topic} --interactive`;
      const terminal = cli.spawn('script', ['-qec', line, '/dev/null']);
      for (const [question, answer] of [
        ['Business key', 'order-9\r'],
        ['Body', '@home\r'],
        ['Tag', '\r'],
      ]) {
        await terminal.waitFor(question);
        terminal.stdin.write(answer);
      }
      await terminal.waitFor('Deliver it now');
      context.expect([(await event('order-9')).state, await keys()]).toEqual(['undecided', []]);
      terminal.stdin.write('\r');
      context.expect((await terminal.exit).code).toBe(0);
      await until(async () => (await keys()).includes('order-9'));
    },
  );
});
