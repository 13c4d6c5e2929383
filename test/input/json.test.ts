import { expect, test } from 'vitest';
import { eventsOf, refusalOf } from './files.js';

test('a line with no body is the body, as written', async () => {
  const line = '{ "Key": 9007199254740993, "n": 12.50, "s": "\\u00e9" }';
  expect(await eventsOf(`\ufeff\r\n  ${line} \r\n\r\n{"key":"007","decision":"Rollback"}`)).toMatchObject([
    { key: '9007199254740993', body: line, line: 2 },
    { key: '007', word: 'rollback', line: 4 },
  ]);
});

test('values keep their digits, their order and their text', async () => {
  const line =
    '{"key":"a","body":{"9": 1e400, "1": [12.50, "} ,"]},"properties":{"id":9007199254740993},"n":null,"t":true,"s":"\\"\\\\"}';
  const [event] = await eventsOf(line, { withColumns: true });
  const body = '{"9":1e400,"1":[12.50,"} ,"]}';
  expect(event).toMatchObject({ body, properties: { id: '9007199254740993' } });
  expect(event.columns).toEqual({
    key: 'a',
    body,
    properties: '{"id":9007199254740993}',
    n: null,
    t: 'true',
    s: '"\\',
  });
});

test('each line may have fields of its own', async () => {
  expect(
    await eventsOf('{"key":"a","body":"x"}\n{"body":"y","key":"b"}\n{"key":"c","tag":"t"}'),
  ).toMatchObject([
    { key: 'a', body: 'x' },
    { key: 'b', body: 'y' },
    { key: 'c', body: '{"key":"c","tag":"t"}', tag: 't' },
  ]);
});

const OBJECTS = [{ key: 'a', list: [1, { s: '] }' }] }, { key: 'b' }];

test.each([
  ['a minified array', JSON.stringify(OBJECTS), 1],
  ['a pretty array', JSON.stringify(OBJECTS, null, 2).replaceAll('\n', '\r\n'), 11],
  ['the objects that jq prints', OBJECTS.map((object) => JSON.stringify(object, null, 2)).join('\n'), 10],
])('reads %s without its layout', async (_, content, line) => {
  expect(await eventsOf(content)).toMatchObject([
    { key: 'a', body: '{"key":"a","list":[1,{"s":"] }"}]}' },
    { key: 'b', body: '{"key":"b"}', line },
  ]);
});

test('an empty array gives no events', async () => {
  expect(await eventsOf('[ ]\n')).toEqual([]);
});

test.each([
  ['{"key":"a"}\n{"key":"b",}\n', /line 2: invalid JSON/],
  ['{"key":"a"}\n{"key":"b"} {"key":"c"}\n', /line 2: invalid JSON/],
  ['{"key":"a"}\n"b"\n', /line 2: .* is not a JSON object/],
  ['{"key":"a"}\n{"id":"b"}\n', /line 2: no column is named "key"; found "id"/],
  ['{"key":"a","decision":"commit","decision":"rollback"}', /line 1: two columns are named "decision"/],
  ['{"key":"a","properties":{"p":"1","p":"2"}}', /line 1: property "p" is given twice/],
  ['{"key":null}', /line 1: the key is empty/],
  ['{"key":{"id":1}}', /line 1: .*neither text nor a plain number/],
  ['{"key":1.89346e+18}', /line 1: .*rounded/],
  ['{"key":"a","body":null}', /line 1: the body of key "a" is empty/],
  ['{"key":"a","body":"\\ud800"}', /line 1: .*half of a surrogate pair/],
  ['{"orders":[{"key":"a"}]}', /line 1: .*holds a list in "orders".*jq/],
  ['# orders\n{"key":"a"}\n', /line 2: JSON starts here/],
  ['[\n{"key":"a"},\n', /line 3: the file ends inside the array/],
  ['[\n{"key":"a"},\n{"key":"b}\n]', /line 3: the file ends inside this object/],
  ['[\n{"key":"a"}\n{"key":"b"}]', /line 3: expected "," or "]"/],
  ['[{"key":"a","n":1 2}]', /line 1: invalid JSON/],
  ['["a"]', /line 1: expected a JSON object/],
])('refuses %j', async (content, expected) => {
  expect(await refusalOf(content)).toMatch(new RegExp(`^BAD_INPUT ${expected.source}`));
});

test('refuses an object that never closes', async () => {
  expect(await refusalOf(`[\n{"key":"${'x'.repeat(16_100_000)}`)).toMatch(
    /line 2: .*not closed within the limit/,
  );
});

test.each([
  ['deep', `{"key":"a","n":${'['.repeat(7e6)}${']'.repeat(7e6)}}`, /line 1: .*limit of 1000 levels/],
  ['deep in an array', `[\n{"key":"a","n":${'['.repeat(1000)}${']'.repeat(1000)}}]`, /line 2: .*1000 levels/],
  ['wide', `{"key":"a"${',"n":1'.repeat(20_000)}}`, /line 1: .*more than 16384 fields/],
  ['full of values', `{"key":"a","n":[${'{},'.repeat(4e6)}1]}`, /line 1: .*limit of 2100000 values/],
  [
    'within the limits',
    `{"key":"a","s":"${'['.repeat(2000)}","n":${'['.repeat(999)}${']'.repeat(999)}}`,
    /^accepted/,
  ],
])('an object that is %s', async (_, content, expected) => {
  expect(await refusalOf(content)).toMatch(expected);
});
