import { expect, test } from 'vitest';
import { client } from '../broker/remoting/client.js';
import { workspace } from '../support/cli.js';
import { suiteCluster, uniqueTopic } from '../support/cluster.js';
import { startRelay } from '../support/relay.js';

// broker-a is of cluster Shop, and broker-b of cluster Bank.
const cluster = suiteCluster({ masters: 2, clusterNames: ['Shop', 'Bank'] });

function scene(context) {
  const cli = workspace(context, { env: { RMQTX_NAMESRV: cluster().namesrv } });
  const { direct } = client(context, cluster().namesrv);
  const topic = uniqueTopic();
  const holders = async () => {
    const configs = await Promise.all(
      ['broker-a', 'broker-b'].map((broker) => direct.topics.config(broker, topic)),
    );
    return [configs.map(Boolean), [...(await direct.topics.route(topic)).keys()].sort()];
  };
  return { cli, direct, topic, holders };
}

const ambiguous = { code: 2, stderr: expect.stringMatching(/several clusters: Bank, Shop\n.*--cluster/) };

test.concurrent('creating and deleting touch one cluster, and refuse to guess which', async (context) => {
  const { cli, topic, holders } = scene(context);
  expect(await cli.run(['topic', 'create', topic])).toMatchObject(ambiguous);
  expect(await cli.run(['group', 'create', topic])).toMatchObject(ambiguous);
  expect(await cli.run(['topic', 'create', topic, '--cluster', 'Shp'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('no cluster "Shp", only Shop, Bank'),
  });
  await cli.ok(['topic', 'create', topic, '--cluster', 'Shop']);
  await cli.ok(['topic', 'create', topic, '--queues', '9']);
  expect(await holders()).toEqual([[true, false], ['broker-a']]);
  expect((await cli.ok(['topic', 'list', '--cluster', 'Bank', '--json'])).json.topics).not.toContain(topic);

  cli.write('rmqtx.yaml', `cluster: Bank\ntopics:\n  ${topic}:\n`);
  await cli.ok(['apply']);
  expect(await cli.run(['topic', 'delete', topic, '--yes'])).toMatchObject(ambiguous);
  expect(await holders()).toEqual([
    [true, true],
    ['broker-a', 'broker-b'],
  ]);

  const inBank = { env: { RMQTX_CLUSTER: 'Bank' } };
  await cli.ok(['send', topic, '--count', '12'], inBank);
  const { brokers } = (await cli.ok(['topic', 'describe', topic, '--json'])).json;
  expect(brokers[0]).toMatchObject({ broker: 'broker-a', messages: 0 });
  await cli.ok(['context', 'add', 'shop', '-n', cluster().namesrv, '--cluster', 'Shop', '--use']);
  await cli.ok(['topic', 'delete', topic, '--yes']);
  expect(await holders()).toEqual([[false, true], ['broker-b']]);
  // The ledger's topic is the bank's, and is still checked.
  expect((await cli.ok(['reconcile', '--json'], inBank)).json.counts).toMatchObject({ delivered: 12 });
});

test.concurrent("a broker of the other cluster is never asked about this one's topic", async (context) => {
  const { cli, topic } = scene(context);
  await cli.ok(['topic', 'create', topic, '--cluster', 'Shop']);
  const relay = await startRelay(context, cluster().brokers[1].address);
  relay.refuse();
  const asking = [];
  for (const args of [
    ['send', topic, '--key', 'k', '--body', 'b'],
    ['topic', 'describe', topic],
    ['half', 'list', '--topic', topic],
    ['half', 'list', '--cluster', 'Shop'],
    ['trace', topic, 'k'],
    ['reconcile'],
    ['status'],
    ['doctor'],
    ['check-daemon', '--until-settled'],
    ['consume', topic, '--group', topic, '--until-idle', '0s'],
    ['topic', 'delete', topic, '--yes'],
  ]) {
    const before = relay.connections;
    const { code } = await cli.run([...args, '--address-map', relay.addressMap]);
    if (code !== 0 || relay.connections > before) asking.push(`${args[0]} exits ${code}`);
  }
  expect(asking).toEqual([]);
});
