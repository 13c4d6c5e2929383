import type { Command } from 'commander';
import { examples } from '../shared/flags.js';
import { formatOf, type GlobalFlags } from '../shared/global-options.js';
import { note, printRow } from '../shared/output.js';
import { contextNameOf, givenTo, warnIfOverruled } from '../shared/settings.js';
import type { AddFlags } from './add.js';
import { printRows, readRow } from './describe.js';
import { contextNames, NONE, readContext, removeContext, useContext } from './store.js';

export function define(command: Command): void {
  command.description(
    'Save connection settings under a name. Flags and environment variables overrule them.',
  );
  examples(command, 'rmqtx context add prod', 'rmqtx context use prod', 'rmqtx status --context staging');

  examples(
    command.command('add'),
    'rmqtx context add local --namesrv 127.0.0.1:9876 --ledger orders.db --use',
    'RMQTX_SECRET_KEY_FILE=secret.txt rmqtx context add prod -n mq.example.com:9876 --access-key app --tls',
  )
    .summary('test the connection options given, and save them')
    .description(
      'Test the connection options given, and save them in a file that only you can read. ' +
        'On a terminal, with neither --namesrv nor --endpoints, it asks.',
    )
    .argument('<name>')
    .option('--use', 'also make it the current context')
    .option('--replace', 'overwrite a context of that name')
    .option('--no-test', 'save it without connecting')
    .action(async (name: string, flags: AddFlags) => {
      await (await import('./add.js')).addContext(command, name, flags);
    });

  examples(command.command('use'), 'rmqtx context use prod', `rmqtx context use ${NONE}`)
    .description(`make a context the current one, or with ${NONE} stop using any`)
    .argument('<context>')
    .action(async (name: string) => {
      useContext(name);
      const row = { current: name === NONE ? null : name };
      await printRow(formatOf(command), row);
      const { context: chosen } = command.optsWithGlobals<GlobalFlags>();
      if (chosen && chosen !== name) note(`warning: RMQTX_CONTEXT or --context overrules it with ${chosen}`);
      else if (name !== NONE) warnIfOverruled(name, givenTo(command), readContext(name));
    });

  examples(command.command('list'), 'rmqtx context list --json')
    .description('list the contexts, without their secrets')
    .action(async () => {
      const current = contextNameOf(command);
      const contexts = contextNames().map((name) => readRow(name, current));
      const format = formatOf(command);
      if (format === 'table' && contexts.length === 0)
        note('No contexts yet. Add one: rmqtx context add NAME');
      else await printRows(format, { current: current === NONE ? null : current, contexts }, contexts);
    });

  examples(command.command('remove'), 'rmqtx context remove staging')
    .description('delete a context and its saved secret; its ledger stays')
    .argument('<context>')
    .action(async (name: string) => {
      const row = { name, result: removeContext(name) ? 'removed' : 'absent' };
      await printRow(formatOf(command), row);
    });
}
