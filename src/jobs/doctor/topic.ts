import type { TopicConfig } from '../../broker/topics.js';
import type { Ports } from '../context.js';
import { suits } from '../provision/rules.js';
import { type Diagnosis, examine, fail, ok, warn } from './diagnosis.js';

export function checkTopic(ports: Ports, brokers: readonly string[], topic: string): Promise<Diagnosis[]> {
  const { topics, reader } = ports;
  return examine('topic', async () => {
    const routed = new Set((await reader.queues(topic)).map(({ broker }) => broker));
    const agreed = await topics.route(topic);
    const onBroker = async (broker: string): Promise<Diagnosis[]> => [
      ...(await examine(
        'topic',
        async () => judgeTopic(topic, broker, await topics.config(broker, topic), agreed.has(broker)),
        `the type of ${topic} is unknown`,
      )),
      ...(routed.has(broker) ? await checkGrants(ports, broker, topic) : []),
    ];
    return (await Promise.all(brokers.map(onBroker))).flat();
  });
}

function judgeTopic(
  topic: string,
  broker: string,
  config: TopicConfig | undefined,
  isRouted: boolean,
): Diagnosis {
  const subject = `${topic} on ${broker}`;
  const create = `rmqtx topic create ${topic}`;
  if (config === undefined) {
    const hint = `if that master should take its share, add it there: ${create}`;
    return warn('topic', `${topic} does not exist on ${broker}`, hint);
  }
  const { type, readQueues, writeQueues, readable, writable } = config;
  if (type !== undefined && !suits(type, 'TRANSACTION')) {
    const detail = `${subject} has type ${type}; transactional sends need TRANSACTION`;
    return fail('topic', detail, `use another topic, or convert it: ${create} --convert`);
  }
  if (!readable || !writable) {
    const detail = `${subject} is closed to ${readable ? 'senders' : 'consumers'}`;
    return fail(
      'topic',
      detail,
      'unless it is being drained, set its perm to 6 with mqadmin updateTopicPerm',
    );
  }
  if (writeQueues > readQueues) {
    const detail = `${subject} has ${writeQueues} write queues, and consumers read only ${readQueues}`;
    return fail('topic', detail, `make them equal: ${create} --queues ${writeQueues}`);
  }
  if (!isRouted) {
    const hint = "check that the broker's namesrvAddr names every name server";
    return warn('topic', `not every name server lists ${subject}`, hint);
  }
  const kind = type === undefined ? 'needs no type' : `has type ${type}`;
  return ok('topic', `${subject} ${kind}, with ${writeQueues} ${writeQueues === 1 ? 'queue' : 'queues'}`);
}

/** One key rarely needs every grant, so only a key that can do nothing with the topic is a failure. */
async function checkGrants({ topics, reader }: Ports, broker: string, topic: string): Promise<Diagnosis[]> {
  const queue = { topic, broker, queueId: 0 };
  const probe = (act: string, work: () => Promise<unknown>): Promise<Diagnosis[]> =>
    examine('grants', () => work().then(() => []), `this key cannot ${act} ${topic}`);
  const refusals = [
    ...(await probe('send to', () => topics.requirePublish(broker, topic))),
    ...(await probe('read', () => Promise.all([reader.pull(queue, 0, 1), reader.range(queue)]))),
  ];
  if (refusals.length === 0) return [ok('grants', `${broker} refused no request for ${topic}`)];
  return refusals.length === 1 ? refusals : refusals.map((each) => ({ ...each, status: 'fail' }));
}
