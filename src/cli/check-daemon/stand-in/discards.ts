import type { Command } from 'commander';
import { quote } from '../../../model/errors.js';
import { plural, shellWord } from '../../../util/text.js';
import { nextCommand } from '../../shared/next-command.js';

const SAMPLES = 3;

export function discardsText(command: Command, keys: readonly string[]): string {
  const { topic, group, keyFrom = 'keys' } = command.opts();
  const words = ['--topic', topic, '--group', group, '--key-from', keyFrom].map(shellWord).join(' ');
  const samples = keys.slice(0, SAMPLES).map(quote).join(', ');
  return (
    `the broker discarded the halves of ${plural(keys.length, 'key')} that may still be owed, such as ${samples}. ` +
    `While a stand-in is running: ${nextCommand(command, `half resume ${words} --all`)}`
  );
}
