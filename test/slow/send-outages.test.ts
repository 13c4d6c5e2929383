import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { until, workspace } from '../support/cli.js';
import { suiteCluster } from '../support/cluster.js';
import { setBroker } from '../support/faults.js';
import { roles, withTopics } from '../support/replicas.js';
import { startSteadySender } from '../support/steady-sender.js';

/** broker-a has a synchronous slave, and broker-b is a plain master with only the topics named `Beside…`. */
const local = suiteCluster({
  replicas: 'sync',
  masters: 2,
  files: {
    ...withTopics(['AloneStalled', 'AloneDrained', 'AloneLate', 'BesideStalled', 'Closed']).files,
    'stores/broker-b/config/topics.json': withTopics(['BesideStalled']).files[
      'stores/broker-b/config/topics.json'
    ],
  },
});

describe('send', () => {
  test('outlasts a synchronous slave that stalls and then dies, alone and beside another master', async (context) => {
    const [slave] = (await roles(local(), 1)).slaves;
    const start = (topic) => startSteadySender(context, local().namesrv, topic);
    const [alone, beside] = [await start('AloneStalled'), await start('BesideStalled')];
    await Promise.all([alone.catchUp(), beside.catchUp()]);
    slave.pause();
    await Promise.all([alone.disturbed(), beside.disturbed()]);
    await beside.catchUp();
    slave.resume();
    await alone.catchUp();
    await alone.finish();

    await slave.kill();
    await beside.catchUp();
    await slave.start();
    await roles(local(), 1);
    await beside.finish();
  });

  test('waits for the only master while it is read-only, and follows queues that are cut', async (context) => {
    const { master } = await roles(local(), 1);
    const running = await startSteadySender(context, local().namesrv, 'AloneDrained');
    const { producer, direct } = running.cluster;
    await running.catchUp();
    await setBroker(master, { brokerPermission: 4 });
    await until(() =>
      producer.queues('AloneLate').then(
        () => false,
        () => true,
      ),
    );
    const late = await startSteadySender(context, local().namesrv, 'AloneLate');
    // The length of the drain is the fault: it outlasts both the sender's route and an ordinary outage.
    await sleep(45_000);
    await setBroker(master, { brokerPermission: 6 });
    await Promise.all([running.catchUp(), late.catchUp()]);

    const config = await direct.topics.config('broker-a', 'AloneLate');
    await direct.topics.put('broker-a', 'AloneLate', { ...config, readQueues: 1, writeQueues: 1 });
    await late.disturbed();
    await late.catchUp();
    await direct.topics.put('broker-a', 'AloneLate', config);
    await Promise.all([running.finish(), late.finish()]);

    await direct.topics.put('broker-a', 'Closed', { ...config, writable: false });
    await until(() =>
      producer.queues('Closed').then(
        () => false,
        () => true,
      ),
    );
    const refused = await workspace(context).run(['send', 'Closed', '--count', '1', '-n', local().namesrv]);
    expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining('Closed is read-only') });
  });
});
