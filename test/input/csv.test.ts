import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { eventsOf, refusalOf } from './files.js';

const TABLE = 'key,note,decision\n007,"a, ""b""\nc",commit\n订单-2,café,unknown:rollback\n';
const EVENTS = [
  { key: '007', body: '{"key":"007","note":"a, \\"b\\"\\nc","decision":"commit"}', word: 'commit' },
  {
    key: '订单-2',
    body: '{"key":"订单-2","note":"café","decision":"unknown:rollback"}',
    word: 'unknown:rollback',
  },
];
const separatedBy = (separator) => TABLE.replace(/,(?! )/g, separator);

test.each([
  ['plain', TABLE],
  ['semicolons', separatedBy(';')],
  ['tabs', separatedBy('\t')],
  ['bars', separatedBy('|')],
  ['full-width commas', separatedBy('，')],
  ['a declared separator', `sep=^\n${separatedBy('^')}`],
  ['padding', separatedBy('  ,\t')],
  ['a BOM', `\ufeff${TABLE}`],
  ['CRLF', TABLE.replaceAll('\n', '\r\n')],
  ['CR', TABLE.replaceAll('\n', '\r')],
  ['mixed line ends', TABLE.replace('\n', '\r\n')],
  ['no last line end', TABLE.trimEnd()],
  ['blank rows', `\n \n,,\n${TABLE.replace('commit\n', 'commit\n\n,,\n')} \n`],
  ['a title', `Orders, by key; 5" disks,,\n[2024]\n\n${TABLE}`],
  ['a title in brackets', `[Orders]\n${TABLE}`],
  ['upper case', TABLE.replace('key,note,decision', '"KEY", note ,Decision').replace('commit', 'COMMIT')],
  ['empty columns at the end', TABLE.replace(/(decision|commit|rollback)\n/g, '$1,,\n')],
  ['a ruler under the header', TABLE.replace('\n', '\n---,----,--------\n')],
  ['two files joined', TABLE.replace('commit\n', 'commit\n\ufeffKey,note,decision\n')],
  ['a key protected from Excel', TABLE.replace('007', '="007"')],
])('a table saved with %s gives the same events', async (_, content) => {
  expect(await eventsOf(content)).toMatchObject(EVENTS);
});

test.each([
  ['gbk', Buffer.from('b6a9b5a5bac52c626f64790a412d312cb6a9b5a595328236', 'hex'), '订单𠀀'],
  ['utf-16le', Buffer.from('\ufeff订单号\tbody\r\nA-1\t订单𠀀\r\n', 'utf16le'), '订单𠀀'],
  ['utf-16be', Buffer.from('\ufeff订单号,body\nA-1,x', 'utf16le').swap16(), 'x'],
])('reads %s with a Chinese header', async (encoding, bytes, body) => {
  expect(await eventsOf(bytes, { encoding, keyColumn: '订单号' })).toMatchObject([{ key: 'A-1', body }]);
});

test('reads the euro sign of windows-1252', async () => {
  const bytes = Buffer.from('key,body\na,\x80\x93', 'latin1');
  expect(await eventsOf(bytes, { encoding: 'windows-1252' })).toMatchObject([{ body: '€“' }]);
});

test('rows override the default tag and add to the default properties', async () => {
  const content =
    'key\tbody\ttag\tproperties\na\t" x "\t\t\nb\t{"n":1}\tpaid\t{"to":"us","n":1.50,"no":null}\n';
  expect(await eventsOf(content, { tag: 'new', properties: { to: 'eu', v: '1' } })).toEqual([
    { topic: 'Orders', key: 'a', body: ' x ', tag: 'new', properties: { to: 'eu', v: '1' }, line: 2 },
    {
      topic: 'Orders',
      key: 'b',
      body: '{"n":1}',
      tag: 'paid',
      properties: { to: 'us', v: '1', n: '1.50' },
      line: 3,
    },
  ]);
});

test('columns keep their names as written', async () => {
  const content = 'Orders\n, OrderId ,"Unit\nprice",__proto__,body\n0,12E45,,p,x\n';
  const [event] = await eventsOf(content, { keyColumn: 'orderid', withColumns: true });
  expect(event.line).toBe(4);
  expect(Object.entries(event.columns)).toEqual([
    ['OrderId', '12E45'],
    ['Unit\nprice', ''],
    ['__proto__', 'p'],
    ['body', 'x'],
  ]);
});

test('a lone quote in a title is no part of the header', async () => {
  expect(await eventsOf('5" disks\nn,key\n1,a\n')).toMatchObject([{ body: '{"n":"1","key":"a"}' }]);
});

test('a header with no rows gives no events', async () => {
  expect(await eventsOf('key,body\n')).toEqual([]);
});

