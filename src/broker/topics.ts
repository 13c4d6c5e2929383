import { RmqtxError } from '../model/errors.js';

export interface TopicConfig {
  /** `TRANSACTION`, `NORMAL`, `FIFO` and so on; absent on 4.9, which has no types. */
  readonly type: string | undefined;
  readonly readQueues: number;
  readonly writeQueues: number;
  readonly readable: boolean;
  readonly writable: boolean;
}

export interface Topics {
  /** Users' topics only, of every cluster behind the name servers. */
  list(): Promise<readonly string[]>;
  config(broker: string, topic: string): Promise<TopicConfig | undefined>;
  /** Every topic of the broker, RocketMQ's own included. */
  configs(broker: string): Promise<ReadonlyMap<string, TopicConfig>>;
  /** Overwrites type, queue counts and permissions without asking: read the config first. */
  put(broker: string, topic: string, config: TopicConfig): Promise<void>;
  /** The brokers that every reachable name server lists for the topic, or any does, with their write queue counts. */
  route(topic: string, listedBy?: 'every' | 'any'): Promise<ReadonlyMap<string, number>>;
  /** From every master of the clusters that hold it, then from every name server. */
  delete(topic: string): Promise<void>;
  /** Throws PERMISSION_DENIED without Pub on the topic. It sends no message; ACL 1.0 always passes. */
  requirePublish(broker: string, topic: string): Promise<void>;
}

export function topicNotFound(topic: string, place: string, nearest?: string): RmqtxError {
  return new RmqtxError('TOPIC_NOT_FOUND', `topic ${topic} does not exist on ${place}`, {
    hint:
      nearest === undefined
        ? `check the name with rmqtx topic list, and that its broker is up; or create it: rmqtx topic create ${topic}`
        : `did you mean ${nearest}? rmqtx topic list shows every topic`,
  });
}

const MAX_TYPING_SLIPS = 2;

/** The name that was probably meant, if `name` is one of `names` mistyped. */
export async function nearestName(name: string, names: readonly string[]): Promise<string | undefined> {
  const { distance } = await import('fastest-levenshtein');
  const slips = (other: string): number => distance(name.toLowerCase(), other.toLowerCase());
  const near = names.filter(
    (other) => other !== name && slips(other) <= Math.min(MAX_TYPING_SLIPS, name.length / 2),
  );
  return near.sort((a, b) => slips(a) - slips(b))[0];
}
