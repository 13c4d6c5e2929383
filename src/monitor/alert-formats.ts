import { createHmac } from 'node:crypto';
import type { AlertFormat } from './options.js';

export interface Posting {
  readonly text: string;
  /** The alert's fields, for a program to read. */
  readonly fields: object;
  readonly secret: string | undefined;
  readonly nowMs: number;
}

export interface Service {
  readonly host?: RegExp;
  request(posting: Posting): { body: object; query?: Record<string, string> };
  /** The reply's fields for result code and reason, where HTTP 200 can mean a refusal. */
  readonly result?: readonly [code: string, reason: string];
}

function hmac(key: string, data: string): string {
  return createHmac('sha256', key).update(data).digest('base64');
}

/** Feishu and WeCom read mentions in angle brackets even in plain text, and have no escape for them. */
function withoutTags(text: string): string {
  return text.replaceAll('<', '‹').replaceAll('>', '›');
}

export const SERVICES: Readonly<Record<AlertFormat, Service>> = {
  json: { request: ({ text, fields }) => ({ body: { ...fields, text } }) },
  slack: {
    host: /^hooks\.slack(-gov)?\.com$/,
    request: ({ text }) => ({
      body: {
        text: text.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;'),
        mrkdwn: false,
      },
    }),
  },
  dingtalk: {
    host: /\.dingtalk\.(com|io)$/,
    request: ({ text, secret, nowMs }) => ({
      body: { msgtype: 'text', text: { content: text } },
      query: secret ? { timestamp: String(nowMs), sign: hmac(secret, `${nowMs}\n${secret}`) } : undefined,
    }),
    result: ['errcode', 'errmsg'],
  },
  feishu: {
    host: /^open\.(feishu\.cn|larksuite\.com)$/,
    request({ text, secret, nowMs }) {
      const timestamp = String(Math.floor(nowMs / 1000));
      const signature = secret ? { timestamp, sign: hmac(`${timestamp}\n${secret}`, '') } : {};
      return { body: { ...signature, msg_type: 'text', content: { text: withoutTags(text) } } };
    },
    result: ['code', 'msg'],
  },
  wecom: {
    host: /^qyapi\.weixin\.qq\.com$/,
    request: ({ text }) => ({ body: { msgtype: 'text', text: { content: withoutTags(text) } } }),
    result: ['errcode', 'errmsg'],
  },
};
