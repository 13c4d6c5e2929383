import { client, collect, end } from '../broker/remoting/client.js';
import { until } from './cli.js';
import { shared } from './cluster.js';

/** A producer that has never heard of rmqtx. Its group is the topic's name, and an empty key sets no KEYS. */
export async function service(scope, topic, namesrv = shared.namesrv, options = {}) {
  const mq = client(scope, namesrv, options);
  const [queue] = await mq.producer.queues(topic);
  const discards = async () => (await collect(mq.direct.reader.discardedHalves(queue.broker, topic))).length;
  // A slow end leaves a copy that the broker asks about again, and committing that would deliver twice.
  const ended = new Set();
  return {
    mq,
    queue,
    half: (key, payload = {}) => mq.half(queue, key, payload),
    decide(key, decision, payload = {}) {
      ended.add(String(payload.body ?? `body of ${key}`));
      return mq.decide(queue, key, decision, payload);
    },
    /** Sends halves that have used up their checks, so that the broker discards them at its next pass. */
    async discard(...halves) {
      const before = await discards();
      for (const { key = '', properties, ...payload } of halves) {
        await mq.half(queue, key, {
          ...payload,
          properties: { ...properties, TRANSACTION_CHECK_TIMES: '60' },
        });
      }
      await until(async () => (await discards()) === before + halves.length);
    },
    /** Joins the group. `answer` returns a decision, or nothing for unknown. Bodies tell the halves apart. */
    async check(answer) {
      const feed = mq.producer.openChecks(({ half, handle }) => {
        const body = String(half.body);
        const decision = ended.has(body) ? 'rollback' : answer(half);
        if (decision === undefined) return;
        ended.add(body);
        void end(handle, decision);
      });
      await feed.register([{ topic, group: topic }]);
    },
  };
}
