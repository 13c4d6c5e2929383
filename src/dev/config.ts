import { join } from 'node:path';
import { type Member, nameServerSettings } from './members.js';
import type { LocalClusterOptions, Settings } from './options.js';
import { HOST, type Ports } from './ports.js';

// The op interval stays well below the timeout, or the broker checks halves that have already ended.
const QUICK_CHECKS: Settings = {
  transactionTimeOut: 1000,
  transactionCheckInterval: 1000,
  transactionOpBatchInterval: 100,
  transactionCheckMax: 60,
  // A cold broker on a busy machine would shed even a lone send after the usual 200 ms.
  waitTimeMillsInSendQueue: 4000,
};

const SMALL_FILES: Settings = {
  mappedFileSizeCommitLog: 2 ** 24,
  mappedFileSizeConsumeQueue: 200_000,
  maxHashSlotNum: 10_000,
  maxIndexNum: 100_000,
};

/** Each flush walks the whole timer wheel, which at once a second keeps an idle broker busy. */
export const QUIET_WHEN_IDLE: Settings = { timerFlushIntervalMs: 60_000 };

const WARNINGS_ONLY = `<configuration>
  <appender name="out" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>%d{HH:mm:ss.SSS} %p %c %m%n</pattern></encoder>
  </appender>
  <root level="WARN"><appender-ref ref="out"/></root>
</configuration>
`;

/** 4.9 won't start without the first two. 5.x has a relocated logback. */
export const LOG_FILES: Readonly<Record<string, string>> = {
  'conf/logback_namesrv.xml': WARNINGS_ONLY,
  'conf/logback_broker.xml': WARNINGS_ONLY,
  'conf/logback.xml': WARNINGS_ONLY.replace('ch.qos', 'org.apache.rocketmq.logging.ch.qos'),
};

export function storeOf(home: string, broker: string): string {
  return join(home, 'stores', broker);
}

export function namesrvConfig(home: string, ports: Ports, { replicas }: LocalClusterOptions): string {
  return properties({
    bindAddress: HOST,
    listenPort: ports.namesrv,
    ...nameServerSettings(home, ports, replicas),
  });
}

export function brokerConfig(
  home: string,
  ports: Ports,
  { name, brokerName, slot, settings }: Member,
  options: LocalClusterOptions,
): string {
  const store = storeOf(home, name);
  return properties({
    namesrvAddr: `${HOST}:${ports.namesrv}`,
    brokerName,
    bindAddress: HOST,
    brokerIP1: HOST,
    brokerIP2: HOST,
    listenPort: ports.broker(slot).listen,
    haListenPort: ports.broker(slot).replication,
    storePathRootDir: store,
    storePathCommitLog: join(store, 'commitlog'),
    autoCreateTopicEnable: false,
    diskMaxUsedSpaceRatio: 95,
    // On a disk that is 85% full, as a laptop's often is, the broker would delete messages of any age.
    cleanFileForciblyEnable: false,
    ...(options.fullSpeed ? {} : { ...SMALL_FILES, ...QUIET_WHEN_IDLE }),
    ...(options.quickChecks ? QUICK_CHECKS : {}),
    ...settings,
    ...options.brokerSettings,
  });
}

export function proxyConfig(ports: Ports, options: LocalClusterOptions): string {
  return JSON.stringify({
    rocketMQClusterName: 'DefaultCluster',
    namesrvAddr: `${HOST}:${ports.namesrv}`,
    localServeAddr: HOST,
    grpcServerPort: ports.grpc,
    remotingListenPort: ports.proxyRemoting,
    useEndpointPortFromRequest: true,
    ...options.proxySettings,
  });
}

export function jvmFlags(home: string, holdsBroker: boolean, options: LocalClusterOptions): string[] {
  const heap = holdsBroker ? (options.fullSpeed ? '2g' : '768m') : '384m';
  const quickStart = [
    '-XX:TieredStopAtLevel=1',
    '-XX:+UseSerialGC',
    '-Xms64m',
    '-Drmq.logback.configurationFile=conf/logback.xml',
  ];
  return [
    `-Xmx${heap}`,
    ...(options.fullSpeed ? [] : quickStart),
    // A killed JVM would leave its counters' file behind.
    '-XX:-UsePerfData',
    '--add-exports=java.base/sun.nio.ch=ALL-UNNAMED',
    '--add-opens=java.base/java.nio=ALL-UNNAMED',
    '--add-opens=java.base/jdk.internal.ref=ALL-UNNAMED',
    `-Drocketmq.home.dir=${home}`,
    `-Duser.home=${home}`,
    `-Djava.io.tmpdir=${join(home, 'jvm-tmp')}`,
    ...(options.home === undefined ? [`-Drmqtx.temporary.home=${home}`] : []),
    ...(options.jvmFlags ?? []),
  ];
}

/** Java reads these files as Latin-1, with backslash escapes. */
function properties(settings: Settings): string {
  const escaped = (character: string): string =>
    `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return Object.entries(settings)
    .map(([key, value]) => `${key}=${String(value).replace(/[^ -~]|\\/g, escaped)}\n`)
    .join('');
}
