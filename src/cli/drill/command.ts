import { Argument, type Command } from 'commander';
import { WINDOW_DESCRIPTIONS, WINDOW_NAMES, type WindowName } from '../../jobs/drill/names.js';
import { durationMs, examples } from '../shared/flags.js';

export function define(command: Command): void {
  const stories = WINDOW_NAMES.map((name) => `  ${name.padEnd(22)}${WINDOW_DESCRIPTIONS[name]}`);
  command
    .description(
      'Run real senders and daemons through each failure window on your cluster, and compare what happens ' +
        'with what should. It uses temporary topics and ledgers, and removes them. Exits 3 if a window fails.',
    )
    .addArgument(new Argument('[window...]', 'default: all').choices(WINDOW_NAMES))
    .option(
      '--timeout <duration>',
      'fail a window after this long (default: from the check interval)',
      durationMs,
    )
    .addHelpText('after', `\nWindows:\n${stories.join('\n')}`)
    .action(async (windows: WindowName[], flags: { timeout?: number }) => {
      const { runDrill } = await import('./run.js');
      await runDrill(command, windows.length > 0 ? windows : WINDOW_NAMES, flags.timeout);
    });
  examples(command, 'rmqtx drill', 'rmqtx drill end-request-lost end-reply-lost --json');
}
