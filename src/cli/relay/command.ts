import type { Command } from 'commander';
import { durationMs, examples, repeated } from '../shared/flags.js';
import { addMonitorFlags } from '../shared/monitoring.js';
import { addRetryFlags } from '../shared/retries/flags.js';
import type { RelayFlags } from './run.js';

export function define(command: Command): void {
  command
    .description(
      'Publish the rows of an outbox table in --db as ordinary messages: at least once, and in order for each ' +
        'business id. Of several relays one publishes, and the others stand by. It needs no ledger.',
    )
    .optionsGroup('The table:')
    .option('--table <name>', 'the outbox table', 'message_record')
    .option('--column <role=name>', 'a column by another name; repeatable', repeated)
    .option('--topic <name>', "every row's topic, for a table without that column")
    .option(
      '--statuses <waiting,sent,failed>',
      'the values of status, then any more that mean finished',
      '0,1,2',
    )
    .optionsGroup('Running:')
    .option('--until-idle <duration>', 'exit once no row can go and none has come for this long', durationMs)
    .option('--adopt-queues', "spread business ids over the topics' present queues, which moves some");
  addRetryFlags(command, 'rows', 'id', ['until-idle', 'adopt-queues']);
  addMonitorFlags(command);
  command
    .addHelpText(
      'after',
      `
Roles:
  id, biz_id, topic, content, status, retry_count   by default, the columns of those names
  key, tag, order                                   optional; by default the key is BIZ_ID:ID, and id gives the order`,
    )
    .action(async (flags: RelayFlags) => {
      await (await import('./run.js')).runRelay(command, flags);
    });
  examples(
    command,
    'rmqtx relay --db shop.db --until-idle 2s',
    'rmqtx relay --db shop.db --table outbox --column biz_id=order_no --column content=payload',
    'rmqtx relay --db shop.db --parked',
  );
}
