import type { Command } from 'commander';
import { shellWord } from '../../util/text.js';
import { TEXT_FIELDS } from '../context/saved.js';

const CARRIED: readonly string[] = [...TEXT_FIELDS.filter((name) => name !== 'db'), 'tls', 'context'];

/** A command to run next, with the connection flags that this one was given. */
export function nextCommand(command: Command, words: string): string {
  const program = command.parent?.parent ?? command.parent ?? command;
  const flags = program.options.flatMap((option) => {
    const name = option.attributeName();
    if (!CARRIED.includes(name) || program.getOptionValueSource(name) !== 'cli') return [];
    const value: string | true = program.getOptionValue(name);
    if (value === true) return [option.long];
    // A database URL can hold a password.
    return [option.long, value.includes('://') ? 'URL' : shellWord(value)];
  });
  return ['rmqtx', words, ...flags].join(' ');
}
