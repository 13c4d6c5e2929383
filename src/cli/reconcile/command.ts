import type { Command } from 'commander';
import { refuseUsage } from '../shared/failure.js';
import { excludes, needs } from '../shared/flag-rules.js';
import { examples, instantMs, repeated } from '../shared/flags.js';
import type { ReconcileFlags } from './flags.js';

export function define(command: Command): void {
  command
    .description(
      'Read the topic and give each key a verdict. Exits 0 when clean, 3 on a fault, and 4 when something ' +
        'is unsettled or could not be read. Without --repair, nothing changes on the broker.',
    )
    .argument('[topic]', 'default: every topic in the ledger')
    .option('--since <when>', 'start of the report: a duration ago, or a time with its zone', instantMs)
    .option('--full', 'read the whole topic again, not only what is new')
    .option('--all', 'list the keys that are fine too')
    .option(
      '--consumer-group <group>',
      'also check that this group has consumed each key; repeatable',
      repeated,
    )
    .option('--html <file>', 'also write the report as one page')
    .option('--repair', 'deliver lost and discarded keys, once each')
    .option('--dry-run', 'with --repair: show what it would send')
    .option('--yes', 'with --repair: also send keys that consumers may already have had; in an audit, send')
    .option('--accept <key...>', "mark these keys' findings as known")
    .option('--audit-group <group>', 'over gRPC alone: read through this consumer group')
    .optionsGroup('Audit your own table, with no ledger:')
    .option('--query <sql>', 'selects the committed keys from --db, and optionally their times; @file')
    .option('--keys-file <path>', 'the committed keys as a list, CSV or JSON; - is stdin')
    .option('--key-from <place>', 'keys (default), property:NAME, json:/pointer or regex:PATTERN')
    .option('--tag <tag>', 'count only messages with this tag')
    .option('--until <when>', 'end of the window; the query gets :since and :until', instantMs)
    .option('--time-zone <zone>', "zone of the table's times (default: the database's, or UTC)")
    .option('--key-column <name>', 'with --keys-file: the column of the keys')
    .option('--time-column <name>', 'with --keys-file: the column of their times')
    .option('--encoding <name>', 'with --keys-file: such as gbk (default: UTF-8)')
    .action(async (topic: string | undefined, flags: ReconcileFlags) => {
      if ((flags.since ?? 0) > (flags.until ?? Date.now()))
        refuseUsage(
          'the window ends before it starts',
          'durations count back from now, as in --since 26h --until 10m',
        );
      if (flags.query === undefined && flags.keysFile === undefined)
        await (await import('./with-ledger.js')).runWithLedger(command, topic, flags);
      else await (await import('./audit.js')).runAudit(command, topic, flags);
    });
  needs(command, '--dry-run', '--repair');
  needs(command, '--db', '--query');
  needs(command, ['--until', '--key-from', '--tag', '--time-zone'], ['--query', '--keys-file']);
  needs(command, ['--key-column', '--time-column', '--encoding'], '--keys-file');
  excludes(command, ['--accept', '--audit-group'], ['--repair', '--query', '--keys-file']);
  excludes(command, '--audit-group', '--consumer-group');
  excludes(command, '--query', '--keys-file');
  examples(
    command,
    'rmqtx reconcile Orders',
    'rmqtx reconcile Orders --repair --dry-run',
    'rmqtx reconcile --since 1h --consumer-group stock --html report.html',
    "rmqtx reconcile Orders --db shop.db --query 'select order_id from t_order' --key-from property:ORDER_ID",
    'rmqtx reconcile Orders --keys-file orders.csv',
  );
}
