import { expect, test } from 'vitest';
import { parseKeyFrom } from '../../src/inspect/key-from.js';

const body = (text) => ({ body: Buffer.from(text) });
const unreadable = {
  get body() {
    throw new Error('cannot decompress');
  },
};

test.each([
  ['keys', { keys: 'a' }, ['a']],
  ['keys', { keys: 'a  b a ' }, ['a', 'b']],
  ['keys', { keys: '' }, []],
  ['property:ORDER_ID', { properties: { ORDER_ID: '007' } }, ['007']],
  ['property:constructor', { properties: {} }, []],
  ['json:/id', body('{"id":9007199254740993}'), ['9007199254740993']],
  ['json:/id', body('\uFEFF{"id":12.50}'), ['12.50']],
  ['json:/id', body('{"id":1,"id":2}'), ['2']],
  ['json:/a~1b/1/~0', body('{"a/b":[0,{"~":"订单"}]}'), ['订单']],
  ['json:/a/length', body('{"a":[1]}'), []],
  ['json:/id', body('{"id":{"a":1}}'), []],
  ['json:/id', body('{"id":null}'), []],
  ['json:/id', body('{"id":"\\ud800"}'), []],
  ['json:/id', body('{"id":1'), []],
  ['json:/id', { body: Buffer.from('{"id":"\xb6\xa9"}', 'latin1') }, []],
  ['json:/id', unreadable, []],
  ['regex:order-(\\d+)', body('for order-42.'), ['42']],
  ['regex:order-\\d+', body('for order-42.'), ['order-42']],
  ['regex:a(\\d)|b(\\d)', body('b7'), ['7']],
  ['regex:x', body('y'), []],
])('%s, case %#', (spec, message, keys) => {
  expect(parseKeyFrom(spec)(message)).toEqual(keys);
});

test.each(['', 'key', 'property:', 'json:id', 'regex:('])('refuses %j', (spec) => {
  expect(() => parseKeyFrom(spec)).toThrow(expect.objectContaining({ code: 'USAGE' }));
});
