import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { asRmqtxError, RmqtxError } from '../model/errors.js';
import { LOG_FILES } from './config.js';
import { FIRST_BROKER, membersOf } from './members.js';
import type { LocalClusterOptions } from './options.js';
import { poll } from './poll.js';
import { HOST, MAX_BROKERS, type Ports, reservePorts } from './ports.js';
import { rolesOf } from './probe.js';
import { DEFAULT_VERSION, hasProxy, prepareRuntime } from './runtime.js';
import { type Server, START_TIMEOUT_MS } from './server.js';
import { type BrokerServer, brokerOf, clusterProxyOf, nameServerOf, type Site } from './servers.js';

export interface LocalCluster {
  readonly version: string;
  readonly home: string;
  /** The name server's address. */
  readonly namesrv: string;
  /** The gRPC proxy's address. */
  readonly endpoints: string | undefined;
  readonly nameServer: Server;
  /** The controller's address, where there is one. It runs in the name server's JVM. */
  readonly controller: string | undefined;
  /** The replicas of broker-a come first. Under a controller or DLedger, any of them may be the master. */
  readonly brokers: readonly BrokerServer[];
  /** In local mode this is broker-a's JVM. */
  readonly proxy: Server | undefined;
  /** Every JVM, once. */
  readonly servers: readonly Server[];
  /** Kills every JVM, and removes a temporary home. */
  stop(): Promise<void>;
}

/** Starts a real RocketMQ on loopback, and resolves once topics can be created and routed. */
export async function startCluster(options: LocalClusterOptions = {}): Promise<LocalCluster> {
  const ports = await reservePorts(options.port);
  let cluster: LocalCluster | undefined;
  try {
    const runtime = await prepareRuntime(options);
    checkShape(runtime.version, ports, options);
    const home = resolve(options.home ?? (await mkdtemp(join(tmpdir(), 'rmqtx-cluster-'))));
    cluster = assemble({ home, ports, runtime, options });
    await furnish(home, { ...LOG_FILES, ...options.files });
    options.onStep?.(`starting RocketMQ ${runtime.version}`);
    // A broker that finds no controller gives up.
    if (options.replicas === 'controller') await cluster.nameServer.start(options.signal);
    await Promise.all([cluster.nameServer, ...cluster.brokers].map((server) => server.start(options.signal)));
    if (options.replicas !== undefined) await untilReplicating(cluster, options);
    // In cluster mode it creates topics as it starts, so it needs the brokers.
    await cluster.proxy?.start(options.signal);
    return cluster;
  } catch (error) {
    await cluster?.stop();
    ports.release();
    const { code, message } = asRmqtxError(error);
    if (cluster === undefined || options.home !== undefined || code !== 'FAILED') throw error;
    // The logs went with the temporary home.
    throw new RmqtxError(code, message, { hint: 'for logs that stay, run: rmqtx dev up', cause: error });
  }
}

async function untilReplicating(cluster: LocalCluster, options: LocalClusterOptions): Promise<void> {
  const slaves = cluster.brokers.filter(({ brokerName }) => brokerName === FIRST_BROKER).length - 1;
  const isWhole = async (): Promise<boolean> =>
    (await rolesOf(cluster, options).catch(() => {}))?.slaves.length === slaves;
  if (await poll(isWhole, START_TIMEOUT_MS, options.signal)) return;
  throw new RmqtxError('FAILED', `the slaves of ${FIRST_BROKER} did not join their master`, {
    hint: `read the logs in ${join(cluster.home, 'logs')}`,
  });
}

function checkShape(version: string, ports: Ports, options: LocalClusterOptions): void {
  const { masters = 1, proxy = 'none', replicas } = options;
  if (!Number.isInteger(masters) || masters < 1 || membersOf(ports, options).length > MAX_BROKERS) {
    throw new RmqtxError('USAGE', `a local cluster cannot have ${masters} masters`, {
      hint: `ask for 1 to ${MAX_BROKERS} brokers, replicas included`,
    });
  }
  if (replicas === 'controller' && version !== DEFAULT_VERSION) {
    // 4.9 has none, and 5.3.3's lost its topics at each failover.
    throw new RmqtxError('UNSUPPORTED', `a local RocketMQ ${version} cannot run under a controller`, {
      hint: `use RocketMQ ${DEFAULT_VERSION}, or leave out --replicas`,
    });
  }
  if (proxy !== 'none' && !hasProxy(version)) {
    throw new RmqtxError('UNSUPPORTED', `RocketMQ ${version} has no gRPC proxy`, {
      hint: 'use RocketMQ 5, or leave out --grpc',
    });
  }
}

function assemble(site: Site): LocalCluster {
  const { home, ports, runtime, options } = site;
  const brokers = membersOf(ports, options).map((member) => brokerOf(site, member));
  const nameServer = nameServerOf(site, brokers);
  const ownProxy = options.proxy === 'cluster' ? clusterProxyOf(site) : undefined;
  const proxy = options.proxy === 'local' ? brokers[0] : ownProxy;
  const servers = [nameServer, ...brokers, ...(ownProxy ? [ownProxy] : [])];
  return {
    version: runtime.version,
    home,
    namesrv: nameServer.address,
    endpoints: proxy && `${HOST}:${ports.grpc}`,
    nameServer,
    controller: options.replicas === 'controller' ? `${HOST}:${ports.controller}` : undefined,
    brokers,
    proxy,
    servers,
    stop: async () => {
      await Promise.all(servers.map((server) => server.kill()));
      ports.release();
      if (options.home === undefined) await rm(home, { recursive: true, force: true });
    },
  };
}

async function furnish(home: string, files: Readonly<Record<string, string>>): Promise<void> {
  // JVMs unpack native libraries here, and leave them behind when killed.
  await rm(join(home, 'jvm-tmp'), { recursive: true, force: true });
  for (const folder of ['logs', 'jvm-tmp']) await mkdir(join(home, folder), { recursive: true });
  for (const [path, text] of Object.entries(files)) {
    await mkdir(dirname(join(home, path)), { recursive: true });
    await writeFile(join(home, path), text);
  }
}
