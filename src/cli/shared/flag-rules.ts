import type { Command, Option } from 'commander';
import { RmqtxError } from '../../model/errors.js';

/** Long names, such as `--dry-run`, of the command's own options or of global ones. */
type Flags = string | readonly string[];

/** Each of `flags`, when typed, needs one of `partners`, which a variable may supply. */
export function needs(command: Command, flags: Flags, partners: Flags): void {
  command.hook('preAction', () => {
    const flag = [flags].flat().find((each) => sourceOf(command, each) === 'cli');
    const wanted = [partners].flat();
    if (flag === undefined || wanted.some((each) => sourceOf(command, each) !== 'default')) return;
    throw misuse(command, `${flag} goes with ${wanted.join(' or ')}`);
  });
}

/** None of `flags` may be typed beside any of `others`. A variable that is set for every command doesn't count. */
export function excludes(command: Command, flags: Flags, others: Flags): void {
  command.hook('preAction', () => {
    const [flag, other] = [flags, others].map((side) =>
      [side].flat().find((each) => sourceOf(command, each) === 'cli'),
    );
    if (flag && other) throw misuse(command, `${flag} cannot be used with ${other}`);
  });
}

/** Commander would keep the last value without a word. Options that collect a list may be repeated. */
export function refuseRepeats(command: Command): void {
  for (const option of command.options.filter(({ required, optional }) => required || optional)) {
    let count = 0;
    command.on(`option:${option.name()}`, () => {
      if (++count === 1 || option.variadic || Array.isArray(command.getOptionValue(option.attributeName())))
        return;
      throw new RmqtxError('USAGE', `${option.long} is given twice, and takes one value`, {
        hint: 'give it once',
      });
    });
  }
  command.commands.forEach(refuseRepeats);
}

function lineage(command: Command): Command[] {
  return command.parent ? [...lineage(command.parent), command] : [command];
}

function sourceOf(command: Command, flag: string): string {
  const options: Option[] = lineage(command).flatMap((each) => each.options);
  const option = options.find(({ long }) => long === flag);
  if (option === undefined) throw new Error(`a rule names ${flag}, which ${command.name()} does not have`);
  return command.getOptionValueSourceWithGlobals(option.attributeName()) ?? 'default';
}

function misuse(command: Command, message: string): RmqtxError {
  const path = lineage(command).map((each) => each.name());
  return new RmqtxError('USAGE', message, { hint: `see: ${path.join(' ')} --help` });
}
