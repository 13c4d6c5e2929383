import type { Credentials, TlsOptions } from '../broker/options.js';
import type { RuntimeOptions } from './runtime.js';

export type Settings = Readonly<Record<string, string | number | boolean>>;

/** A plain pair of either kind, a slave that acts for its master, a pair under a controller, or three on DLedger. */
export type Replicas = 'async' | 'sync' | 'acting-master' | 'controller' | 'dledger';

export interface LocalClusterOptions extends RuntimeOptions {
  /** The name server's port. By default a free one. */
  readonly port?: number;
  /** Named broker-a, broker-b and so on; from 1, the default, to 5. */
  readonly masters?: number;
  /** Replicates broker-a. A cluster has room for 5 broker processes in all. */
  readonly replicas?: Replicas;
  /** Each master's cluster. By default DefaultCluster. */
  readonly clusterNames?: readonly string[];
  /** `local` runs the gRPC proxy inside broker-a's JVM, `cluster` in one of its own. */
  readonly proxy?: 'none' | 'local' | 'cluster';
  /** Checks each second, 60 times. By default the broker's own timers apply. */
  readonly quickChecks?: boolean;
  /** Full JIT, large heaps and RocketMQ's own file sizes and logs, at the price of a slower start. */
  readonly fullSpeed?: boolean;
  /** Lines of broker.conf. They win over ours. */
  readonly brokerSettings?: Settings;
  readonly proxySettings?: Settings;
  /** For every JVM. Each runs in the home, so a flag can name one of `files` by its relative path. */
  readonly jvmFlags?: readonly string[];
  /** Text by path inside the home, such as `conf/plain_acl.yml`. */
  readonly files?: Readonly<Record<string, string>>;
  /** What the readiness probe needs to reach a guarded cluster: an administrator's key, a CA. */
  readonly credentials?: Credentials;
  readonly tls?: TlsOptions;
  /** Where settings, stores and logs go. By default a temporary folder that `stop` removes. */
  readonly home?: string;
}
