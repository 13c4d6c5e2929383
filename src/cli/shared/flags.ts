import { readFileSync, statSync } from 'node:fs';
import { type Command, InvalidArgumentError } from 'commander';
import ms from 'ms';
import { messageOf, RmqtxError } from '../../model/errors.js';
import { MAX_BODY_BYTES } from '../../model/validate.js';

const DURATION = /^\d{1,9}(\.\d+)?(ms|s|m|h|d)$/;

export function durationMs(text: string): number {
  if (DURATION.test(text)) return Math.round(ms(text as ms.StringValue));
  throw new InvalidArgumentError('Write a duration such as 500ms, 30s, 5m or 7d.');
}

const ZONED_TIME = /^(\d{4}-\d\d-\d\d)[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)? ?(?:Z|[+-]\d\d:?\d\d)$/;

/** For `--since` and `--until`: a duration ago, or a time that says its zone, as Unix milliseconds. */
export function instantMs(text: string): number {
  if (DURATION.test(text)) return Math.max(0, Date.now() - durationMs(text));
  const day = ZONED_TIME.exec(text)?.[1];
  if (day === undefined) {
    throw new InvalidArgumentError(
      'Write a duration such as 26h, or a time with its zone, such as 2027-01-02T15:00+08:00.',
    );
  }
  // Date would read February 31 as a day in March.
  if (!new Date(day).toJSON()?.startsWith(day)) throw new InvalidArgumentError(`There is no date ${day}.`);
  const atMs = Date.parse(`${day}T${text.slice(day.length + 1).replace(' ', '')}`);
  if (Number.isNaN(atMs)) throw new InvalidArgumentError('There is no such time of day or zone.');
  return atMs;
}

export function integer(min: number, max: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`Give a whole number from ${min} to ${max}.`);
  };
}

export function repeated(value: string, earlier: readonly string[] = []): string[] {
  return [...earlier, value];
}

export function readFlagFile(flag: string, path: string): Buffer {
  try {
    if (statSync(path).size > MAX_BODY_BYTES) throw new Error(`it is larger than ${MAX_BODY_BYTES} bytes`);
    return readFileSync(path);
  } catch (cause) {
    throw new RmqtxError('BAD_INPUT', `${flag}: cannot use ${path}: ${messageOf(cause)}`, {
      hint: 'check the path and the size of the file',
      cause,
    });
  }
}

/** A flag's own text, or with `@path` the file's bytes. `@@` starts text with one `@`. */
export function inlineOrFile(flag: string, value: string): Buffer {
  if (value.startsWith('@@')) return Buffer.from(value.slice(1));
  return value.startsWith('@') ? readFlagFile(flag, value.slice(1)) : Buffer.from(value);
}

/** `inlineOrFile` as text, without a byte order mark. */
export function sqlText(flag: string, value: string): string {
  return new TextDecoder().decode(inlineOrFile(flag, value));
}

/** An empty command exits 0, which would pass for success with every event. */
export function requireCommandLine(flag: string, line: string | undefined): void {
  if (line?.trim() === '') throw new RmqtxError('USAGE', `${flag} is empty`, { hint: 'give it a command' });
}

export function examples(command: Command, ...lines: string[]): Command {
  return command.addHelpText('after', `\nExample${lines.length > 1 ? 's' : ''}:\n  ${lines.join('\n  ')}`);
}
