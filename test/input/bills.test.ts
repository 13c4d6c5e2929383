import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { readKeys } from '../../src/input/keys.js';
import { collect, eventsOf, fileOf, refusalOf } from './files.js';

const wechat = readFileSync('fixtures/events/wechat-pay-bill.csv', 'utf8');
const alipay = readFileSync('fixtures/events/alipay-bill.csv');
const alipayText = new TextDecoder('gbk').decode(alipay);
const byOrder = { keyColumn: '商户订单号' };
const keysOf = async (content, options) =>
  (await collect(readKeys(fileOf(content), options))).map(({ key }) => key);

test.each([
  ['WeChat Pay', wechat],
  ['WeChat Pay, without its totals', wechat.replace(/总交易单数.*/s, '')],
  ['Alipay', alipay],
  ['Alipay, as UTF-8', alipayText],
  ['Alipay, padded by a spreadsheet', alipayText.replace(/^#.*/gm, '$&,,,,,,')],
])('reads a bill of %s', async (_, content) => {
  expect(await keysOf(content, byOrder)).toEqual(['000123', 'A-124']);
  const bodies = (await eventsOf(content, byOrder)).map(({ body }) => JSON.parse(body));
  expect(bodies[1]).toMatchObject({ 商户订单号: 'A-124', 商品名称: '杯子' });
  expect(await keysOf(Buffer.concat([Buffer.from(content), Buffer.from(content)]), byOrder)).toHaveLength(4);
});

test('a comma or quote between backticks is text', async () => {
  const [{ body }] = await eventsOf(wechat, byOrder);
  expect(JSON.parse(body)).toMatchObject({
    交易时间: '2027-01-02 09:15:00',
    商品名称: '茶,"特级"',
    费率备注: '',
  });
});

test.each([
  ['a day without payments', wechat.replace(/^`2027.*\r\n/gm, ''), byOrder, []],
  ['a column cut from a bill', 'key\n`001\n`002\n', {}, ['001', '002']],
  ['keys that start with #', '# export\nkey,n\n#1001,\n#a,2\n# end\n', {}, ['#1001', '#a']],
  ['a note that starts with #', 'note,key\n# rush,a\n', {}, ['a']],
  ['a list between comments', '# paid orders\n1001\n1002\n# 2 orders\n', {}, ['1001', '1002']],
])('reads %s', async (_, content, options, keys) => {
  expect(await keysOf(content, options)).toEqual(keys);
});

test('a row is never taken for the totals', async () => {
  const lines = wechat.split('\n');
  expect(await refusalOf([lines[0], lines[3], lines[1]].join('\n'), byOrder)).toMatch(/line 3: .*totals/);
});
