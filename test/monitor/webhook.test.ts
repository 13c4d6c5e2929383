import { createHmac } from 'node:crypto';
import { expect, test } from 'vitest';
import { Webhook } from '../../src/monitor/webhook.js';
import { mockWebhook } from '../support/daemon.js';

const ALERT = { kind: 'discarded', count: 3, events: [{ topic: 'Orders', key: '<@all>&' }] };
const ACCEPTED = { body: { errcode: 0, code: 0 } };

async function posted(context, format, alert = ALERT, secret = undefined) {
  const { url, requests } = await mockWebhook(context, ACCEPTED);
  await new Webhook(url, format, secret).post(alert, 100_000);
  return requests[0];
}

test.for([
  ['json', { source: 'rmqtx', ...ALERT, text: expect.stringContaining('Orders "<@all>&"\nand 2 more') }],
  ['slack', { mrkdwn: false, text: expect.stringContaining('"&lt;@all&gt;&amp;"') }],
  ['dingtalk', { msgtype: 'text', text: { content: expect.stringMatching(/^rmqtx .*3 halves/) } }],
  ['feishu', { msg_type: 'text', content: { text: expect.stringContaining('"‹@all›&"') } }],
  ['wecom', { msgtype: 'text', text: { content: expect.stringContaining('"‹@all›&"') } }],
])('a key stays text in a %s body', async ([format, body], context) => {
  expect((await posted(context, format)).body).toMatchObject(body);
});

test('the host picks the format', () => {
  const hosts = [
    'hooks.slack.com',
    'oapi.dingtalk.com',
    'open.feishu.cn',
    'qyapi.weixin.qq.com',
    'example.com',
  ];
  const formats = hosts.map((host) => new Webhook(`https://${host}/x`, undefined, undefined).format);
  expect(formats).toEqual(['slack', 'dingtalk', 'feishu', 'wecom', 'json']);
});

test('DingTalk is signed in the URL, and Feishu in the body', async (context) => {
  const sign = (key, data) => createHmac('sha256', key).update(data).digest('base64');
  expect(Object.fromEntries((await posted(context, 'dingtalk', ALERT, 'demo')).url.searchParams)).toEqual({
    token: 's3cret-query',
    timestamp: '100000',
    sign: sign('demo', '100000\ndemo'),
  });
  const { body } = await posted(context, 'feishu', ALERT, 'demo');
  expect(body).toMatchObject({ timestamp: '100', sign: sign('100\ndemo', '') });
});

test.for(['订', '<'])("the longest keys of %s fit WeCom's limit", async (character, context) => {
  const events = Array(5).fill({ topic: 'T'.repeat(127), key: character.repeat(170) });
  const { body } = await posted(context, 'wecom', { kind: 'near-limit', count: 20_000, events });
  expect(Buffer.byteLength(body.text.content)).toBeLessThanOrEqual(2048);
});

test.for([
  ['wecom', { body: { errcode: 93000, errmsg: 'invalid /hook/s3cret-path' } }, /code 93000/],
  ['feishu', { body: { code: 19024, msg: 'Key Words Not Found' } }, /code 19024: "Key Words Not Found"/],
  ['dingtalk', { body: '<html>' }, /did not answer as dingtalk does/],
  ['slack', { status: 404, body: 'no /hook/s3cret-path' }, /HTTP 404/],
  ['json', { status: 302, headers: { location: '/login' } }, /HTTP 302/],
])('a refusal by %s is an error without the URL', async ([format, reply, message], context) => {
  const { url } = await mockWebhook(context, reply);
  const error = await new Webhook(url, format, undefined).post(ALERT, 0).catch((thrown) => thrown);
  expect(error.message).toMatch(message);
  expect(error.message).not.toContain('s3cret');
});

test('a login in the URL becomes a header', async (context) => {
  const { url, requests } = await mockWebhook(context);
  await new Webhook(url.replace('//', '//me:p%40ss@'), undefined, undefined).post(ALERT, 0);
  expect(requests[0].headers.authorization).toBe(`Basic ${btoa('me:p@ss')}`);
});
