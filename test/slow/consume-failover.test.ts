import { expect, test } from 'vitest';
import { openCluster } from '../../src/broker/open.js';
import { ask } from '../../src/dev/probe.js';
import { until, workspace } from '../support/cli.js';
import { ownCluster, uniqueTopic } from '../support/cluster.js';
import { freshDatabase } from '../support/databases.js';
import { roles, successorOf, switchMaster, withTopics } from '../support/replicas.js';

const TOPIC = 'Orders';
const UPDATE_CONFIG = 25;

test('consumers go on through failovers and maintenance, and apply each event once', async (context) => {
  const servers = await ownCluster(context, {
    replicas: 'controller',
    masters: 2,
    brokerSettings: { allAckInSyncStateSet: false },
    ...withTopics([TOPIC]),
  });
  const cli = workspace(context, { env: { RMQTX_NAMESRV: servers.namesrv } });
  const db = await freshDatabase(context, 'sqlite');
  await db.query('CREATE TABLE effects (what TEXT)');
  const cluster = await openCluster({ namesrv: [servers.namesrv] });
  context.onTestFinished(() => cluster.close());
  await until(async () => (await cluster.producer.queues(TOPIC)).length === 8);
  const consume = (...args) => cli.start(['consume', TOPIC, ...args]);
  const applying = consume(
    '--group',
    'stock',
    '--ledger',
    db.location,
    '--sql',
    'INSERT INTO effects VALUES (:key)',
  );
  const printing = [consume('--group', 'watch'), consume('--follow')];
  const exits = [];
  for (const each of [applying, ...printing]) void each.exit.then((result) => exits.push(result));

  const sent = [];
  const effects = async () => (await db.query('SELECT what FROM effects')).flat().sort();
  /** One message to each queue, each sent until it is stored, and then seen by every consumer. */
  const flows = async (step) => {
    const keys = [];
    for (const queue of await cluster.producer.queues(TOPIC)) {
      const key = `${step}-${queue.broker}-${queue.queueId}`;
      const message = {
        event: { topic: TOPIC, key, body: Buffer.from('x') },
        messageId: uniqueTopic(),
        group: 'p',
        queue,
      };
      await until(
        async () =>
          (await new Promise((done) => cluster.producer.sendPlain(message, done))).kind === 'stored',
      );
      keys.push(key);
    }
    sent.push(...keys);
    await until(async () => {
      const outputs = [(await effects()).join(), ...printing.map(({ stdout }) => stdout)];
      const missing = outputs.map((output) => keys.filter((key) => !output.includes(key)));
      if (exits.length === 0) expect(missing, applying.stderr).toEqual([[], [], []]);
      return true;
    });
    expect(exits, step).toEqual([]);
  };
  const routed = (count) => until(async () => (await cluster.producer.queues(TOPIC)).length === count);

  await flows('start');
  await switchMaster(servers);
  await routed(8);
  await flows('switched');

  // The slave misses what the consumers see next, and its successor uses those offsets again.
  const { master, slaves } = await roles(servers, 1);
  slaves[0].pause();
  await flows('buffered');
  await flows('truncated');
  await master.kill();
  slaves[0].resume();
  await successorOf(servers, master);
  await routed(8);
  await flows('killed');

  await master.start();
  const second = (await roles(servers, 1)).master;
  second.pause();
  await successorOf(servers, second);
  await routed(8);
  await flows('paused');
  await second.kill();

  const other = servers.brokers.find(({ brokerName }) => brokerName === 'broker-b');
  const config = { type: 'TRANSACTION', readQueues: 2, writeQueues: 2, readable: true, writable: true };
  await cluster.direct.topics.put('broker-b', TOPIC, config);
  await applying.waitFor('reading 6 of 6');
  await flows('cut');
  await ask(other.address, {}, UPDATE_CONFIG, {}, 'brokerPermission=4');
  await routed(4);
  await flows('drained');
  await other.kill();
  await applying.waitFor(/reading 6 of 6.*reading 4 of 4/s);
  await flows('retired');

  expect(await effects()).toEqual(sent.sort());
  expect((await applying.kill()).code).toBe(0);
}, 600_000);
