import { mkdirSync, readdirSync } from 'node:fs';
import { describe, test } from 'vitest';
import { WINDOW_NAMES } from '../../src/jobs/drill/names.js';
import { client } from '../broker/remoting/client.js';
import { until, workspace } from '../support/cli.js';
import { shared } from '../support/cluster.js';
import { REQUEST, startRelay } from '../support/relay.js';

/** Starts a drill with a temporary folder of its own, so that whatever it leaves can be seen. */
async function startDrill(context, args) {
  const cli = workspace(context);
  const mq = client(context, shared.namesrv);
  mkdirSync(cli.path('tmp'));
  cli.write('rmqtx.db', 'not a database');
  const running = cli.start(['drill', ...args], { env: { TMPDIR: cli.path('tmp') } });
  const [prefix] = await running.waitFor(/rmqtx-drill-[\da-f]+/);
  const topics = async () => (await mq.direct.topics.list()).filter((topic) => topic.startsWith(prefix));
  const expectNoTrace = async () => {
    context.expect(await topics()).toEqual([]);
    context.expect(readdirSync(cli.path('tmp'))).toEqual([]);
    context.expect(readdirSync(cli.dir).sort()).toEqual(['rmqtx.db', 'tmp']);
    context.expect(cli.read('rmqtx.db')).toBe('not a database');
  };
  return { running, mq, prefix, expectNoTrace };
}

async function brokerRelay(context) {
  const [{ address }] = await client(context, shared.namesrv).direct.brokers.list();
  return startRelay(context, address);
}

describe.concurrent('drill', () => {
  test('every window reaches its fault, recovers, and leaves nothing behind', async (context) => {
    const { expect } = context;
    const { running, mq, prefix, expectNoTrace } = await startDrill(context, ['--json']);
    const { code, json, stderr } = await running.exit;
    expect(json.windows.filter(({ passed }) => !passed)).toEqual([]);
    expect([code, json.passed]).toEqual([0, true]);
    expect(json.windows.map(({ name }) => name)).toEqual(WINDOW_NAMES);
    for (const { steps } of json.windows) {
      expect(steps.map(({ step }) => step)).toEqual(['fault', 'recovery', 'result']);
    }
    expect(stderr).toMatch(
      /^.*check interval of 1s, this takes up to about \d+s.\n10 of 10 windows passed.*\n$/,
    );
    await expectNoTrace();
    await until(async () => (await mq.pending(`${prefix}-half-uncertain`)).length === 0);
  });

  test('a second copy on the topic fails the window, and exits 3', async (context) => {
    const { expect } = context;
    const relay = await brokerRelay(context);
    const checks = relay.drop({ code: REQUEST.check, times: Number.POSITIVE_INFINITY });
    const args = ['half-uncertain', '--address-map', relay.addressMap];
    const { running, mq, prefix, expectNoTrace } = await startDrill(context, args);
    await checks.reached;
    const [queue] = await mq.producer.queues(`${prefix}-half-uncertain`);
    const [{ keys, body, messageId }] = (await mq.direct.reader.pull(queue, 0, 1, 30_000)).messages;
    const copy = { event: { topic: queue.topic, key: keys, body }, messageId, group: 'planter', queue };
    await new Promise((resolve) => mq.producer.sendPlain(copy, resolve));
    await mq.direct.reader.pull(queue, 1, 1, 30_000);
    checks.lift();

    const { code, stdout } = await running.exit;
    expect(stdout).toMatch(/FAILED +copies: 2; rows: 1; verdict: duplicate/);
    expect(stdout).toContain('FAILED at its result');
    expect(code).toBe(3);
    await expectNoTrace();
  });

  test('a window whose checks never arrive fails at --timeout', async (context) => {
    const relay = await brokerRelay(context);
    relay.drop({ code: REQUEST.check, times: Number.POSITIVE_INFINITY });
    const args = ['ledger-unavailable', '--timeout', '4s', '--json', '--address-map', relay.addressMap];
    const { running, expectNoTrace } = await startDrill(context, args);
    const { code, json } = await running.exit;
    context.expect([code, json.passed]).toEqual([3, false]);
    context.expect(json.windows[0].steps).toMatchObject([{ step: 'fault', passed: false }]);
    context.expect(json.windows[0].observed).toContain('time ran out');
    await expectNoTrace();
  });

  test('Ctrl-C removes the topics, the ledgers and the children', async (context) => {
    const relay = await brokerRelay(context);
    const checks = relay.drop({ code: REQUEST.check, times: Number.POSITIVE_INFINITY });
    const args = ['slow-transaction', '--json', '--address-map', relay.addressMap];
    const { running, expectNoTrace } = await startDrill(context, args);
    await checks.reached;
    // The children share its stderr, so the exit is seen only once they have all gone.
    const { code, json } = await running.kill('SIGINT');
    context.expect([code, json.error.code]).toEqual([1, 'ABORTED']);
    await expectNoTrace();
  });

  test('no child outlives a drill that is killed', async (context) => {
    const relay = await brokerRelay(context);
    const checks = relay.drop({ code: REQUEST.check, times: Number.POSITIVE_INFINITY });
    const args = ['slow-transaction', '--address-map', relay.addressMap];
    const { running, mq, prefix } = await startDrill(context, args);
    await checks.reached;
    context.expect((await running.kill('SIGKILL')).signal).toBe('SIGKILL');
    await mq.direct.topics.delete(`${prefix}-slow-transaction`);
  });
});
