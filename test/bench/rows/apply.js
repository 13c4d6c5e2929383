import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import startUp from './start-up.js';

const TOPICS = 20;

async function applying(trial) {
  const topics = Array.from({ length: TOPICS }, () => trial.topicName());
  const lines = topics.map((topic) => `  ${topic}: { type: transaction, queues: 8 }\n`);
  writeFileSync(join(trial.dir, 'rmqtx.yaml'), `topics:\n${lines.join('')}`);
  const result = await trial.rmqtx(['apply']);
  const { brokers, topics: port } = trial.cluster.direct;
  const configs = await port.configs((await brokers.list())[0].name);
  if (topics.some((topic) => configs.get(topic)?.type !== 'TRANSACTION'))
    throw new Error('a topic is missing');
  // One unit is one command, so that all 20 topics are set against mqadmin's one.
  return { ...result, units: 1 };
}

export default [
  {
    name: 'apply',
    title: `apply, ${TOPICS} topics`,
    contenders: {
      rmqtx: applying,
      'mqadmin, one topic': startUp.find(({ name }) => name === 'topic-create').contenders.mqadmin,
    },
    targets: [{ against: 'mqadmin, one topic', must: 1, aim: 3 }],
  },
];
