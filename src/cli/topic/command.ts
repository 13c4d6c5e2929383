import { type Command, Option } from 'commander';
import {
  type CreateTopicOptions,
  createTopic,
  DEFAULT_QUEUES,
  deleteTopic,
  describeTopic,
  listTopics,
  MAX_QUEUES,
  TOPIC_TYPES,
} from '../../jobs/topic/topic.js';
import { validateTopic } from '../../model/validate.js';
import { examples, integer } from '../shared/flags.js';
import { formatOf } from '../shared/global-options.js';
import { withCluster } from '../shared/open.js';
import { printResult } from '../shared/output.js';
import { confirm } from '../shared/prompt.js';

export function define(command: Command): void {
  examples(command, 'rmqtx topic create Orders', 'rmqtx topic describe Orders');

  examples(command.command('create'), 'rmqtx topic create Orders --queues 16')
    .description('create a topic on every master and wait for its route; safe to repeat')
    .argument('<topic>')
    .option('--queues <count>', `queues on each master (default: ${DEFAULT_QUEUES})`, integer(1, MAX_QUEUES))
    .addOption(new Option('--type <type>', 'message type').choices(TOPIC_TYPES).default('transaction'))
    .option('--convert', "change an existing topic's type, or reduce its queues")
    .action(async (topic: string, flags: CreateTopicOptions) => {
      const brokers = await withCluster(command, (cluster) => createTopic(cluster, topic, flags));
      const rows = brokers.map((each) => ({ topic, ...each }));
      await printResult(
        formatOf(command),
        { topic, brokers },
        ['topic', 'broker', 'type', 'writeQueues', 'result'],
        rows,
      );
    });

  examples(command.command('list'), 'rmqtx topic list --json')
    .description("list topics, without RocketMQ's own")
    .action(async () => {
      const topics = await withCluster(command, listTopics);
      await printResult(
        formatOf(command),
        { topics },
        ['topic'],
        topics.map((topic) => ({ topic })),
      );
    });

  examples(command.command('describe'), 'rmqtx topic describe Orders')
    .description("show a topic's type, queues and message count on each broker")
    .argument('<topic>')
    .action(async (topic: string) => {
      const brokers = await withCluster(command, (cluster) => describeTopic(cluster, topic));
      const columns = [
        'broker',
        'type',
        'readQueues',
        'writeQueues',
        'readable',
        'writable',
        'messages',
      ] as const;
      await printResult(formatOf(command), { topic, brokers }, columns, brokers);
    });

  examples(command.command('delete'), 'rmqtx topic delete Orders --yes')
    .description('delete a topic, with its messages and consumer offsets')
    .argument('<topic>')
    .option('--yes', 'do not ask')
    .action(async (topic: string, { yes }: { yes?: boolean }) => {
      validateTopic(topic);
      if (!yes) await confirm(`delete topic ${topic} and all its messages`);
      const brokers = await withCluster(command, (cluster) => deleteTopic(cluster, topic));
      const row = { topic, result: brokers.length > 0 ? 'deleted' : 'absent' };
      await printResult(formatOf(command), { ...row, brokers }, ['topic', 'result'], [row]);
    });
}
