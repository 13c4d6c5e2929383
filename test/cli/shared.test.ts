import { Command } from 'commander';
import stringWidth from 'string-width';
import { describe, expect, test } from 'vitest';
import { excludes, needs, refuseRepeats } from '../../src/cli/shared/flag-rules.js';
import { instantMs, repeated } from '../../src/cli/shared/flags.js';
import { jsonLines } from '../../src/cli/shared/output.js';
import { tableText } from '../../src/cli/shared/table.js';

describe('a table', () => {
  const widthOf = (text) => Math.max(...text.split('\n').map((line) => stringWidth(line)));
  const id = '7F0000010000AB12CD34EF5600000001';

  test('wraps at spaces, and keeps its box and every word', () => {
    const detail = `订单 😀 ${'was committed and is not on the topic '.repeat(3)}today`;
    const text = tableText(['id', 'detail'], [[id, detail]], 80);
    const lines = text.trimEnd().split('\n');
    expect(new Set(lines.map((line) => stringWidth(line))).size).toBe(1);
    expect(widthOf(text)).toBeLessThanOrEqual(80);
    expect(
      lines
        .slice(3, -1)
        .map((line) => line.split('│')[2].trim())
        .join(' '),
    ).toBe(detail);
  });

  test('becomes a list where its words cannot stand side by side', () => {
    const row = [id, `${id}2`, `${id}3`];
    expect(tableText(['id', 'key', 'group'], [row, ['a', '', 'c']], 80)).toBe(
      `id     ${id}\nkey    ${id}2\ngroup  ${id}3\n\nid     a\ngroup  c\n`,
    );
  });
});

test('JSON escapes what a terminal would obey, and parses to the same text', () => {
  const row = { key: 'a\x1b\x7f\x9b\u202e订' };
  expect(jsonLines([row])).toBe('{"key":"a\\u001b\\u007f\\u009b\\u202e订"}\n');
  expect(JSON.parse(jsonLines([row]))).toEqual(row);
});

test.for([
  ['2027-01-02T15:00+08:00', '2027-01-02T07:00Z'],
  ['2028-02-29 15:00:01.5 +0800', '2028-02-29T07:00:01.500Z'],
])('%s is a time', ([text, utc]) => expect(instantMs(text)).toBe(Date.parse(utc)));

test.for([
  ['2027-02-31T10:00Z', 'no date 2027-02-31'],
  ['0000-00-00 00:00:00Z', 'no date 0000-00-00'],
  ['2027-02-01T25:00Z', 'no such time'],
  ['2027-02-01T10:00', 'with its zone'],
  ['30', 'duration'],
])('%s is no time', ([text, reason]) => expect(() => instantMs(text)).toThrow(reason));

test.for([
  ['--a 1 --b 2', undefined],
  ['--list 1 --list 2 --many 1 --many 2 --on --on', undefined],
  ['--a 1', '--a goes with --b or --global'],
  ['--a 1 --global 2', undefined],
  ['--b 1 --on', '--b cannot be used with --on'],
  ['--b 1 --b=2', '--b is given twice, and takes one value'],
  ['--global 1 -g2', '--global is given twice, and takes one value'],
])('the flags %s', async ([words, message]) => {
  const program = new Command().option('-g, --global <x>');
  const command = program.command('run').action(() => {});
  command.option('--a <x>').option('--b <x>', '', 'default').option('--on');
  command.option('--list <x>', '', repeated).option('--many <x...>');
  needs(command, '--a', ['--b', '--global']);
  excludes(command, '--b', '--on');
  refuseRepeats(program);
  const parsed = program.parseAsync(['run', ...words.split(' ')], { from: 'user' });
  expect(
    await parsed.then(
      () => undefined,
      (error) => error.message,
    ),
  ).toBe(message);
});
