import { type Command, Option } from 'commander';
import {
  bringUp,
  type ClusterStatus,
  DEFAULT_PORT,
  impliedPort,
  statusOf,
  takeDown,
} from '../../dev/background.js';
import { DEFAULT_VERSION, VERSIONS } from '../../dev/runtime.js';
import { EXIT, exitWith } from '../shared/failure.js';
import { excludes } from '../shared/flag-rules.js';
import { examples, integer } from '../shared/flags.js';
import { formatOf } from '../shared/global-options.js';
import { note, printResult, printRow } from '../shared/output.js';
import { stopSignal } from '../shared/stop-signal.js';

interface UpFlags {
  port: number;
  grpc?: boolean;
  replicas?: boolean;
  rocketmqVersion?: (typeof VERSIONS)[number];
  rocketmqHome?: string;
}

const port = integer(1, 65_535);
const WHICH_CLUSTER = `the name server's port (default: the only running cluster's, or ${DEFAULT_PORT})`;

export function define(command: Command): void {
  command.description(
    'Run a real Apache RocketMQ on this machine, on loopback only. It needs Java and Maven.',
  );
  examples(command, 'rmqtx dev up', 'rmqtx dev down');

  const versionHelp = `the release to fetch (default: ${DEFAULT_VERSION})`;
  const upCommand = command.command('up');
  excludes(upCommand, '--rocketmq-version', '--rocketmq-home');
  examples(upCommand, 'rmqtx dev up', 'rmqtx dev up --port 19876 --grpc --json')
    .description('start a name server and a broker, and return once they are ready')
    .option('--port <port>', "the name server's port", port, DEFAULT_PORT)
    .option('--grpc', 'also start the gRPC proxy')
    .option('--replicas', 'start a controller with a master and a slave, to try failovers')
    .addOption(new Option('--rocketmq-version <version>', versionHelp).choices(VERSIONS))
    .option('--rocketmq-home <folder>', 'use this unpacked release in place of Maven')
    .action(up);

  examples(command.command('status'), 'rmqtx dev status --json')
    .description('show the addresses and processes; exit 5 unless all are running')
    .option('--port <port>', WHICH_CLUSTER, port)
    .action(status);

  examples(command.command('down'), 'rmqtx dev down', 'rmqtx dev down --wipe')
    .description('stop the cluster, keeping its topics and messages for the next start')
    .option('--port <port>', WHICH_CLUSTER, port)
    .option('--wipe', 'also delete its topics, messages and logs')
    .action(down);
}

async function up(flags: UpFlags, command: Command): Promise<void> {
  const { port, grpc = false, replicas = false, rocketmqVersion: version, rocketmqHome } = flags;
  const result = await bringUp({
    port,
    grpc,
    replicas,
    version,
    rocketmqHome,
    signal: stopSignal(),
    onStep: note,
  });
  await printStatus(command, result);
  note(
    `RocketMQ ${result.version} ${result.started ? 'is ready' : 'was already running'}; files: ${result.home}`,
  );
  if (port !== DEFAULT_PORT) note(`to use it: export RMQTX_NAMESRV=${result.namesrv}`);
  if (result.endpoints) note(`for gRPC, add: --endpoints ${result.endpoints}`);
}

async function status({ port = impliedPort() }: { port?: number }, command: Command): Promise<void> {
  const result = statusOf(port);
  await printStatus(command, result);
  if (result.running) return;
  exitWith(EXIT.unreachable);
  note(`the local cluster on port ${port} is not running; start it: rmqtx dev up --port ${port}`);
}

async function down(
  { port = impliedPort(), wipe = false }: { port?: number; wipe?: boolean },
  command: Command,
): Promise<void> {
  if (!wipe && statusOf(port).running) note('stopping; a broker takes 10 seconds or more to save its state');
  const result = { port, stopped: await takeDown(port, wipe), wiped: wipe };
  const format = formatOf(command);
  if (format !== 'table') await printRow(format, result);
  note(
    result.stopped
      ? `stopped the local cluster on port ${port}`
      : `no local cluster was running on port ${port}`,
  );
  if (wipe) note('its topics, messages and logs are deleted');
}

async function printStatus(command: Command, result: ClusterStatus): Promise<void> {
  const { servers, endpoints, controller } = result;
  const format = formatOf(command);
  if (format === 'table' && servers.length === 0) return;
  // The controller shares the name server's JVM, and a lone broker's has the proxy.
  const guests = [
    { ...servers[0], name: 'controller', address: controller },
    { ...servers.at(-1), name: 'proxy', address: endpoints },
  ].filter(({ address }) => address && !servers.some((server) => server.address === address));
  await printResult(format, result, ['name', 'address', 'pid', 'running'], [...servers, ...guests]);
}
