import { type Command, Option } from 'commander';
import { STATES, type State } from '../../model/state.js';
import { durationMs, examples } from '../shared/flags.js';

const load = (): Promise<typeof import('./run.js')> => import('./run.js');

export function define(command: Command): void {
  command.description(
    'Create, back up, export or prune the ledger. Each is safe while events are being sent.',
  );
  examples(command, 'rmqtx ledger backup rmqtx-monday.db', 'rmqtx ledger prune --older-than 30d');

  const init = command
    .command('init')
    .description(
      'Create the ledger, or upgrade one that an older rmqtx wrote. Running it again changes nothing.',
    )
    .action(async () => (await load()).runInit(init));
  examples(init, 'rmqtx ledger init --ledger /var/lib/rmqtx/rmqtx.db');

  const schema = command
    .command('schema')
    .description(
      'Print the SQL that creates or upgrades a ledger, for a database where rmqtx may not change tables.',
    )
    .addOption(
      new Option('--dialect <name>', 'the database (default: that of --ledger)').choices([
        'sqlite',
        'postgres',
        'mysql',
      ]),
    )
    .option('--relay', "the relay's own tables instead, for the database of --db")
    .action(async (flags: { dialect?: string; relay?: true }) => (await load()).runSchema(schema, flags));
  examples(schema, 'rmqtx ledger schema --dialect postgres | psql shop');

  const backup = command
    .command('backup')
    .description('Copy a snapshot of a SQLite ledger to a new file.')
    .argument('<file>')
    .action(async (file: string) => (await load()).runBackup(backup, file));
  examples(backup, 'rmqtx ledger backup rmqtx-monday.db');

  const exporting = command
    .command('export')
    .description("Print the ledger's events, oldest first.")
    .argument('[topic]')
    .addOption(new Option('--state <state...>', 'only events in these states').choices(STATES))
    .option('--payloads', 'add tag, properties and body')
    .action(async (topic: string | undefined, flags: { state?: State[]; payloads?: true }) =>
      (await load()).runExport(exporting, { topic, states: flags.state, payloads: flags.payloads }),
    );
  examples(
    exporting,
    'rmqtx ledger export -o csv > events.csv',
    'rmqtx ledger export Orders --state held working',
  );

  const prune = command
    .command('prune')
    .description(
      'Drop the payload and history of old events that were seen on the topic or rolled back. ' +
        'Their keys and decisions stay, so they are never sent again.',
    )
    .requiredOption('--older-than <duration>', 'only events decided longer ago than this', durationMs)
    .option('--dry-run', 'count, and change nothing')
    .action(async (flags: { olderThan: number; dryRun?: true }) =>
      (await load()).runPrune(prune, flags.olderThan, flags.dryRun ?? false),
    );
  examples(prune, 'rmqtx reconcile && rmqtx ledger prune --older-than 30d');
}
