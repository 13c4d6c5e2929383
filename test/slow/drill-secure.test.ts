import { beforeAll, describe, test } from 'vitest';
import { openCluster } from '../../src/broker/open.js';
import { REQUEST } from '../../src/broker/remoting/codes.js';
import { Connection } from '../../src/broker/remoting/connection.js';
import { WINDOW_NAMES } from '../../src/jobs/drill/names.js';
import { createTopic } from '../../src/jobs/topic/topic.js';
import { ADMIN, addUser, signedAs } from '../support/acl.js';
import { until, workspace } from '../support/cli.js';
import { sharedCluster } from '../support/cluster.js';

const cluster = await sharedCluster('secure');
const { tls } = cluster;

/** The grants that docs/drill.md lists. */
const GRANTS = {
  'Topic:rmqtx-drill-*': ['Create', 'Delete', 'Get', 'Pub', 'Sub'],
  'Topic:%RETRY%rmqtx-drill-*': ['Create', 'Delete', 'Get'],
  'Group:rmqtx-drill-*': ['Create', 'Delete', 'Get', 'Sub'],
  'Group:TOOLS_CONSUMER': ['Sub'],
  'Cluster:DefaultCluster': ['Get'],
};

describe.concurrent('drill on a cluster with access control, TLS and a proxy', () => {
  // A new proxy's first handshake can outlast a request's time on a busy machine.
  beforeAll(async () => {
    const { namesrv, endpoints } = cluster;
    const mq = await openCluster({ namesrv: [namesrv], endpoints, tls, credentials: ADMIN });
    await until(async () => (await createTopic(mq, 'Warm')) && mq.producer.queues('Warm')).finally(() =>
      mq.close(),
    );
  });
  const drillAs = (context, key, ...args) => {
    const cli = workspace(context, { env: { RMQTX_NAMESRV: cluster.namesrv, ...signedAs(key) } });
    return cli.run(['drill', '--json', '--tls-ca', cli.write('ca.pem', tls.ca), ...args]);
  };
  const userWith = (name, grants) => addUser(cluster.brokers[0].address, name, grants, { tls });

  /** What the name server's topic list and the broker's group list still hold of a drill. */
  async function leftovers({ stderr }) {
    const [prefix] = /rmqtx-drill-[\da-f]+/.exec(stderr);
    const found = [];
    for (const [address, code] of [
      [cluster.namesrv, REQUEST.allTopics],
      [cluster.brokers[0].address, REQUEST.allGroups],
    ]) {
      const connection = new Connection(address, { tls, credentials: ADMIN });
      const { body } = await connection.request(code, {}).finally(() => connection.close());
      found.push(
        ...body
          .toString()
          .split('"')
          .filter((name) => name.includes(prefix)),
      );
    }
    return found;
  }

  test.for(['remoting', 'gRPC'])('every window passes over %s', async (transport, context) => {
    const { expect } = context;
    const key = await userWith(`driller-${transport}`, GRANTS);
    const run = await drillAs(
      context,
      key,
      ...(transport === 'gRPC' ? ['--endpoints', cluster.endpoints] : []),
    );
    expect(
      run.json.windows?.filter(({ passed }) => !passed),
      run.stderr,
    ).toEqual([]);
    expect([run.code, run.json.windows.length], run.stderr).toEqual([0, WINDOW_NAMES.length]);
    expect(run.stdout + run.stderr).not.toContain(key.secretKey);
    expect(await leftovers(run)).toEqual([]);
  });

  test("a child's refusal exits 6 with the missing grant, and is no finding", async (context) => {
    const key = await userWith('no-pub', {
      ...GRANTS,
      'Topic:rmqtx-drill-*': ['Create', 'Delete', 'Get', 'Sub'],
    });
    const run = await drillAs(context, key, 'half-uncertain', 'other-ledger');
    context.expect([run.code, run.json.error?.code], run.stdout).toEqual([6, 'PERMISSION_DENIED']);
    context.expect(run.stderr).toContain('Pub');
    context.expect(await leftovers(run)).toEqual([]);
  });

  test('a wrong secret exits 6 before anything is made', async (context) => {
    const run = await drillAs(context, { ...ADMIN, secretKey: 'not-the-secret' });
    context.expect([run.code, run.stderr.match(/^error:/gm).length]).toEqual([6, 1]);
    context.expect(await leftovers(run)).toEqual([]);
  });

  test('a topic that it may not delete is named', async (context) => {
    const key = await userWith('no-delete', {
      ...GRANTS,
      'Topic:rmqtx-drill-*': ['Create', 'Get', 'Pub', 'Sub'],
    });
    const { code, json, stderr } = await drillAs(context, key, 'local-work-throws');
    context.expect([code, json.passed]).toEqual([6, true]);
    context.expect(stderr).toMatch(/rmqtx topic delete rmqtx-drill-[\da-f]+-local-work-throws --yes/);
  });

  test('with a proxy alone, it says that it needs a name server', async (context) => {
    const cli = workspace(context, { env: { RMQTX_NAMESRV: undefined } });
    const { code, stderr } = await cli.run(['drill', '--endpoints', cluster.endpoints]);
    context.expect([code, stderr]).toEqual([2, context.expect.stringContaining('--namesrv')]);
  });
});
