import { readFileSync, statSync } from 'node:fs';
import { type Command, InvalidArgumentError } from 'commander';
import ms from 'ms';
import { messageOf, RmqtxError } from '../../model/errors.js';
import { MAX_BODY_BYTES } from '../../model/validate.js';

export function durationMs(text: string): number {
  if (/^\d{1,9}(\.\d+)?(ms|s|m|h|d)$/.test(text)) return Math.round(ms(text as ms.StringValue));
  throw new InvalidArgumentError('Write a duration such as 500ms, 30s, 5m or 7d.');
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
