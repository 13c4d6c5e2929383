import { execFileSync } from 'node:child_process';
import { existsSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { openCluster } from '../../src/broker/open.js';
import { accepts, reservePorts } from '../../src/dev/ports.js';
import { rolesOf } from '../../src/dev/probe.js';
import { identify, isRunning, signalProcess } from '../../src/dev/processes.js';
import { prepareRuntime } from '../../src/dev/runtime.js';
import { cpuMsOf } from '../bench/measure.js';
import { makeCertificates, tlsCluster } from '../support/certificates.js';
import { until, workspace } from '../support/cli.js';
import { ownCluster, shared, uniqueTopic } from '../support/cluster.js';
import { startJava, startJavaConsumer } from '../support/java.js';
import { orders } from '../support/orders.js';
import { startRelay } from '../support/relay.js';
import { topicCopied } from '../support/replicas.js';

const TOPIC = { type: 'NORMAL', readQueues: 2, writeQueues: 2, readable: true, writable: true };

async function directOf(context, namesrv, options = {}) {
  const cluster = await openCluster({ namesrv: [namesrv], ...options });
  context.onTestFinished(() => cluster.close());
  return cluster.direct;
}

function listeningHosts(pids) {
  const lines = execFileSync('ss', ['-ltnpH'], { encoding: 'utf8' }).split('\n');
  const ours = lines.filter((line) => pids.some((pid) => line.includes(`pid=${pid},`)));
  return [...new Set(ours.map((line) => line.split(/\s+/)[3].replace(/^\[::ffff:|\]?:\d+$/g, '')))];
}

async function devCommand(context, env = {}) {
  const { namesrv: port, release } = await reservePorts();
  const cli = workspace(context, { env });
  const args = (...words) => ['dev', ...words, '--port', String(port), '--json'];
  context.onTestFinished(async () => {
    await cli.ok(args('down', '--wipe'));
    release();
  });
  return { cli, port, args, dev: async (...words) => (await cli.ok(args(...words))).json };
}

describe('rmqtx dev', () => {
  test('up is ready, repeatable and on loopback; down leaves no process and keeps the data', async (context) => {
    const { cli, port, args, dev } = await devCommand(context);
    const both = await Promise.all([dev('up'), dev('up')]);
    expect(both.map(({ started }) => started).sort()).toEqual([false, true]);
    const { namesrv, servers, brokers, home } = await dev('status');
    expect(namesrv).toBe(`127.0.0.1:${port}`);
    expect(listeningHosts(servers.map(({ pid }) => pid))).toEqual(['127.0.0.1']);

    const direct = await directOf(context, namesrv);
    expect(await direct.brokers.list()).toMatchObject(brokers);
    const { checkIntervalMs, checkMax } = await direct.brokers.settings('broker-a');
    expect(checkIntervalMs).toBeLessThanOrEqual(3000);
    expect(checkIntervalMs * checkMax).toBeGreaterThanOrEqual(30_000 * 15);
    await direct.topics.put('broker-a', 'Kept', TOPIC);
    expect((await cli.run(args('up', '--grpc'))).json.error.message).toContain('without the gRPC proxy');

    const processes = servers.map(({ pid }) => identify(pid));
    expect(await dev('down')).toMatchObject({ stopped: true });
    expect(processes.filter(isRunning)).toEqual([]);

    const again = await dev('up', '--grpc');
    expect(await accepts(Number(again.endpoints.split(':')[1]))).toBe(true);
    expect(listeningHosts(again.servers.map(({ pid }) => pid))).toEqual(['127.0.0.1']);
    expect(await (await directOf(context, namesrv)).topics.list()).toContain('Kept');
    await dev('down', '--wipe');
    expect(existsSync(home)).toBe(false);
  });

  test('up runs an unpacked release on a Java without a compiler, and mends a half-dead cluster', async (context) => {
    const jre = '--limit-modules java.se,jdk.unsupported,jdk.management,jdk.zipfs,jdk.net,jdk.crypto.ec';
    const { cli, args, dev } = await devCommand(context, { JDK_JAVA_OPTIONS: jre });
    cli.env.XDG_CACHE_HOME = cli.dir;
    symlinkSync((await prepareRuntime({ version: '4.9.7' })).lib, cli.path('lib'));
    const { json, stderr } = await cli.ok(args('up', '--rocketmq-home', '.'));
    expect(stderr).toContain('fetching ecj');
    expect(json.version).toBe('4.9.7');
    expect(listeningHosts(json.servers.map(({ pid }) => pid))).toEqual(['127.0.0.1']);

    const [nameServer, broker] = json.servers.map(({ pid }) => identify(pid));
    signalProcess(broker, 'SIGKILL');
    await until(async () => (await cli.run(args('status'))).code === 5);
    expect(await dev('up', '--rocketmq-home', '.')).toMatchObject({ started: true, running: true });
    expect(isRunning(nameServer)).toBe(false);
  });

  test('up --replicas fails over on loopback, comes back with its data, and refuses to start as one broker', async (context) => {
    const { cli, args, dev } = await devCommand(context);
    const { namesrv, servers, brokers, controller } = await dev('up', '--replicas');
    expect(brokers.map(({ name }) => name)).toEqual(['broker-a', 'broker-a']);
    expect(listeningHosts(servers.map(({ pid }) => pid))).toEqual(['127.0.0.1']);
    cli.env.RMQTX_NAMESRV = namesrv;
    await cli.ok(['topic', 'create', 'Orders']);
    await cli.ok(['send', 'Orders', '--count', '3']);
    await topicCopied(
      { brokers: servers.slice(1).map((each) => ({ ...each, brokerName: 'broker-a' })) },
      'Orders',
    );

    const { master, slaves } = await rolesOf({ namesrv, controller });
    signalProcess(identify(servers.find(({ address }) => address === master).pid), 'SIGKILL');
    await until(async () => (await rolesOf({ namesrv, controller })).master === slaves[0]);
    expect((await cli.run(args('up'))).json.error.message).toContain('was made with --replicas');

    expect(await dev('up', '--replicas')).toMatchObject({ started: true, running: true });
    await until(async () => (await cli.ok(['reconcile', '--json'])).json.counts.delivered === 3);
  });

  test('an up that is killed midway leaves no server', async (context) => {
    const { cli, port, args } = await devCommand(context);
    const up = cli.start(args('up'));
    const children = () =>
      execFileSync('pgrep', ['-P', String(up.pid)], { encoding: 'utf8' })
        .trim()
        .split('\n');
    // The port also accepts for a moment before any server starts, while up tests whether it is free.
    await until(() => children().length === 2, { intervalMs: 50 });
    await until(() => accepts(port), { intervalMs: 10 });
    up.signal('SIGSTOP');
    const servers = children().map((pid) => identify(Number(pid)));
    const running = servers.filter(isRunning);
    await up.kill('SIGKILL');
    expect(running).toHaveLength(2);
    await until(() => !servers.some(isRunning));
  });
});

describe('startCluster', () => {
  test('each server comes back on its port, and a wiped broker comes back empty', async (context) => {
    const cluster = await ownCluster(context, { version: '5.3.3', masters: 2, proxy: 'cluster' });
    const [a, b] = cluster.brokers;
    expect(listeningHosts(cluster.servers.map(({ pid }) => pid))).toEqual(['127.0.0.1']);
    const direct = await directOf(context, cluster.namesrv);
    for (const { name } of [a, b]) await direct.topics.put(name, 'Orders', TOPIC);

    await b.wipe();
    await Promise.all([a.restart(), b.start()]);
    await cluster.proxy.restart();
    await cluster.nameServer.restart();
    const fresh = await directOf(context, cluster.namesrv);
    expect((await fresh.brokers.list()).map(({ address }) => address).sort()).toEqual([a.address, b.address]);
    expect([...(await fresh.topics.route('Orders')).keys()]).toEqual([a.name]);

    const processes = cluster.servers.map(({ pid }) => identify(pid));
    await cluster.stop();
    expect(processes.filter(isRunning)).toEqual([]);
    expect(existsSync(cluster.home)).toBe(false);
  });

  test('a cluster behind client certificates and access control becomes ready', async (context) => {
    const credentials = { accessKey: 'admin', secretKey: 'admin-secret' };
    const options = tlsCluster(await makeCertificates(), { clientCertificates: true });
    const brokerSettings = {
      authenticationEnabled: true,
      authenticationMetadataProvider:
        'org.apache.rocketmq.auth.authentication.provider.LocalAuthenticationMetadataProvider',
      initAuthenticationUser: JSON.stringify({ username: 'admin', password: 'admin-secret' }),
      innerClientAuthenticationCredentials: JSON.stringify(credentials),
    };
    const { namesrv } = await ownCluster(context, {
      ...options,
      credentials,
      brokerSettings,
      proxy: 'local',
    });
    const unsigned = await directOf(context, namesrv, { tls: options.tls });
    await expect(unsigned.brokers.settings('broker-a')).rejects.toMatchObject({ code: 'PERMISSION_DENIED' });
  });

  test('the servers and their folder go when their parent is killed', async (context) => {
    const script = `
      import { startCluster } from '${new URL('../../dist/dev/index.js', import.meta.url)}';
      const { home, servers } = await startCluster();
      console.log(JSON.stringify({ home, pids: servers.map(({ pid }) => pid) }));`;
    const parent = workspace(context).spawn(process.execPath, ['--input-type=module', '-e', script]);
    const { home, pids } = JSON.parse((await parent.waitFor(/^\{.*\}$/m))[0]);
    const processes = pids.map(identify);
    expect(processes.filter(isRunning)).toHaveLength(2);
    await parent.kill('SIGKILL');
    await until(() => !processes.some(isRunning));
    expect(existsSync(join(home, 'conf'))).toBe(false);
  });

  test('a server that cannot start is named, with its reason', async (context) => {
    await expect(ownCluster(context, { jvmFlags: ['-XX:+NoSuchFlag'] })).rejects.toThrow(
      /on 127\.0\.0\.1:\d+ ended while starting: .*Java Virtual Machine/,
    );
  });
});

const SEND_KEYS = `
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.Message;

public class SendKeys {
  public static void main(String[] args) throws Exception {
    DefaultMQProducer producer = new DefaultMQProducer(args[1]);
    producer.setNamesrvAddr(args[0]);
    producer.start();
    for (String key : new String[] {"a", "订单"}) producer.send(new Message(args[1], "", key, new byte[1]), 60_000);
    System.exit(0);
  }
}
`;

test("Apache's own clients work against a local cluster", async (context) => {
  const { namesrv } = shared;
  const topic = uniqueTopic();
  const direct = await directOf(context, namesrv);
  await direct.topics.put((await direct.brokers.list())[0].name, topic, TOPIC);
  await until(async () => (await direct.topics.route(topic)).size > 0);
  const producer = await startJava(context, { source: SEND_KEYS, namesrv, args: [namesrv, topic] });
  expect((await producer.exit).code).toBe(0);
  expect(await (await startJavaConsumer(context, namesrv, topic)).received(2)).toEqual(['a', '订单']);
});

test('a broker that has ended a transaction goes idle', async (context) => {
  const { namesrv, brokers } = await ownCluster(context);
  const { send } = await orders(context, namesrv);
  await send('--count', '1');
  // Past the op batch, after which the stock broker never rests.
  await sleep(1000);
  await until(
    async () => {
      const beforeMs = cpuMsOf(brokers[0].pid);
      await sleep(2000);
      return cpuMsOf(brokers[0].pid) - beforeMs < 500;
    },
    { timeoutMs: 30_000 },
  );
});

test('the relay spoils only the frames that a fault names', async (context) => {
  const [{ name, address }] = await (await directOf(context, shared.namesrv)).brokers.list();
  const relay = await startRelay(context, address);
  const direct = await directOf(context, shared.namesrv, { addressMap: { [address]: relay.address } });
  const topic = uniqueTopic();
  const unreachable = { code: 'BROKER_UNREACHABLE' };

  relay.cut({ code: 17 });
  await expect(direct.topics.put(name, topic, TOPIC)).rejects.toMatchObject(unreachable);
  expect(await direct.topics.config(name, topic)).toBeUndefined();

  const lostReply = relay.drop({ code: 17, direction: 'reply' });
  await expect(direct.topics.put(name, topic, TOPIC)).rejects.toMatchObject(unreachable);
  expect(lostReply.hits).toBe(1);

  const held = relay.hold({ code: 351 });
  const config = direct.topics.config(name, topic);
  await held.reached;
  held.lift();
  expect(await config).toEqual(TOPIC);

  relay.refuse();
  await expect(direct.topics.config(name, topic)).rejects.toMatchObject(unreachable);
});
