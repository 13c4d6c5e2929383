import { closeSync, openSync, statSync, writeSync } from 'node:fs';
import { expect, test } from 'vitest';
import { diagnose } from '../../src/jobs/doctor/doctor.js';
import { openLedger } from '../../src/store/ledger/ledger.js';
import { codes } from '../../src/store/schema.js';
import { workspace } from '../support/cli.js';
import { refusing, stillCluster, TOPIC } from './still-cluster.js';

const SAFE = {
  flushDiskType: 'SYNC_FLUSH',
  maxMessageBytes: 4 * 1024 * 1024,
  replication: { kind: 'fixed', replicas: 2, acks: 2, leastAcks: 2 },
};
const pair = (name) => ({ name, cluster: 'c', address: 'a:10911', slaves: ['b:10911'] });

/** A synchronous pair, but for what the layout says. */
function soundCluster({ settings, brokers, ...rest }) {
  const sound = {
    list: async () => [pair('broker-a')],
    isDrained: async () => false,
    logEnd: async () => 100,
  };
  return stillCluster({ ...rest, settings: { ...SAFE, ...settings }, brokers: { ...sound, ...brokers } });
}

async function findings(context, layout, options = {}) {
  const all = { ledger: workspace(context).path('none.db'), topic: 'Orders', ...options };
  const checks = await diagnose(all, async (asked) =>
    soundCluster(typeof layout === 'function' ? layout(asked) : layout),
  );
  const found = checks.filter(({ status }) => status !== 'ok');
  for (const { hint } of found) expect(hint).not.toBe('');
  return found.map(({ status, name, detail }) => `${status} ${name}: ${detail}`);
}

const topicWith = (change) => ({ topics: { config: async () => change && { ...TOPIC, ...change } } });
const skewed = (ms) => ({ brokers: { nowMs: async () => ms && Date.now() + ms } });

test.for([
  ['a sound cluster', {}, undefined],
  ['a 4.9 topic', topicWith({ type: undefined }), undefined],
  ['a mixed topic', topicWith({ type: 'MIXED' }), undefined],
  ['no broker', { brokers: { list: async () => [] } }, /^fail namesrv: .*list no broker/],
  ['a little skew', skewed(-15_000), /^warn clock: .* s behind/],
  ['much skew', skewed(600_000), /^fail clock: .*10 minutes\) ahead/],
  ['a broker that tells no time', skewed(undefined), /^warn clock: .*does not tell/],
  ['transactions off', { settings: { rejectsTransactions: true } }, /^fail transactions: .*refuses/],
  ['RocksDB mode', { settings: { rocksDbTransactions: true } }, /^warn transactions: .*no discard record/],
  ['a low size limit', { settings: { maxMessageBytes: 65_536 } }, /^warn size: .*maxMessageSize=65536/],
  [
    'a slave that is behind',
    { brokers: { logEnd: async (_, slave) => (slave ? 40 : 100) } },
    /^warn slave: b:10911 is 60 bytes behind/,
  ],
  [
    'a lone master',
    {
      settings: { replication: { kind: 'fixed', replicas: 1, acks: 1, leastAcks: 1 } },
      brokers: { list: async () => [{ ...pair('broker-a'), slaves: [] }] },
    },
    /^warn replication: broker-a has no slave/,
  ],
  ['few checks', { settings: { checkMax: 2 } }, /^warn outage: checkers may be away for 36 s; .* after 66 s/],
  ['no checks', { settings: { checkMax: 0 } }, /^warn outage: checkers may be away for 0 s/],
  [
    'hidden settings',
    { brokers: { settings: refusing('PERMISSION_DENIED') } },
    /^warn outage: its timers are unknown/,
  ],
  ['a master without the topic', topicWith(undefined), /^warn topic: Orders does not exist on broker-a/],
  ['a read-only topic', topicWith({ writable: false }), /^fail topic: .*closed to senders/],
  ['an unreadable topic', topicWith({ readable: false }), /^fail topic: .*closed to consumers/],
  ['queues that nobody reads', topicWith({ readQueues: 4 }), /^fail topic: .*read only 4/],
  [
    'a route that one name server lacks',
    { topics: { route: async () => new Map() } },
    /^warn topic: not every/,
  ],
])('%s', async ([, layout, expected], context) => {
  expect(await findings(context, layout)).toEqual(expected ? [expect.stringMatching(expected)] : []);
});

test('name servers that disagree', async (context) => {
  const brokers = (...names) => ({ brokers: { list: async () => names.map(pair) } });
  const layout = ({ namesrv }) =>
    namesrv[0] === 'two:1' ? brokers('broker-a') : brokers('broker-a', 'broker-b');
  expect(await findings(context, layout, { namesrv: ['one:1', 'two:1'], topic: undefined })).toEqual([
    expect.stringMatching(/^warn namesrv: two:1 does not list broker-b/),
  ]);
});

test("a service's group without a checker", async (context) => {
  expect(await findings(context, { brokers: { producers: async () => [] } }, { group: 'shop' })).toEqual([
    'warn checker: no checker of group shop is online on broker-a',
  ]);
});

test('a named ledger that is missing', async (context) => {
  expect(await findings(context, {}, { ledgerNamed: true })).toEqual([expect.stringMatching(/^warn ledger/)]);
});

/** A ledger with one commit that has been owed since 1970. */
async function stuckLedger(context, change = async () => {}) {
  const path = workspace(context).path('rmqtx.db');
  const ledger = await openLedger(path, true);
  await ledger.catalog.remember('Orders', [], 'shop');
  await ledger.db.insert({
    table: 'rmqtx_events',
    shared: {
      updated_ms: 1,
      claim_ms: 0,
      content_digest: 0,
      properties_digest: 0,
      started_ms: 1,
      deadline_ms: 1,
    },
    columns: ['id', 'topic_id', 'attempt', 'business_key', 'state'],
    values: [1, 1, 1, 'k', Number(codes('committed'))],
  });
  await change(ledger);
  await ledger.db.close();
  return path;
}

test('no checker is a failure once events wait for one', async (context) => {
  const ledger = await stuckLedger(context);
  expect(await findings(context, { brokers: { producers: async () => [] } }, { ledger })).toEqual([
    expect.stringMatching(/^fail checker: .*group shop.*events are waiting/),
    expect.stringMatching(/^warn backlog: 1 committed/),
  ]);
});

test("another cluster's ledger", async (context) => {
  const elsewhere = [{ address: 'elsewhere:9876', transport: 'remoting' }];
  const ledger = await stuckLedger(context, ({ catalog }) => catalog.recordCluster(elsewhere, true));
  expect((await findings(context, {}, { ledger }))[0]).toMatch(
    /^fail ledger: .*belongs to the cluster at elsewhere/,
  );
});

test('damage that opening a large ledger does not meet', async (context) => {
  const ledger = await stuckLedger(context, ({ db }) =>
    db.run('INSERT INTO rmqtx_payloads (event_id, body) VALUES (1, zeroblob(6000000))'),
  );
  const file = openSync(ledger, 'r+');
  writeSync(file, Buffer.alloc(65_536, 7), 0, 65_536, Math.floor(statSync(ledger).size / 2));
  closeSync(file);
  await (await openLedger(ledger, false)).db.close();
  expect(await findings(context, {}, { ledger })).toEqual([
    expect.stringMatching(/^fail ledger: .*is damaged/),
  ]);
});
