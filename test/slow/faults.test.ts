import { describe, expect, test } from 'vitest';
import { createTopic } from '../../src/jobs/topic/topic.js';
import { markerFor } from '../../src/model/marker.js';
import { client } from '../broker/remoting/client.js';
import { ADMIN, addUser, signedAs } from '../support/acl.js';
import { BIN, until, workspace } from '../support/cli.js';
import { ownCluster, sharedCluster, suiteCluster, uniqueTopic } from '../support/cluster.js';
import { ADD_ORDER, ALWAYS, answered, faultScene, numbered, setBroker } from '../support/faults.js';
import { verdicts } from '../support/orders.js';
import { REQUEST } from '../support/relay.js';

describe('two masters', () => {
  // A broker chooses how it flushes when it starts.
  const cluster = suiteCluster({ masters: 2, brokerSettings: { flushDiskType: 'SYNC_FLUSH' } });
  const sceneOn = (context) => faultScene(context, cluster().namesrv);

  /** Runs `work` under other settings. Each is given as `[during, afterwards]`. */
  async function withSettings(settings, work) {
    const apply = (index) => {
      const values = Object.fromEntries(Object.entries(settings).map(([name, pair]) => [name, pair[index]]));
      return Promise.all(cluster().brokers.map((broker) => setBroker(broker, values)));
    };
    await apply(0);
    return work().finally(() => apply(1));
  }

  test('a half that was not flushed in time is sent again under a new attempt', async (context) => {
    const { send, db, rows, daemon, finalKeys } = await sceneOn(context);
    const { sending } = await withSettings({ syncFlushTimeout: [0, 5000] }, async () => {
      const sending = send('--count', '40', ...ADD_ORDER);
      await until(async () => (await db.rows('SELECT 1 FROM rmqtx_attempts')).length > 0);
      return { sending };
    });
    expect(await sending).toMatchObject({ code: 0, json: { committed: 40, failed: 0 } });
    await daemon();
    expect([await finalKeys(), await rows()]).toEqual([numbered(40), numbered(40)]);
  });

  test('no slave for longer than a sender waits: no local work, no delivery, and a rerun finishes', async (context) => {
    const { send, reconcile, rows, daemon, finalKeys, pendingHalves, keys } = await sceneOn(context);
    const args = ['--count', '40', ...ADD_ORDER];
    const settings = {
      brokerRole: ['SYNC_MASTER', 'ASYNC_MASTER'],
      totalReplicas: [2, 1],
      inSyncReplicas: [2, 1],
      slaveTimeout: [100, 3000],
    };
    const { code, json } = await withSettings(settings, () => send(...args));
    expect([code, json.failed, json.problems[0].message]).toEqual([
      1,
      40,
      expect.stringContaining('copy it to a slave'),
    ]);
    await daemon();
    await until(async () => (await pendingHalves()).length === 0);
    expect([await rows(), await keys()]).toEqual([[], []]);
    expect((await reconcile()).json.counts).toMatchObject({ unsent: 40, phantom: 0, lost: 0 });

    expect((await send(...args)).json).toMatchObject({ committed: 40, failed: 0 });
    expect([await finalKeys(), await rows()]).toEqual([numbered(40), numbered(40)]);
  });

  test('SYSTEM_BUSY: shed halves are sent again, and each key arrives once', async (context) => {
    const { send, daemon, finalKeys, relayed } = await sceneOn(context);
    const { relay, via } = await relayed();
    const args = ['--count', '1500', ...via];
    const { code, json } = await withSettings({ waitTimeMillsInSendQueue: [5, 4000] }, () => send(...args));
    const shed = relay.frames.filter(
      ({ code, bytes }) => code === REQUEST.send && bytes.includes('TIMEOUT_CLEAN_QUEUE'),
    );
    expect(shed.length).toBeGreaterThan(0);
    expect([code, json.committed]).toEqual([0, 1500]);
    await daemon();
    expect(await finalKeys()).toEqual(numbered(1500));
  });

  test("the key index is off: nothing is sent again on the index's word", async (context) => {
    const scene = await sceneOn(context);
    const { topic, send, event, plant, reconcile, keys, withLedger, relayed } = scene;
    const { relay, via } = await relayed();
    await withSettings({ messageIndexEnable: [false, true] }, async () => {
      const fault = relay.drop({ code: REQUEST.end, direction: 'reply', times: 4 });
      expect([(await send('--count', '8', '--size', '7', ...via)).code, fault.hits]).toEqual([0, 4]);
      expect([relay.count(REQUEST.end), await keys()]).toEqual([4, numbered(8)]);
      const { attempt, queue } = await event('order-1');
      const marker = markerFor(await withLedger(({ id }) => id), attempt);
      expect(await scene.cluster.direct.reader.findByKey(queue.broker, topic, marker)).toEqual([]);

      for (let copy = 1; copy < 100; copy++) await plant('order-1', 'order-1', marker);
      const { json } = await reconcile();
      expect(json.counts).toMatchObject({ delivered: 7, duplicate: 1, lost: 0 });
      expect(json.findings).toMatchObject([{ key: 'order-1', copies: 100 }]);
    });
  });

  test('one refuses every half: the other takes them all', async (context) => {
    const { send, finalKeys, relayed } = await sceneOn(context);
    const { relay, via } = await relayed();
    const [refusing] = cluster().brokers;
    context.onTestFinished(() => setBroker(refusing, { startAcceptSendRequestTimeStamp: 0 }));
    await setBroker(refusing, { startAcceptSendRequestTimeStamp: Date.now() + 3_600_000 });
    const { code, json } = await send('--count', '1000', ...via);
    expect([code, json.committed]).toEqual([0, 1000]);
    expect(relay.count(REQUEST.send)).toBeGreaterThan(0);
    expect(relay.count(REQUEST.send)).toBeLessThan(200);
    expect(await finalKeys()).toEqual(numbered(1000));
  });

  test('one is down: sends go on, and its keys are unverified, never lost', async (context) => {
    const { send, reconcile, daemon, finalKeys } = await sceneOn(context);
    const [, down] = cluster().brokers;
    context.onTestFinished(() => down.start());
    await send('--count', '16', '--script', 'commit,commit,unknown:commit');
    await down.kill();
    await daemon();
    const { code, json } = await send('--count', '16', '--key-prefix', 'later-');
    expect([code, json.committed]).toEqual([0, 16]);

    const during = await until(async () => {
      const report = await reconcile('--repair');
      return report.json.counts.delivered === 24 && report;
    });
    expect([during.code, during.json.complete]).toEqual([4, false]);
    expect(during.json.counts).toMatchObject({ unverified: 8, lost: 0, discarded: 0, duplicate: 0 });
    expect(during.json.repairs).toEqual({});

    await down.start();
    expect(await finalKeys()).toEqual([...numbered(16, 'later-'), ...numbered(16)]);
  });

  test('one comes back empty: its keys are lost, and repair delivers each once', async (context) => {
    const scene = await sceneOn(context);
    const { topic, send, reconcile, reportWhen, finalKeys } = scene;
    const [, wiped] = cluster().brokers;
    await send('--count', '8', '--key-prefix', 'seen-');
    await reportWhen(({ code }) => code === 0);
    await send('--count', '8', '--key-prefix', 'unseen-');
    await wiped.wipe();
    await wiped.start();
    expect((await reconcile()).code).not.toBe(0);

    await createTopic(scene.cluster, topic);
    // New records take the offsets that the last report had read.
    await send('--count', '32');
    const report = await reportWhen(({ json }) => json.counts.lost === 8);
    expect([report.code, report.json.counts.delivered]).toEqual([3, 40]);
    expect((await reconcile('--repair')).json.repairs).toEqual({ resent: 4, 'needs-yes': 4 });
    expect((await reconcile('--repair', '--yes')).json.repairs).toEqual({ resent: 4 });
    expect((await reconcile('--repair', '--yes')).json.repairs).toEqual({});
    expect(await finalKeys()).toEqual([...numbered(32), ...numbered(8, 'seen-'), ...numbered(8, 'unseen-')]);
  });
});

