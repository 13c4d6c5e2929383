import { expect, test } from 'vitest';
import { until } from '../support/cli.js';
import { suiteCluster } from '../support/cluster.js';
import { setBroker } from '../support/faults.js';
import { REQUEST, startRelay } from '../support/relay.js';
import { roles, successorOf, topicCopied } from '../support/replicas.js';
import { shop, times } from '../support/shop.js';

// A stalled slave stays in the in-sync set, so that it can be elected with less than its master had.
const local = suiteCluster({
  replicas: 'controller',
  brokerSettings: { haMaxTimeSlaveNotCatchup: 600_000, slaveTimeout: 500, syncFlushTimeout: 500 },
});

const rows = (count, from = 0) => times(count, (index) => [`o${from + index}`, 'x']);
const keysOf = (count) => times(count, (index) => `o${index}:${index + 1}`).sort();

async function replicated(context) {
  const made = await shop(context, 'sqlite', local().namesrv);
  await topicCopied(local(), made.topic);
  return { ...made, ...(await roles(local(), 1)) };
}

test.concurrent("a kill between the broker's answer and the update repeats no row", async (context) => {
  const { cli, cluster, outbox, relay, keys, visible, number } = await shop(context);
  const wire = await startRelay(context, (await cluster.direct.brokers.list())[0].address);
  wire.drop({ code: REQUEST.send, direction: 'reply' });
  await outbox(rows(20));
  const first = cli.start(['relay', '--address-map', wire.addressMap]);
  await visible(20);
  await first.kill('SIGKILL');
  expect(await number('SELECT COUNT(*) FROM message_record WHERE status = 0')).toBe(20);
  await outbox(rows(5, 20));
  expect(await relay()).toMatchObject({
    code: 0,
    json: { sent: 5, waiting: 0 },
    stderr: expect.stringContaining('marked 20 rows'),
  });
  await visible(25);
  expect(await keys()).toEqual(keysOf(25));
});

test('a row that a stalled slave has not confirmed is sent once', async (context) => {
  const { cli, outbox, slaves, keys, visible, number } = await replicated(context);
  const relay = cli.start(['relay']);
  await relay.waitFor('publishing');
  slaves[0].pause();
  try {
    await outbox(rows(1));
    await relay.waitFor('rows that it loses are sent again');
    await until(async () => (await number('SELECT status FROM message_record')) === 1);
  } finally {
    slaves[0].resume();
  }
  await visible(1);
  await relay.kill();
  expect(await keys()).toEqual(keysOf(1));
});

test('rows that an asynchronous failover loses are noticed, and sent again', async (context) => {
  const { cli, db, outbox, master, slaves, keys, number } = await replicated(context);
  await setBroker(master, { allAckInSyncStateSet: false });
  const relay = cli.start(['relay']);
  const allMarked = () => until(async () => (await number('SELECT MIN(status) FROM message_record')) === 1);
  await outbox(rows(20));
  await allMarked();
  slaves[0].pause();
  try {
    // More than the slave's socket holds for it.
    await db.query(`CREATE TRIGGER large AFTER INSERT ON message_record
      BEGIN UPDATE message_record SET content = randomblob(1000000) WHERE id = new.id; END`);
    await outbox(rows(20, 20));
    await allMarked();
    await master.kill();
  } finally {
    slaves[0].resume();
  }
  await successorOf(local(), master);
  await relay.waitFor(/has lost \d+ sent rows?; sending \d+ again/);
  await until(async () => (await keys()).length >= 40);
  await relay.kill();
  expect(await keys()).toEqual(keysOf(40));
});
