import { describe, test } from 'vitest';
import { until } from '../support/cli.js';
import { ownCluster } from '../support/cluster.js';
import { faultScene, setBroker } from '../support/faults.js';
import { verdicts } from '../support/orders.js';

const ALL_WORDS = 'commit,rollback,unknown,unknown:commit,unknown:rollback';
const ROCKSDB = { transRocksDBEnable: true, transWriteOriginTransHalfEnable: false };
/** The main job has the kills. The other windows fail inside rmqtx, whatever the broker. */
const WINDOWS = [
  'half-uncertain',
  'end-request-lost',
  'end-reply-lost',
  'other-ledger',
  'consumer-redelivery',
];
const DISCARDED = { code: 3, verdict: 'discarded', detail: /gave up asking/ };
/** This mode drops a half without a record, so the report can't say that it did. */
const UNTOLD = { code: 4, verdict: 'unverified', detail: /whether its half is still pending is unknown/ };

async function mainJob({ expect }, { cli, topic, send, reportWhen, finalKeys }) {
  expect((await cli.run(['topic', 'create', topic])).code).toBe(0);
  const sent = await send('--count', '10', '--script', ALL_WORDS);
  expect(sent.json).toEqual({ total: 10, committed: 2, rolledBack: 2, unknown: 6, skipped: 0, failed: 0 });
  const crash = (step) => send('--key', step, '--body', 'x', '--crash-at', step, '--decide-within', '1s');
  for (const step of ['after-half', 'after-decision', 'after-end'])
    expect((await crash(step)).signal).toBe('SIGKILL');
  const early = await reportWhen(({ json }) => json.counts.delivered === 3);
  expect([early.code, early.json.complete]).toEqual([4, true]);
  expect(early.json.counts).toMatchObject({ 'rolled-back': 4, pending: 6 });

  expect((await cli.run(['check-daemon', '--until-settled', '--json'])).json).toMatchObject({
    unsettled: 0,
    held: 2,
  });
  await cli.ok(['resolve', topic, 'order-3', '--commit']);
  await cli.ok(['resolve', topic, 'order-8', '--rollback']);
  expect((await send('--key', 'after-half', '--body', 'x')).json.committed).toBe(1);
  const daemon = cli.start(['check-daemon']);
  const committed = [
    'after-decision',
    'after-end',
    'after-half',
    ...[1, 3, 4, 6, 9].map((n) => `order-${n}`),
  ];
  expect(await finalKeys()).toEqual(committed);
  await daemon.kill();
  return committed;
}

describe.concurrent('the main job and the drill', () => {
  test.for([
    ['4.9.7', { version: '4.9.7' }, DISCARDED],
    ['5.3.3', { version: '5.3.3' }, DISCARDED],
    ['5.5.1 in RocksDB mode', { brokerSettings: ROCKSDB }, UNTOLD],
  ])('on %s', async ([, options, dropped], context) => {
    const { expect } = context;
    const { namesrv, brokers } = await ownCluster(context, options);
    const scene = await faultScene(context, namesrv);
    const { cli, send, reconcile, reportWhen, keys } = scene;
    const [committed, drill] = await Promise.all([
      mainJob(context, scene),
      cli.run(['drill', ...WINDOWS, '--json']),
    ]);
    expect(
      drill.json.windows?.filter(({ passed }) => !passed),
      drill.stderr,
    ).toEqual([]);
    expect(drill.code, drill.stderr).toBe(0);

    await setBroker(brokers[0], { transactionCheckMax: 2 });
    await send('--key', 'unasked', '--body', 'x', '--script', 'unknown:commit');
    const report = await reportWhen((each) => verdicts(each).unasked === dropped.verdict);
    expect([report.code, report.json.findings[0].detail]).toEqual([
      dropped.code,
      expect.stringMatching(dropped.detail),
    ]);
    expect((await reconcile('--repair')).json.repairs).toEqual({ resent: 1 });
    const again = await reconcile('--repair');
    expect([again.code, again.json.repairs]).toEqual([0, {}]);
    await until(async () => (await keys()).includes('unasked'));
    expect(await keys()).toEqual([...committed, 'unasked']);
  });
});
