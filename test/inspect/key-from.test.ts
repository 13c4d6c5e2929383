import fc from 'fast-check';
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
  ['json:/orderId', body('{"orderId":2,"items":{501:2,-1:{}}}'), ['2']],
  ['json:/items/501', body('{"items":{{"sku":1}:3,501:2}}'), ['2']],
  ['json:/id', body("{tags:Set['a'],at:new Date(1),rate:NaN,'note':'\\0\\x01\n',id:7L}"), ['7']],
  ['json:/id', body('{"id":"a\\"\\u00e9\\\\"}'), ['a"é\\']],
  ['json:/paid/id', body('{"all":[{"id":1}],"paid":{"$ref":"$.all[0]"}}'), ['1']],
  ['json:/data/id', body('{"data":"{\\"id\\":5}"}'), ['5']],
  ['json:/data/*/oid', body('{"data":[{"oid":"1"},{},{"oid":2},{"oid":1}]}'), ['1', '2']],
  ['json:/id', { body: Buffer.from('{"id":7,"name":"\xb6\xa9"}', 'latin1') }, ['7']],
  ['regex:oid=(\\d+)', body('oid=1&oid=2&oid=1'), ['1', '2']],
  ['regex:(?<=oid=)\\d+', body('n=3&oid=1'), ['1']],
  ['regex:id=(?<id>[\\u4e00-\\u9fa5]+)', body('id=订单1'), ['订单']],
  ['regex:^(\\w+\\s?)+$', body(`${'a'.repeat(40)}!`), []],
  ['regex:order-(\\d+)', body('for order-42.'), ['42']],
  ['regex:order-\\d+', body('for order-42.'), ['order-42']],
  ['regex:a(\\d)|b(\\d)', body('b7'), ['7']],
  ['regex:x', body('y'), []],
])('%s, case %#', (spec, message, keys) => {
  const found = parseKeyFrom(spec)(message);
  expect([[...found], found.unreadable]).toEqual([keys, undefined]);
});

test.each([
  ['json:/id', body('{"id":"\\ud800"}'), 'surrogate'],
  ['json:/id', body('{"id":1'), 'ends inside'],
  ['json:/id', body('{"id":1}{"id":2}'), 'character 9'],
  ['json:/id', body('<id>1</id>'), 'not JSON'],
  ['json:/a/id', body('{"a":{"$ref":".."}}'), '$ref'],
  ['json:/id', body('['.repeat(2_000_000)), 'nested more than 256'],
  ['json:/id', { body: Buffer.from('{"id":"\xb6\xa9"}', 'latin1') }, 'not UTF-8'],
  ['regex:id=(\\d+)', { body: Buffer.from([0xac, 0xed, 0, 5]) }, 'not UTF-8'],
  ['json:/id', unreadable, 'cannot decompress'],
])('%s cannot read case %#', (spec, message, reason) => {
  const found = parseKeyFrom(spec)(message);
  expect([found.length, found.unreadable]).toEqual([0, expect.stringContaining(reason)]);
});

test('any JSON gives the key that JSON.parse finds in it', () => {
  const keyFrom = parseKeyFrom('json:/id');
  const property = fc.property(fc.jsonValue(), fc.string({ unit: 'binary', minLength: 1 }), (rest, id) => {
    expect([...keyFrom(body(JSON.stringify({ rest, id }, null, 1)))]).toEqual([id]);
  });
  fc.assert(property, { seed: 1 });
});

test.each(['', 'key', 'property:', 'json:id', 'regex:(', 'regex:(a)\\1', 'regex:a(?=b)'])(
  'refuses %j',
  (spec) => {
    expect(() => parseKeyFrom(spec)).toThrow(expect.objectContaining({ code: 'USAGE' }));
  },
);
