import { existsSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { RmqtxError } from '../model/errors.js';
import { type LocalCluster, startCluster } from './cluster.js';
import { QUIET_WHEN_IDLE, storeOf } from './config.js';
import { withLock } from './lock.js';
import { FIRST_BROKER } from './members.js';
import type { LocalClusterOptions, Settings } from './options.js';
import { CLUSTERS_FOLDER } from './paths.js';
import { poll } from './poll.js';
import { identify, isRunning, type ProcessIdentity, signalProcess } from './processes.js';
import { STOP_TIMEOUT_MS } from './server.js';

export const DEFAULT_PORT = 9876;

// Soon enough to watch a check arrive, and 240 of them last as long as a default broker's 15: 8 minutes.
const CHECKS_FOR_PEOPLE: Settings = {
  transactionTimeOut: 2000,
  transactionCheckInterval: 2000,
  transactionOpBatchInterval: 200,
  transactionCheckMax: 240,
};

// A broker would set aside files of 1 GB for messages and 400 MB for keys.
const MODEST_FILES: Settings = {
  mappedFileSizeCommitLog: 2 ** 27,
  maxHashSlotNum: 500_000,
  maxIndexNum: 2_000_000,
};

interface Addresses {
  readonly version: string;
  readonly namesrv: string;
  readonly endpoints: string | null;
  readonly controller?: string;
  readonly brokers: readonly { readonly name: string; readonly address: string }[];
}

interface ClusterRecord extends Addresses {
  readonly servers: readonly (ProcessIdentity & { readonly name: string; readonly address: string })[];
}

export interface ClusterStatus extends Partial<Addresses> {
  /** Whether every server is. */
  readonly running: boolean;
  readonly port: number;
  readonly home: string;
  readonly servers: readonly { name: string; address: string; pid: number; running: boolean }[];
}

export interface UpOptions
  extends Pick<LocalClusterOptions, 'version' | 'rocketmqHome' | 'signal' | 'onStep'> {
  readonly port: number;
  readonly grpc: boolean;
  /** A master and a slave under a controller. */
  readonly replicas: boolean;
}

/** Starts a cluster that outlives this process, on the data of the last one, unless it is running. */
export function bringUp({
  grpc,
  replicas,
  ...options
}: UpOptions): Promise<ClusterStatus & { started: boolean }> {
  const { port, signal } = options;
  const home = homeOf(port);
  const ensure = async (): Promise<ClusterStatus & { started: boolean }> => {
    const status = statusOf(port);
    if (status.running) {
      refuseMismatch(status, grpc, replicas, options.version);
      return { ...status, started: false };
    }
    refuseOtherStores(port, replicas);
    await stopServers(port, 'SIGTERM');
    const cluster = await startCluster({
      ...options,
      home,
      // A proxy inside one replica would die with it, and serve nothing while that is the slave.
      proxy: grpc ? (replicas ? 'cluster' : 'local') : 'none',
      replicas: replicas ? 'controller' : undefined,
      fullSpeed: true,
      brokerSettings: { ...CHECKS_FOR_PEOPLE, ...MODEST_FILES, ...QUIET_WHEN_IDLE },
    });
    // Recorded first: until they are detached, the servers die with this process.
    record(port, cluster);
    await Promise.all(cluster.servers.map((server) => server.detach()));
    return { ...statusOf(port), started: true };
  };
  return withLock(home, ensure, signal);
}

/** Stops the cluster, and says whether anything was running. */
export function takeDown(port: number, wipe: boolean): Promise<boolean> {
  return withLock(homeOf(port), async () => {
    const stopped = await stopServers(port, wipe ? 'SIGKILL' : 'SIGTERM');
    if (wipe) rmSync(homeOf(port), { recursive: true, force: true });
    return stopped;
  });
}

export function statusOf(port: number): ClusterStatus {
  const { servers = [], ...addresses } = recordOf(port) ?? {};
  const states = servers.map(({ commandLine, ...server }) => ({
    ...server,
    running: isRunning({ pid: server.pid, commandLine }),
  }));
  const running = states.length > 0 && states.every((server) => server.running);
  return { running, port, ...addresses, home: homeOf(port), servers: states };
}

/** The cluster that a command without a port means: the only one running, or else the default port's. */
export function impliedPort(): number {
  const folders = existsSync(CLUSTERS_FOLDER) ? readdirSync(CLUSTERS_FOLDER) : [];
  const ports = folders
    .filter((name) => /^\d+$/.test(name))
    .map(Number)
    .filter((port) => statusOf(port).servers.some((server) => server.running));
  if (ports.length <= 1 || ports.includes(DEFAULT_PORT))
    return ports.length === 1 ? (ports[0] as number) : DEFAULT_PORT;
  throw new RmqtxError('USAGE', `local clusters are running on ports ${ports.join(', ')}`, {
    hint: 'choose one with --port',
  });
}

function refuseMismatch(
  status: ClusterStatus,
  grpc: boolean,
  replicas: boolean,
  version: string | undefined,
): void {
  if (replicas) refuseOtherStores(status.port, replicas);
  const lacksProxy = grpc && status.endpoints === null;
  if (!lacksProxy && (version ?? status.version) === status.version) return;
  const difference = lacksProxy ? 'without the gRPC proxy' : `RocketMQ ${status.version}`;
  throw new RmqtxError('USAGE', `the cluster on ${status.namesrv} is already running ${difference}`, {
    hint: `stop it first: rmqtx dev down --port ${status.port}`,
  });
}

/** A controller can't take over a lone broker's log, and one replica alone may lack what the other has. */
function refuseOtherStores(port: number, replicas: boolean): void {
  const has = (name: string): boolean => existsSync(storeOf(homeOf(port), name));
  if (!has(FIRST_BROKER) || has('controller') === replicas) return;
  throw new RmqtxError(
    'USAGE',
    `the cluster on port ${port} was made ${replicas ? 'without' : 'with'} --replicas`,
    {
      hint: `choose another --port, or delete its data: rmqtx dev down --wipe --port ${port}`,
    },
  );
}

async function stopServers(port: number, signal: NodeJS.Signals): Promise<boolean> {
  const running = (recordOf(port)?.servers ?? []).filter(isRunning);
  // The name server goes last, since a broker takes its leave there.
  for (const server of running.toReversed()) {
    for (const each of [signal, 'SIGKILL'] as const) {
      signalProcess(server, each);
      await poll(() => !isRunning(server), STOP_TIMEOUT_MS);
    }
  }
  rmSync(recordFileOf(port), { force: true });
  return running.length > 0;
}

function record(
  port: number,
  { version, namesrv, endpoints, controller, brokers, servers }: LocalCluster,
): void {
  const content: ClusterRecord = {
    version,
    namesrv,
    endpoints: endpoints ?? null,
    controller,
    brokers: brokers.map(({ brokerName, address }) => ({ name: brokerName, address })),
    servers: servers.map(({ name, address, pid = 0 }) => ({ name, address, ...identify(pid) })),
  };
  writeFileSync(`${recordFileOf(port)}.draft`, JSON.stringify(content), { flush: true });
  renameSync(`${recordFileOf(port)}.draft`, recordFileOf(port));
}

function recordOf(port: number): ClusterRecord | undefined {
  const file = recordFileOf(port);
  return existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : undefined;
}

function homeOf(port: number): string {
  return join(CLUSTERS_FOLDER, String(port));
}

function recordFileOf(port: number): string {
  return join(homeOf(port), 'cluster.json');
}
