import { existsSync } from 'node:fs';
import { describe, test } from 'vitest';
import { createTopic } from '../../src/jobs/topic/topic.js';
import { fakeNameServer, fakeServer } from '../broker/remoting/wire.js';
import { BIN, until, workspace } from '../support/cli.js';
import { uniqueTopic } from '../support/cluster.js';
import { faultScene } from '../support/faults.js';
import { orders } from '../support/orders.js';
import { REQUEST } from '../support/relay.js';

describe.concurrent('send', () => {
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

  test.runIf(process.platform === 'linux')(
    'Ctrl-C at the decision rolls the half back, and says only that',
    async (context) => {
      const { cli, topic, event, pendingHalves } = await faultScene(context);
      const line = `stty cols 120 rows 40; exec '${process.execPath}' '${BIN}' send ${topic} --interactive --key a --body b`;
      const terminal = cli.spawn('script', ['-qec', line, '/dev/null']);
      await terminal.waitFor('Deliver it now');
      terminal.stdin.write('\x03');
      const { stdout } = await terminal.exit;
      context.expect(stdout).toContain('cancelled at the prompt');
      context.expect(stdout).not.toContain('failed');
      context.expect((await event('a')).state).toBe('abandoned');
      await until(async () => (await pendingHalves()).length === 0, { timeoutMs: 30_000 });
    },
  );

  test('Ctrl-C while the broker is busy lists no failures', async (context) => {
    let refused = 0;
    const broker = await fakeServer(context, ({ code }) => {
      if (code !== REQUEST.send) return { body: '{"attributes":{"message.type":"TRANSACTION"}}' };
      refused++;
      return { code: 2, remark: '[TIMEOUT_CLEAN_QUEUE]broker busy' };
    });
    const namesrv = await fakeNameServer(context, { 'broker-a': broker });
    const sender = workspace(context).start(['send', 'Orders', '--count', '100', '--json', '-n', namesrv]);
    await Promise.race([until(() => refused > 0), sender.exit]);
    const { json, stderr } = await sender.kill('SIGINT');
    context.expect(json).toMatchObject({ failed: 0, error: { code: 'ABORTED' } });
    context.expect(stderr).not.toContain('TIMEOUT_CLEAN_QUEUE');
  });

  test('a flag that would do nothing is refused', async (context) => {
    const { code, stderr } = await workspace(context).run([
      'send',
      'Orders',
      '--count',
      '1',
      '--timeout',
      '5s',
    ]);
    context
      .expect([code, stderr])
      .toEqual([2, context.expect.stringContaining('--timeout goes with --wait')]);
  });
});
