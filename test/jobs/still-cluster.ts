import { RmqtxError } from '../../src/model/errors.js';

export const HOUR_MS = 3_600_000;

export function message(keys, extra = {}) {
  const nowMs = Date.now();
  const body = Buffer.from(keys);
  return {
    topic: 'Orders',
    messageId: `id-${keys}`,
    keys,
    body,
    properties: {},
    bornMs: nowMs,
    storedMs: nowMs,
    ...extra,
  };
}

/** One master that holds what a test lays out, for states that a real broker takes days or a fault to reach. */
export function stillCluster({
  settings = {},
  topic = [],
  expired = 0,
  pending = [],
  discarded = [],
  brokers = {},
  topics = {},
  reader = {},
} = {}) {
  const resumed = [];
  const range = () => ({ min: expired, max: expired + topic.length });
  const records = async function* (halves, state) {
    for (const half of halves)
      yield { half, broker: 'broker-a', group: 'shop', checks: 0, state, ...half.record };
  };
  return {
    resumed,
    addresses: ['names:9876'],
    producer: {},
    close: async () => {},
    transport: 'remoting',
    direct: {
      brokers: {
        list: async () => [{ name: 'broker-a', cluster: 'c', address: 'a:10911' }],
        ping: async () => {},
        nowMs: async () => Date.now(),
        producers: async () => [{ clientId: 'shop-1', address: 'b:1', language: 'JAVA' }],
        resumeHalf: async ({ half }) => {
          resumed.push(half.keys);
          pending.push(half);
        },
        settings: async () => ({ ...SETTINGS, ...settings }),
        ...brokers,
      },
      topics: {
        route: async () => new Map([['broker-a', 1]]),
        config: async () => TOPIC,
        requirePublish: async () => {},
        ...topics,
      },
      reader: {
        queues: async (name) => [{ topic: name, broker: 'broker-a', queueId: 0 }],
        dispatched: async () => {},
        range: async () => range(),
        offsetAt: async () => expired,
        keptSinceMs: async () => (expired === 0 ? 0 : Date.now() - HOUR_MS),
        pull: async (_, offset, count) => ({
          messages: topic
            .slice(offset - expired, offset - expired + count)
            .map((each, i) => ({ ...each, queueOffset: offset + i })),
          ...range(),
        }),
        pendingHalves: () => records(pending, 'pending'),
        discardedHalves: () => records(discarded, 'discarded'),
        ...reader,
      },
    },
  };
}

export const TOPIC = { type: 'TRANSACTION', readQueues: 8, writeQueues: 8, readable: true, writable: true };

const SETTINGS = {
  version: '5.5.1',
  transactionTimeoutMs: 6000,
  checkIntervalMs: 30_000,
  checkMax: 15,
  endLagMs: 0,
  retentionMs: 72 * HOUR_MS,
  rejectsTransactions: false,
  rocksDbTransactions: false,
  flushDiskType: 'ASYNC_FLUSH',
};

export const refusing = (code) => () => Promise.reject(new RmqtxError(code, 'refused', { hint: 'fix it' }));
