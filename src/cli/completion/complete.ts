import { type Complete, ShellCompDirective, script } from '@bomb.sh/tab';
import describeProgram from '@bomb.sh/tab/commander';
import type { Command, Option } from 'commander';
import { contextNames, NONE } from '../context/store.js';
import { buildProgram } from '../main.js';

export function printScript(shell: string): void {
  script(shell, 'rmqtx', 'rmqtx completion');
  // Without this, bash never falls back to file names.
  if (shell === 'bash') console.log('complete -o default -F __rmqtx_complete rmqtx');
}

/** Prints what could follow `words`, of which the last is unfinished. */
export async function printCompletions(words: string[]): Promise<void> {
  const program = await buildProgram((name) => words.includes(name));
  const previous = words.at(-2);
  if (
    optionsOf(program).some(({ long, flags }) => long === previous && /<[^>]*(file|path|folder)/.test(flags))
  ) {
    console.log(`:${ShellCompDirective.ShellCompDirectiveDefault}`);
    return;
  }
  for (const command of program.commands) command.description(command.summary());
  const tab = describeProgram(program);
  tab.commands.delete('complete');
  const contexts = (complete: Complete): void => {
    for (const name of contextNames()) complete(name, 'context');
  };
  const contextsOrNone = (complete: Complete): void => {
    contexts(complete);
    complete(NONE, 'no context');
  };
  tab.option('context', 'use these saved settings', contextsOrNone);
  tab.commands.get('context use')?.argument('context', contextsOrNone);
  tab.commands.get('context remove')?.argument('context', contexts);
  tab.parse(words);
}

function optionsOf(command: Command): Option[] {
  return [...command.options, ...command.commands.flatMap(optionsOf)];
}
