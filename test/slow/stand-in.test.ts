import { describe, test } from 'vitest';
import { end } from '../../src/jobs/settle/settle.js';
import { CLAIM_USABLE_MS } from '../../src/model/state.js';
import { deadlineIn, systemClock } from '../../src/util/clock.js';
import { until } from '../support/cli.js';
import { REQUEST } from '../support/relay.js';
import { answers, deadService } from '../support/stand-in.js';

const OFFSET_BY_TIME = 29;
const PRODUCERS = 204;

describe.concurrent('a stand-in', () => {
  test.for(['reply', 'request'])(
    'delivers once when the %s of its commit is lost',
    async (direction, context) => {
      const service = await deadService(context);
      await service.row('1');
      await Promise.all([service.half('1'), service.half('1')]);
      const relay = await service.relay();
      const lost = relay.cut({ code: REQUEST.end, direction });
      const { code, json } = await service.run('--until-settled', '--address-map', relay.addressMap);
      context.expect([lost.hits, code, json.commit]).toEqual([1, 0, direction === 'reply' ? 1 : 2]);
      context.expect(await service.keys()).toEqual(['1']);
    },
  );

  test('stays out while the service is online, joins when it goes, and leaves when it returns', async (context) => {
    const { topic, group, cluster, ...service } = await deadService(context);
    await service.row('1');
    await service.half('1');
    let checks = 0;
    const live = cluster.producer.openChecks(() => checks++);
    const onlyLive = async () =>
      (await service.members()).map(({ clientId }) => clientId).join() === live.clientId;
    await live.register([{ topic, group }]);
    const daemon = service.start();
    await daemon.waitFor('"event":"service-online"');
    const before = checks;
    await until(() => checks >= before + 2);
    context.expect([await onlyLive(), answers(daemon)]).toEqual([true, {}]);

    await live.register([]);
    await until(async () => (await service.keys()).length > 0);
    await live.register([{ topic, group }]);
    await until(onlyLive);
    context.expect([(await daemon.kill()).code, await service.keys()]).toEqual([0, ['1']]);
  });

  test.for([[[]], [['--alongside']]])(
    'two at once, with %j, deliver each key once',
    async ([flags], context) => {
      const service = await deadService(context);
      const keys = ['1', '2', '3', '4'];
      for (const key of keys) await service.row(key);
      await Promise.all([...keys, ...keys].map((key) => service.half(key)));
      const results = await Promise.all([1, 2].map(() => service.run('--until-settled', ...flags)));
      context.expect([results.map(({ code }) => code), await service.keys()]).toEqual([[0, 0], keys]);
    },
  );

  test('gives way to another stand-in, even with --alongside', async (context) => {
    const service = await deadService(context);
    const first = service.start('--alongside');
    await first.waitFor('registered as');
    await service.start('--alongside').waitFor('"event":"service-online"');
    context.expect(await service.members()).toHaveLength(1);
  });

  test('sends no commit that it chose before it was paused', async (context) => {
    const { topic, group, cluster, ...service } = await deadService(context);
    await service.row('1');
    await service.plant('0', 'something to read', 'earlier');
    const relay = await service.relay();
    const seek = relay.hold({ code: OFFSET_BY_TIME });
    await service.half('1');
    const standIn = service.start('--address-map', relay.addressMap, '--look-back', '1h', '--until-settled');
    await seek.reached;
    // Its last step before a commit is a look at the group. The one in its main loop is held too.
    const lastLook = relay.hold({ code: PRODUCERS, direction: 'reply', times: 2 });
    seek.lift();
    await until(() => lastLook.hits === 2, { intervalMs: 10 });
    standIn.signal('SIGSTOP');
    lastLook.lift();

    const stale = deadlineIn(systemClock, CLAIM_USABLE_MS);
    const live = cluster.producer.openChecks(({ handle }) => {
      if (stale.passed()) void end(handle, 'commit').then(() => live.close());
    });
    await live.register([{ topic, group }]);
    await until(async () => (await service.keys()).includes('1'));
    standIn.signal('SIGCONT');
    await standIn.waitFor('"event":"answer"');
    context.expect(answers(standIn)['1'][0]).toMatch(/^unknown/);
    context.expect([(await standIn.exit).code, await service.keys()]).toEqual([0, ['0', '1']]);
  });
});
