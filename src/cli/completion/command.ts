import { Argument, type Command } from 'commander';
import { examples } from '../shared/flags.js';

const SHELLS = ['bash', 'zsh', 'fish', 'powershell'] as const;

export function define(command: Command): void {
  command
    .description(
      "Print a script that completes commands, options and contexts. Load it in your shell's start-up file.",
    )
    .addArgument(new Argument('<shell>').choices(SHELLS))
    .action(async (shell: string) => {
      (await import('./complete.js')).printScript(shell);
    });
  // The scripts call this at each Tab.
  examples(command.command('complete', { hidden: true }), 'rmqtx completion complete -- topic cr')
    .argument('[words...]')
    .action(async (words: string[]) => {
      await (await import('./complete.js')).printCompletions(words);
    });
  command.helpCommand(false).usage('<shell>');
  examples(
    command,
    'source <(rmqtx completion bash)     # needs the bash-completion package',
    'source <(rmqtx completion zsh)      # after compinit',
    'rmqtx completion fish | source',
    'rmqtx completion powershell | Out-String | Invoke-Expression',
  );
}
