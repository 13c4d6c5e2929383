import { mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { expect, test } from 'vitest';
import { collect } from '../broker/remoting/client.js';
import { shop } from '../e2e/audit-shop.js';
import { BIN, until } from '../support/cli.js';

/** A line of the page as a pattern: `…` is any text, and spaces may be any number. */
const patternOf = (line) =>
  new RegExp(
    line
      .replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')
      .replace(/ *… */g, '.*')
      .replace(/ +/g, ' +'),
  );

test('the page leads from paid orders without stock to a clean audit', async (context) => {
  const { cli, topic, cluster, order, lose, half, row, messages, untilPending } = await shop(
    context,
    undefined,
    {
      commitsChecks: true,
    },
  );
  const group = `stock-${topic}`;
  const paid = { tag: 'paid' };
  const now = () => new Date().toISOString();
  await order('1000', now(), paid);
  await order('1001', now(), paid);
  await half('1002', { ...paid, properties: { ORDER_ID: '1002', TRANSACTION_CHECK_TIMES: '60' } });
  row('1002', now());
  await lose('1003', now(), paid);
  await untilPending(0);
  await until(
    async () => (await collect(cluster.direct.reader.discardedHalves('broker-a', topic))).length > 0,
  );

  // The stock service, which fails on order 1001 until it is fixed.
  const deduct = '[ "$RMQTX_KEY" != 1001 ] || [ -e fixed ] && echo "$RMQTX_KEY" >> deducted';
  const consuming = ['--group', group, '--key-from', 'property:ORDER_ID', '--ledger', 'stock.db'];
  cli.start(['consume', topic, ...consuming, '--exec', deduct, '--max-tries', '1']);
  await until(
    async () =>
      (await cluster.direct.reader.range({ topic: `%DLQ%${group}`, broker: 'broker-a', queueId: 0 })).max > 0,
  );
  cli.write('fixed', '');

  mkdirSync(cli.path('bin'));
  symlinkSync(BIN, cli.path('bin/rmqtx'));
  const env = { PATH: `${cli.path('bin')}:${process.env.PATH}` };
  const page = readFileSync(new URL('../../docs/incidents.md', import.meta.url), 'utf8')
    .split('\n## ')[1]
    .replace(/\b(Orders|order-service)\b/g, topic)
    .replace(/(?<=group |describe |replay |%)stock\b/g, group);
  const steps = [...page.matchAll(/^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ |```).*\n)*)/gm)];
  expect(steps).toHaveLength(9);
  for (const [index, [, command, output]] of steps.entries()) {
    const runStep = async () => {
      const { code, stdout, stderr } = await cli.spawn('sh', ['-c', command], { env, stdin: '' }).exit;
      const said = `${command}\n${stdout}${stderr}`;
      expect(code, said).toBe(Number(/# exits (\d)/.exec(command)?.[1] ?? 0));
      for (const line of output.split('\n').filter(Boolean)) expect(stdout, said).toMatch(patternOf(line));
      return true;
    };
    await (index === steps.length - 1 ? until(runStep) : runStep());
    if (command.includes('half resume')) await until(async () => (await messages()).length === 3);
  }
  expect(cli.read('deducted').trim().split('\n').sort()).toEqual(['1000', '1001', '1002', '1003']);
});
