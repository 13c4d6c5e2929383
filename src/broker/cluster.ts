import { RmqtxError } from '../model/errors.js';
import type { Brokers } from './brokers.js';
import type { GroupConfigs } from './group-configs.js';
import type { Groups } from './groups.js';
import type { PlainProducer, Producer } from './producer.js';
import type { Reader } from './reader.js';
import type { Receiver } from './receiver.js';
import type { Topics } from './topics.js';

/** What takes a name server and connections to the brokers themselves. gRPC has no such requests. */
export interface Direct {
  /** Sends over remoting, whatever the cluster's transport. */
  readonly producer: PlainProducer;
  readonly reader: Reader;
  readonly topics: Topics;
  readonly groups: Groups;
  readonly groupConfigs: GroupConfigs;
  readonly brokers: Brokers;
}

/** How halves, ends, checks and a consumer's messages travel. */
export type Transport =
  | { readonly transport: 'remoting'; readonly direct: Direct }
  | {
      readonly transport: 'grpc';
      /** Present if a name server was given too. */
      readonly direct?: Direct;
      openReceiver(topic: string, group: string): Promise<Receiver>;
    };

/** The ports to one RocketMQ cluster. Connections open on first use. */
export type Cluster = Transport & {
  /** The name servers and proxy as the user gave them. */
  readonly addresses: readonly string[];
  readonly producer: Producer;
  close(): Promise<void>;
};

export function needDirect({ direct }: Cluster, purpose: string): Direct {
  if (direct !== undefined) return direct;
  throw new RmqtxError('UNSUPPORTED', `${purpose} needs a name server; gRPC has no such request`, {
    hint: 'add --namesrv host:port',
  });
}