describe.concurrent('one master', () => {
  test("a handle from before a wipe doesn't commit the half that took its offsets", async (context) => {
    const { expect } = context;
    const { namesrv, brokers } = await ownCluster(context, { quickChecks: false });
    const { cli, topic, cluster, send, event, keys, pendingHalves } = await faultScene(context, namesrv);
    const offsets = async () => (await until(async () => (await pendingHalves())[0])).half.commitLogOffset;
    const gate = ['--exec', 'until [ -e go ]; do sleep 0.2; done', '--exec-timeout', '5m'];
    const slow = send('--key', 'slow', '--body', 'x', ...gate);
    const before = await offsets();
    await until(async () => (await event('slow')).state === 'working');
    await brokers[0].wipe();
    await brokers[0].start();
    await createTopic(cluster, topic, { queues: 4 });
    await send('--key', 'refused', '--body', 'x', '--script', 'unknown:rollback');
    expect(await offsets()).toBe(before);

    cli.write('go', '');
    expect((await slow).json).toMatchObject({ committed: 1 });
    await until(async () => (await keys()).length > 0);
    expect(await keys()).toEqual(['slow']);
  });

  test('the broker refuses every commit until it discards the half: repair delivers once', async (context) => {
    const { expect } = context;
    const { namesrv, brokers } = await sharedCluster('acl');
    const topic = uniqueTopic();
    const cli = workspace(context, { env: { RMQTX_NAMESRV: namesrv, ...signedAs(ADMIN) } });
    const reconcile = (...args) => cli.run(['reconcile', '--json', ...args]);
    const reader = await addUser(brokers[0].address, uniqueTopic('reader'), {
      'Topic:*': ['Sub', 'Get'],
      'Group:*': ['Sub', 'Get'],
      'Cluster:DefaultCluster': ['Get'],
    });
    await cli.ok(['topic', 'create', topic, '--queues', '1']);
    await cli.ok(['send', topic, '--count', '1']);
    const daemon = cli.start(['check-daemon', '--log-format', 'json'], { env: signedAs(reader) });
    await daemon.waitFor('registered as');
    await cli.ok(['send', topic, '--count', '2', '--script', 'unknown:commit']);
    await daemon.waitFor(new RegExp(`${answered('unknown', 'cannot-settle')}.*${topic}`));
    await daemon.waitFor('"event":"discarded"');

    await until(async () => verdicts(await reconcile())['order-2'] === 'discarded');
    expect((await reconcile()).code).toBe(3);
    expect((await reconcile('--repair')).json.repairs).toEqual({ resent: 1 });
    const again = await reconcile('--repair');
    expect([again.code, again.json.repairs]).toEqual([0, {}]);
    const mq = client(context, namesrv, { credentials: ADMIN });
    const { messages } = await mq.direct.reader.pull((await mq.direct.reader.queues(topic))[0], 0, 32);
    expect(messages.map(({ keys }) => keys)).toEqual(numbered(2));
  });

  test("the topic can't be read through a half's last checks: no commit is repeated, and none is lost", async (context) => {
    const { expect } = context;
    const { send, daemon, relayed, keys, finalKeys, pendingHalves } = await faultScene(context);
    const { relay, via } = await relayed();
    // An empty queue's offsets alone would prove a key absent.
    const blind = [REQUEST.pull, REQUEST.query, REQUEST.maxOffset].map((code) =>
      relay.cut({ code, times: ALWAYS }),
    );
    const checker = await daemon(...via);
    // A check stores a copy of the half, which a later commit of the original leaves pending.
    await send('--key', 'delivered', '--body', 'x', '--exec', 'sleep 5');
    await send('--key', 'owed', '--body', 'x', '--crash-at', 'after-decision');
    for (const key of ['delivered', 'owed']) {
      await checker.waitFor(new RegExp(`"${key}".*${answered('unknown', 'cannot-settle')}.*"checksLeft":0`));
    }
    await until(async () => (await pendingHalves()).length === 0);
    expect(await keys()).toEqual(['delivered']);

    for (const fault of blind) fault.lift();
    expect(await finalKeys()).toEqual(['delivered', 'owed']);
  });

  test("the ledger's disk fills: the sender stops, nothing undecided is delivered, and a rerun finishes", async (context) => {
    const { expect } = context;
    const { cli, topic, send, keys, rows, reconcile, daemon, finalKeys } = await faultScene(context);
    const args = ['--count', '3000', '--size', '2000', '--max-in-flight', '100', ...ADD_ORDER];
    // A write past this many blocks fails, as on a full disk.
    const limited = ['-c', 'ulimit -f 4000 && exec "$@"', 'sh', process.execPath, BIN];
    const { code, json, stderr } = await cli.spawn('sh', [...limited, 'send', topic, '--json', ...args]).exit;
    expect([code, json.error.code]).toEqual([1, 'DATABASE_ERROR']);
    expect(stderr).toContain('free space');
    const [delivered, committed] = [await keys(), await rows()];
    expect(committed.length).toBe(json.committed);
    expect(committed.length).toBeGreaterThan(0);
    expect(delivered.filter((key) => !committed.includes(key))).toEqual([]);
    expect((await reconcile()).json.counts).toMatchObject({ phantom: 0, lost: 0, duplicate: 0 });

    await daemon();
    expect((await send(...args)).json).toMatchObject({ total: 3000, skipped: json.committed, failed: 0 });
    expect([await finalKeys(), await rows()]).toEqual([numbered(3000), numbered(3000)]);
  });
});