test('the sample files are valid', async () => {
  expect(await eventsOf(readFileSync('fixtures/events/orders.csv'))).toHaveLength(6);
  expect(await eventsOf(readFileSync('fixtures/events/orders.jsonl'))).toHaveLength(5);
});

test.each([
  ['', /line 1: the file is empty/],
  ['Orders\nid,item\n1,x\n', /line 2: no column is named "key"; found "id", "item".*--key-column/],
  ['id,item\nA1,lock\nA2,key\nA3,door\n', /line 1: no column is named "key"/],
  ['order-1\nkey\norder-2\n', /line 1: no column is named "key"/],
  ['Key,spring\nkey,body\na,x\n', /line 2: .*looks like another header/],
  ['key,body\na,x\nbody,key\ny,b\n', /line 3: .*looks like another header/],
  ['key,amount\na,1\nTotal,1\n', /line 3: .*looks like a total/],
  ['key,a,A\n', /line 1: two columns are named "a"/],
  ['key,,n\na,x,1\n', /line 2: column 2 holds "x" but has no name/],
  ['key,body\r\na,"x\r\ny"\r\n\r\nb,x,y\r\n', /line 5: the row has 3 cells and the header has 2/],
  ['key,body,decision\na,x\n', /line 2: the row has 2 cells and the header has 3/],
  ['key,body\na,"x\nb,y\n', /line 2: a quote is never closed/],
  ['key,body\na,"x\nb,"y"\n', /line 2: "y\\"" follows the closing quote/],
  ['key,body\n,x\n', /line 2: the key is empty/],
  ['key,body\na b,x\n', /line 2: key "a b" holds whitespace/],
  ['key,body\na,\n', /line 2: the body of key "a" is empty/],
  ['key,tag\na,x\nb,x|y\n', /line 3: "x\|y" is not a valid tag/],
  ['key,decision\na,yes\n', /line 2: "yes" is not a decision/],
  ['key,properties\na,to=eu\n', /line 2: properties: "to=eu" is not a JSON object/],
  ['key;properties\na;{"DELAY":"3"}\n', /line 2: property "DELAY" is reserved/],
  ['key\n1.89346E+18\n', /line 2: .*spreadsheet has rounded.*as Text/],
  ['key;n\n1,89346E+18;1\n', /line 2: .*spreadsheet has rounded/],
  ['key\n2e+17\n', /line 2: .*spreadsheet has rounded/],
  ['PK\x03\x04\x14\0', /Excel workbook.*CSV UTF-8/],
])('refuses %j', async (content, expected) => {
  expect(await refusalOf(content)).toMatch(new RegExp(`^BAD_INPUT .*${expected.source}`));
});

test.each([
  ['GBK', Buffer.from(`key\n${'a\n'.repeat(9000)}\xb6\xa9\nb\n`, 'latin1'), 9002],
  ['half a character', Buffer.from('key\na\n订').subarray(0, -1), 3],
  ['UTF-16', Buffer.from('\ufeffkey\na\n', 'utf16le'), 1],
  ['UTF-16 with no BOM', Buffer.from('key\na\n', 'utf16le'), 1],
])('refuses %s as UTF-8, with the line and advice', async (_, bytes, line) => {
  expect(await refusalOf(bytes)).toMatch(new RegExp(`^BAD_INPUT line ${line}: .*UTF-8.*--encoding gbk`));
});

test.each([
  ['an endless line', `key\n${'x'.repeat(16_100_000)}`, /line 2: the line is longer than the limit/],
  [
    'an unclosed quote',
    `key\n"${`${'x'.repeat(999)}\n`.repeat(16_100)}`,
    /line 2: a quote is not closed within/,
  ],
  ['a quote open for too many lines', `key\n"${'\n'.repeat(500_001)}`, /line 2: .* within 500000 lines/],
  ['too many cells', `key\n${','.repeat(20_000)}`, /line 2: the row has more than 16384 cells/],
  ['too many columns', `key${',c'.repeat(100_000)}\na`, /line 1: the header has more than 16384 columns/],
  ['a large body', `key,body\na,${'订'.repeat(1_400_000)}`, /line 2: the body .* is 4200000 bytes/],
  ['a row that grows as JSON', `key,n\na,x${'\x01'.repeat(700_000)}`, /line 2: the body .* is 4200019 bytes/],
])('refuses %s', async (_, content, expected) => {
  expect(await refusalOf(content)).toMatch(expected);
});

test('a bad option is not blamed on a line', async () => {
  expect(await refusalOf('key\na\n', { encoding: 'ansi' })).toMatch(/^USAGE "ansi" is not a known encoding/);
  expect(await refusalOf('key\na\n', { tag: 'a|b' })).toMatch(/^BAD_INPUT "a\|b" is not a valid tag/);
});

test("the user's own column names reach the body as written", async () => {
  expect(await eventsOf('Key,orderId\na,1\n')).toMatchObject([{ body: '{"key":"a","orderId":"1"}' }]);
});
