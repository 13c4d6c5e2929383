import { writeFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { brokerConfig, jvmFlags, namesrvConfig, proxyConfig, storeOf } from './config.js';
import type { Member } from './members.js';
import type { LocalClusterOptions } from './options.js';
import { HOST, type Ports } from './ports.js';
import { expectListener, expectRegistration } from './probe.js';
import type { Runtime } from './runtime.js';
import { Server, type ServerPlan } from './server.js';

export interface Site {
  readonly home: string;
  readonly ports: Ports;
  readonly runtime: Runtime;
  readonly options: LocalClusterOptions;
}

export interface BrokerServer extends Server {
  /** The name in routes, which replicas share. */
  readonly brokerName: string;
  /** Kills the broker and deletes its messages, topics and offsets. `start` brings it back empty. */
  wipe(): Promise<void>;
}

/** Once it is back from a restart, it lists every broker that is running. */
export function nameServerOf(site: Site, brokers: readonly Server[]): Server {
  return serverOf(site, site.ports.namesrv, false, {
    name: 'namesrv',
    main: ['org.apache.rocketmq.namesrv.NamesrvStartup', '-c', 'conf/namesrv.conf'],
    configure: () =>
      writeFileSync(join(site.home, 'conf/namesrv.conf'), namesrvConfig(site.home, site.ports, site.options)),
    probe: async () => {
      await expectListener(site.ports.namesrv);
      if (site.options.replicas === 'controller') await expectListener(site.ports.controller);
      for (const { pid, address } of brokers) {
        if (pid !== undefined) await expectRegistration(namesrvOf(site), address, site.options);
      }
    },
  });
}

export function brokerOf(site: Site, member: Member): BrokerServer {
  const { home, ports, options } = site;
  const { name, brokerName, slot } = member;
  const file = `conf/${name}.conf`;
  const port = ports.broker(slot).listen;
  const holdsProxy = slot === 0 && options.proxy === 'local';
  const server = serverOf(site, port, true, {
    name,
    main: holdsProxy
      ? [...proxyMain(site, 'local'), '-bc', file]
      : ['org.apache.rocketmq.broker.BrokerStartup', '-c', file],
    configure: () => {
      writeFileSync(join(home, file), brokerConfig(home, ports, member, options));
      if (holdsProxy) configureProxy(site);
    },
    probe: async () => {
      if (holdsProxy) await expectProxy(site);
      await expectRegistration(namesrvOf(site), `${HOST}:${port}`, options);
    },
  });
  const wipe = async (): Promise<void> => {
    await server.kill();
    await rm(storeOf(home, name), { recursive: true, force: true });
  };
  return Object.assign(server, { brokerName, wipe });
}

export function clusterProxyOf(site: Site): Server {
  return serverOf(site, site.ports.grpc, false, {
    name: 'proxy',
    main: proxyMain(site, 'cluster'),
    configure: () => configureProxy(site),
    probe: () => expectProxy(site),
  });
}

function serverOf(
  { home, runtime, options }: Site,
  port: number,
  holdsBroker: boolean,
  plan: Pick<ServerPlan, 'name' | 'main' | 'configure' | 'probe'>,
): Server {
  const javaFlags = [...jvmFlags(home, holdsBroker, options), '-cp', runtime.classpath];
  return new Server({ ...plan, home, address: `${HOST}:${port}`, javaFlags });
}

function namesrvOf({ ports }: Site): string {
  return `${HOST}:${ports.namesrv}`;
}

function proxyMain(site: Site, mode: 'local' | 'cluster'): string[] {
  return [
    'org.apache.rocketmq.proxy.ProxyStartup',
    '-pm',
    mode,
    '-pc',
    'conf/proxy.json',
    '-n',
    namesrvOf(site),
  ];
}

function configureProxy({ home, ports, options }: Site): void {
  writeFileSync(join(home, 'conf/proxy.json'), proxyConfig(ports, options));
}

/** The proxy opens its remoting port last. */
function expectProxy({ ports }: Site): Promise<void> {
  return expectListener(ports.proxyRemoting);
}
