import Sqlite from 'better-sqlite3';
import { describe, test, vi } from 'vitest';
import { connect } from '../../src/index.js';
import { until } from '../support/cli.js';
import { shared } from '../support/cluster.js';
import { ADD_ORDER, ALWAYS, answered, faultScene, numbered } from '../support/faults.js';
import { verdicts } from '../support/orders.js';
import { REQUEST } from '../support/relay.js';

// Nearly all of each test is a wait for a timeout or a claim.
vi.setConfig({ maxConcurrency: 10 });

const ONE = ['--count', '1'];
const LOSSES = [
  ['drop', 'request'],
  ['drop', 'reply'],
  ['cut', 'request'],
  ['cut', 'reply'],
];

describe.concurrent('faults on the wire', () => {
  test.for(LOSSES)("%s a half's %s: a new attempt delivers once", async ([how, direction], context) => {
    const { expect } = context;
    const { send, event, withLedger, rows, daemon, finalKeys, relayed } = await faultScene(context);
    const { relay, via } = await relayed();
    const fault = relay[how]({ code: REQUEST.send, direction });
    const { code, json } = await send(...ONE, ...ADD_ORDER, ...via);
    expect([code, json.committed, fault.hits]).toEqual([0, 1, 1]);
    const { id } = await event('order-1');
    expect((await withLedger(({ events }) => events.history([id])))[0]).toMatchObject({ reason: 'abandon' });
    if (direction === 'reply') await (await daemon()).waitFor(answered('rollback', 'abandoned'));
    expect([await finalKeys(), await rows()]).toEqual([['order-1'], ['order-1']]);
  });

  test.for(LOSSES)(
    "%s a commit's %s: the sender looks before it repeats",
    async ([how, direction], context) => {
      const { expect } = context;
      const { send, event, daemon, finalKeys, relayed } = await faultScene(context);
      const { relay, via } = await relayed();
      const fault = relay[how]({ code: REQUEST.end, direction });
      const { code, json } = await send(...ONE, ...via);
      expect([code, json.committed, fault.hits]).toEqual([0, 1, 1]);
      const after = [relay.count(REQUEST.end), (await event('order-1')).state];
      expect(after).toEqual(direction === 'reply' ? [1, 'seen'] : [2, 'acknowledged']);
      if (direction === 'request') await (await daemon()).waitFor(answered('rollback', 'already-delivered'));
      expect(await finalKeys()).toEqual(['order-1']);
    },
  );

  test('a commit is lost with its sender: pending, until the daemon commits it', async (context) => {
    const { expect } = context;
    const { cli, topic, reconcile, event, daemon, finalKeys, relayed } = await faultScene(context);
    const { relay, via } = await relayed();
    const fault = relay.drop({ code: REQUEST.end, times: ALWAYS });
    const sender = cli.start(['send', topic, ...ONE, ...via]);
    await fault.reached;
    await sender.kill('SIGKILL');
    const { claimMs } = await event('order-1');
    await until(() => Date.now() > claimMs);
    const report = await reconcile();
    expect([report.code, verdicts(report)]).toEqual([4, { 'order-1': 'pending' }]);
    await (await daemon()).waitFor(/"answer":"commit"|"action":"resent"/);
    expect(await finalKeys()).toEqual(['order-1']);
  });

  test('a delayed commit: the daemon is asked meanwhile, and leaves it alone', async (context) => {
    const { send, daemon, finalKeys, relayed } = await faultScene(context);
    const { relay, via } = await relayed();
    const checker = await daemon();
    const fault = relay.hold({ code: REQUEST.end });
    const sending = send(...ONE, ...via);
    await checker.waitFor(answered('unknown', 'claimed'));
    fault.lift();
    context.expect([(await sending).code, fault.hits]).toEqual([0, 1]);
    context.expect(await finalKeys()).toEqual(['order-1']);
  });

  test('a sender and two daemons all hold 100 lost commits: one copy of each', async (context) => {
    const { send, daemon, finalKeys, relayed } = await faultScene(context);
    const { relay, via } = await relayed();
    await Promise.all([daemon(), daemon()]);
    const fault = relay.drop({ code: REQUEST.end, times: 100 });
    const { json } = await send('--count', '100', ...via);
    context.expect([json.committed, fault.hits]).toEqual([100, 100]);
    context.expect(await finalKeys()).toEqual(numbered(100));
  });

  test('a lost rollback is repeated by the daemon', async (context) => {
    const { send, daemon, finalKeys, relayed } = await faultScene(context);
    const { relay, via } = await relayed();
    const fault = relay.cut({ code: REQUEST.end });
    const { code, json } = await send(...ONE, '--script', 'rollback', ...via);
    context.expect([code, json.rolledBack, fault.hits]).toEqual([0, 1, 1]);
    await (await daemon()).waitFor(answered('rollback', 'rolled-back'));
    context.expect(await finalKeys()).toEqual([]);
  });

  test.for([
    ['cut', 'a check', { code: REQUEST.check }],
    ['drop', "the daemon's commit", { code: REQUEST.end }],
    ['cut', "the reply to the daemon's commit", { code: REQUEST.end, direction: 'reply' }],
  ])('%s %s: the daemon still delivers once', async ([how, , match], context) => {
    const { send, daemon, finalKeys, relayed } = await faultScene(context);
    const { relay, via } = await relayed();
    const fault = relay[how](match);
    await daemon(...via);
    await send(...ONE, '--script', 'unknown:commit');
    await fault.reached;
    context.expect(await finalKeys()).toEqual(['order-1']);
  });

  test('checks are held back: the sweep delivers, and the late checks add no copy', async (context) => {
    const { send, daemon, finalKeys, relayed } = await faultScene(context);
    const { relay, via } = await relayed();
    const fault = relay.hold({ code: REQUEST.check, times: ALWAYS });
    const checker = await daemon(...via);
    await send(...ONE, '--script', 'unknown:commit');
    await Promise.all([fault.reached, checker.waitFor('"action":"resent"')]);
    fault.lift();
    await checker.waitFor(answered('rollback', 'already-delivered'));
    context.expect(await finalKeys()).toEqual(['order-1']);
  });

  test('while the topic cannot be read, nothing is committed on a guess or called lost', async (context) => {
    const { expect } = context;
    const { send, reconcile, keys, daemon, finalKeys, relayed } = await faultScene(context);
    const { relay, via } = await relayed();
    // With a record on each queue, an absence takes a pull.
    await send('--count', '4');
    await send('--key', 'owed', '--body', 'x', '--script', 'unknown:commit');
    const fault = relay.cut({ code: REQUEST.pull, times: ALWAYS });
    await (await daemon(...via)).waitFor(answered('unknown', 'cannot-settle'));
    const { code, json } = await reconcile(...via);
    expect([code, json.complete, json.counts.lost, json.counts.unverified]).toEqual([4, false, 0, 5]);
    expect(await keys()).toEqual(numbered(4));
    fault.lift();
    expect(await finalKeys()).toEqual([...numbered(4), 'owed']);
  });

  test('a transaction that ends after its check was rolled back fails, and its SQL is undone', async (context) => {
    const { expect } = context;
    const { cli, topic, db, reconcile, rows, keys, daemon } = await faultScene(context);
    const checker = await daemon();
    const client = await connect({
      namesrv: shared.namesrv,
      ledger: cli.path('rmqtx.db'),
      decideWithinMs: 600_000,
    });
    const own = new Sqlite(cli.path('rmqtx.db'));
    context.onTestFinished(() => client.close().finally(() => own.close()));
    const prepared = await client.prepare({ topic, key: 'order-1', body: 'created' });
    // As if ten minutes had passed, but without the sender's own timer, which would abandon the attempt first.
    await db.run('UPDATE rmqtx_events SET deadline_ms = started_ms');
    await checker.waitFor('"answer":"rollback"');

    const late = own.transaction(() => {
      own.prepare("INSERT INTO t_order VALUES ('order-1')").run();
      prepared.record(own);
    });
    expect(late).toThrow(expect.objectContaining({ code: 'FENCED' }));
    await expect(prepared.finish()).rejects.toMatchObject({ code: 'FENCED' });
    expect([await rows(), await keys()]).toEqual([[], []]);
    expect(verdicts(await reconcile('--all'))).toEqual({ 'order-1': 'abandoned' });
  });
});
