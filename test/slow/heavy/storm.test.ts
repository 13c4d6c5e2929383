import { expect, test } from 'vitest';
import { until } from '../../support/cli.js';
import { ownCluster } from '../../support/cluster.js';
import { ADD_ORDER, answered, faultScene } from '../../support/faults.js';

const SCRIPT = ['commit', 'commit', 'rollback', 'commit', 'unknown:commit', 'commit', 'unknown:rollback'];
const BLOWS = ['sender', 'sender', 'daemon', 'broker', 'sender', 'daemon'];
const ROUNDS = 2;
const FEEDS = ['a', 'b', 'c'].map((name) =>
  Array.from({ length: 10_000 }, (_, index) => ({
    key: `${name}-${index}`,
    decision: SCRIPT[index % SCRIPT.length],
  })),
);
/** Each sender is fed this many more events before each blow, so that none can finish early. */
const PORTION = 800;
/** Worked out from the input alone, so that it owes nothing to the ledger. */
const COMMITTED = FEEDS.flat().flatMap(({ key, decision }) => (decision.endsWith('commit') ? [key] : []));

function audit(found) {
  const [expected, present] = [new Set(COMMITTED), new Set(found)];
  return {
    lost: COMMITTED.filter((key) => !present.has(key)).length,
    phantom: found.filter((key) => !expected.has(key)).length,
    duplicated: found.length - present.size,
  };
}

test('senders, daemons and the broker are killed during 30,000 events', async (context) => {
  // The broker's own batching of op records: a kill forgets the last seconds of ends, and it asks again.
  // Passes must be further apart than an answer and its op record take, or each answer ends a stale copy.
  const brokerSettings = {
    transactionOpBatchInterval: 1000,
    transactionTimeOut: 3000,
    transactionCheckInterval: 6000,
  };
  const { namesrv, brokers } = await ownCluster(context, { brokerSettings });
  const { cli, topic, db, rows, reconcile, finalKeys } = await faultScene(context, namesrv);
  const args = {
    sender: ['send', topic, '--file', '-', '--max-in-flight', '32', ...ADD_ORDER],
    daemon: ['check-daemon', '--log-format', 'json'],
  };
  const ended = { sender: [], daemon: [] };
  const running = { sender: [], daemon: [] };
  let fed = 0;
  let brokerUp = true;
  let calm = false;
  context.onTestFinished(() => {
    calm = true;
  });

  const feed = (slot, from) => {
    const { stdin } = running.sender[slot];
    for (const row of FEEDS[slot].slice(from, fed)) stdin.write(`${JSON.stringify(row)}\n`);
    if (fed >= FEEDS[slot].length) stdin.end();
  };
  const feedAll = (count) => {
    const from = fed;
    fed += count;
    for (const slot of FEEDS.keys()) feed(slot, from);
  };
  /** Starts a process again whenever it ends, until it succeeds or the test is over. */
  const supervise = async (kind, slot) => {
    while (!calm) {
      running[kind][slot] = cli.start(args[kind]);
      if (kind === 'sender') feed(slot, 0);
      const result = await running[kind][slot].exit;
      ended[kind].push(result);
      if (result.code === 0) return;
      if (result.signal === null) await until(() => brokerUp || calm);
    }
  };
  const senders = FEEDS.map((_, slot) => supervise('sender', slot));
  const daemons = [0, 1].map((slot) => supervise('daemon', slot));

  const committed = async () => (await db.rows('SELECT COUNT(*) FROM t_order'))[0][0];
  for (const [turn, victim] of Array(ROUNDS).fill(BLOWS).flat().entries()) {
    await until(() => running.daemon.every(({ stderr }) => stderr.includes('registered as')));
    const before = await committed();
    feedAll(PORTION);
    await until(async () => (await committed()) >= before + PORTION / 2, { intervalMs: 5 });
    if (victim === 'broker') {
      brokerUp = false;
      await brokers[0].restart();
      brokerUp = true;
    } else {
      // A sender that gave up during the broker's absence is being replaced, and can't be killed yet.
      const slot = turn % running[victim].length;
      await until(async () => (await running[victim][slot].kill('SIGKILL')).signal === 'SIGKILL');
    }
  }
  feedAll(Number.POSITIVE_INFINITY);
  await Promise.all(senders);

  const clean = { lost: 0, phantom: 0, duplicated: 0 };
  expect(audit(await finalKeys())).toEqual(clean);
  expect(audit(await rows())).toEqual(clean);
  expect((await reconcile('--full')).json.counts).toMatchObject({
    delivered: COMMITTED.length,
    'rolled-back': FEEDS.flat().length - COMMITTED.length,
  });

  calm = true;
  await Promise.all([...running.daemon.map((daemon) => daemon.kill()), ...daemons]);
  const kills = (kind) => ended[kind].filter(({ signal }) => signal === 'SIGKILL').length;
  expect([kills('sender'), kills('daemon')]).toEqual([3 * ROUNDS, 2 * ROUNDS]);
  // An ordinary checker would have answered commit to each of these, and delivered it twice.
  const log = ended.daemon.map(({ stderr }) => stderr).join('');
  expect(log.includes(answered('rollback', 'already-delivered'))).toBe(true);
});
