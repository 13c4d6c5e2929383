import { type Command, Option } from 'commander';
import { needDirect } from '../../broker/cluster.js';
import { type CreateTopicOptions, createTopic, describeTopic } from '../../jobs/topic/topic.js';
import { DEFAULT_QUEUES, MAX_QUEUES, TOPIC_TYPES } from '../../model/provision.js';
import { validateTopic } from '../../model/validate.js';
import { examples, integer } from '../shared/flags.js';
import { formatOf, offerYaml, wantsYaml } from '../shared/global-options.js';
import { withAnyLedger, withCluster } from '../shared/open.js';
import { note, printResult, printYaml } from '../shared/output.js';
import { confirm } from '../shared/prompt.js';
import { settingsOf } from '../shared/settings.js';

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

  examples(offerYaml(command.command('list')), 'rmqtx topic list', 'rmqtx topic list -o yaml > rmqtx.yaml')
    .description("list topics with their types and queues, without RocketMQ's own")
    .action(() => list(command));

  examples(command.command('describe'), 'rmqtx topic describe Orders')
    .description("show a topic's type, queues and message count on each broker")
    .argument('<topic>')
    .action(async (topic: string) => {
      const brokers = await withCluster(command, (cluster) => describeTopic(cluster, topic));
      const format = formatOf(command);
      const rows = brokers.map(({ readQueues, writeQueues, readable, writable, ...rest }) => ({
        ...rest,
        queues: readQueues === writeQueues ? readQueues : `${readQueues} read, ${writeQueues} write`,
        access: [readable && 'read', writable && 'write'].filter(Boolean).join(', ') || 'none',
      }));
      if (format === 'table')
        return printResult(format, {}, ['broker', 'type', 'queues', 'access', 'messages'], rows);
      const columns = [
        'broker',
        'type',
        'readQueues',
        'writeQueues',
        'readable',
        'writable',
        'messages',
      ] as const;
      await printResult(format, { topic, brokers }, columns, brokers);
    });

  examples(command.command('delete'), 'rmqtx topic delete Orders --yes')
    .description('delete a topic, with its messages and consumer offsets')
    .argument('<topic>')
    .option('--yes', 'do not ask')
    .action(async (topic: string, { yes }: { yes?: boolean }) => {
      validateTopic(topic);
      if (!yes) await confirm(`delete topic ${topic} and all its messages`);
      const { deleteAndRetire } = await import('../../jobs/topic/retire.js');
      const brokers = await withAnyLedger(
        command,
        (ledger) => withCluster(command, (cluster) => deleteAndRetire(cluster, ledger, topic)),
        { mayBeMissing: true },
      );
      const row = { topic, result: brokers.length > 0 ? 'deleted' : 'absent' };
      await printResult(formatOf(command), { ...row, brokers }, ['topic', 'result'], [row]);
    });
}

async function list(command: Command): Promise<void> {
  const { listTopics } = await import('../../jobs/topic/list.js');
  const { topics, problem } = await withCluster(command, (cluster) =>
    listTopics(needDirect(cluster, 'listing topics')),
  );
  if (problem !== undefined) note(`warning: some types are unknown: ${problem.message}`);
  if (!wantsYaml(command)) {
    const document = { topics: topics.map(({ topic }) => topic), details: topics };
    return printResult(formatOf(command), document, ['topic', 'type', 'queues'], topics);
  }
  const specs = topics.map(({ topic, type, queues }) => [
    topic,
    { type: TOPIC_TYPES.find((each) => each.toUpperCase() === type), queues },
  ]);
  await printYaml({ cluster: settingsOf(command).cluster, topics: Object.fromEntries(specs) });
}
