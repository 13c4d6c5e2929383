import { openCluster } from '../../src/broker/open.js';
import { scanQueue } from '../../src/broker/scan.js';
import { createTopic } from '../../src/jobs/topic/topic.js';
import { markerFor } from '../../src/model/marker.js';
import { openLedger } from '../../src/store/ledger/ledger.js';
import { workspace } from './cli.js';
import { shared, uniqueTopic } from './cluster.js';

/** A workspace with a transactional topic of its own, and direct access to the broker and the ledger. */
export async function orders(scope, namesrv = shared.namesrv) {
  const cli = workspace(scope, { env: { RMQTX_NAMESRV: namesrv } });
  const topic = uniqueTopic();
  const cluster = await openCluster({ namesrv: [namesrv] });
  scope.onTestFinished(() => cluster.close());
  await createTopic(cluster, topic, { queues: 4 });

  const messages = async () => {
    const found = [];
    for (const queue of await cluster.direct.reader.queues(topic)) {
      const { min, max } = await cluster.direct.reader.range(queue);
      for await (const page of scanQueue(cluster.direct.reader, queue, min, max)) found.push(...page);
    }
    return found;
  };
  const withLedger = async (work) => {
    const ledger = await openLedger(cli.path('rmqtx.db'), false);
    try {
      return await work(ledger);
    } finally {
      await ledger.db.close();
    }
  };
  const event = (key) => withLedger(async ({ events }) => (await events.find([{ topic, key }]))[0]);

  return {
    cli,
    topic,
    cluster,
    messages,
    withLedger,
    event,
    /** The keys on the topic, sorted, with repeats. */
    keys: async () => (await messages()).map(({ keys }) => keys).sort(),
    send: (...args) => cli.run(['send', topic, '--json', ...args]),
    reconcile: (...args) => cli.run(['reconcile', topic, '--json', ...args]),
    /** Puts a visible message on the topic behind rmqtx's back, by default with the key's own marker. */
    async plant(key, body, messageId = undefined) {
      const marker = messageId ?? markerFor(await withLedger(({ id }) => id), (await event(key)).attempt);
      const [queue] = await cluster.producer.queues(topic);
      const before = (await cluster.direct.reader.range(queue)).max;
      const message = {
        event: { topic, key, body: Buffer.from(body) },
        messageId: marker,
        group: 'planter',
        queue,
      };
      const result = await new Promise((resolve) => cluster.producer.sendPlain(message, resolve));
      if (result.kind !== 'stored') throw result.error;
      await cluster.direct.reader.pull(queue, before, 1, 30_000);
    },
  };
}

/** A report's findings as `{key: verdict}`. */
export function verdicts({ json }) {
  return Object.fromEntries(json.findings.map(({ key, verdict }) => [key, verdict]));
}
