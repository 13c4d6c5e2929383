export const TOPIC_TYPES = ['transaction', 'normal', 'fifo', 'delay'] as const;
export const DEFAULT_QUEUES = 8;
export const MAX_QUEUES = 1024;
export const MAX_RETRIES = 1000;

/** What a spec leaves out stays as it is, or takes its default in something new. */
export interface TopicSpec {
  /** A new topic's default is `transaction`. */
  readonly type?: (typeof TOPIC_TYPES)[number];
  /** On each master. A new topic's default is 8. */
  readonly queues?: number;
}

export interface GroupSpec {
  readonly retries?: number;
  readonly ordered?: boolean;
}

/** The topics and consumer groups that a cluster should have, by name. It may have others too. */
export interface Specs {
  readonly topics?: Readonly<Record<string, TopicSpec>>;
  readonly groups?: Readonly<Record<string, GroupSpec>>;
}
