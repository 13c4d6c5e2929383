import { hostname } from 'node:os';
import { unescape as percentDecode } from 'node:querystring';
import { quote, RmqtxError } from '../model/errors.js';
import { SERVICES } from './alert-formats.js';
import { type Alert, alertLines } from './alerts.js';
import { ALERT_FORMATS, type AlertFormat, type MonitorOptions } from './options.js';
import { proxyFor } from './proxy.js';

const TIMEOUT_MS = 5000;
const MAX_REPLY_BYTES = 16_384;
const SHORTEST_SECRET = 4;

function failure(what: string): RmqtxError {
  return new RmqtxError('FAILED', `the alert webhook ${what}`, {
    hint: "check its URL, --alert-format, and the robot's keyword or RMQTX_ALERT_SECRET",
  });
}

/** The webhook that the options or the environment name, if any. */
export function webhookOf(options: MonitorOptions): Webhook | undefined {
  const { RMQTX_ALERT_URL, RMQTX_ALERT_FORMAT, RMQTX_ALERT_SECRET } = process.env;
  const { alertUrl = RMQTX_ALERT_URL, alertFormat = RMQTX_ALERT_FORMAT, alertSecret } = options;
  if (!alertUrl) return undefined;
  const format = ALERT_FORMATS.find((name) => name === alertFormat);
  if (format || !alertFormat) return new Webhook(alertUrl, format, alertSecret ?? RMQTX_ALERT_SECRET);
  throw new RmqtxError('USAGE', `the alert format must be one of ${ALERT_FORMATS.join(', ')}`);
}

/** The URL is a credential, so no part of it reaches an error, and nor does a cause that could quote it. */
export class Webhook {
  readonly format: AlertFormat;
  private readonly url: URL;
  private readonly proxy: URL | undefined;
  private readonly secret: string | undefined;

  constructor(url: string, format: AlertFormat | undefined, secret: string | undefined) {
    if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) {
      throw new RmqtxError('USAGE', 'the alert URL is not an http:// or https:// URL', {
        hint: 'check --alert-url or RMQTX_ALERT_URL',
      });
    }
    this.url = new URL(url);
    this.proxy = proxyFor(this.url, process.env);
    this.secret = secret;
    this.format =
      format ?? ALERT_FORMATS.find((name) => SERVICES[name].host?.test(this.url.hostname)) ?? 'json';
  }

  async post(alert: Alert, nowMs: number): Promise<void> {
    const { request, result } = SERVICES[this.format];
    const { body, query } = request({
      text: alertLines(alert).join('\n'),
      fields: { source: 'rmqtx', host: hostname(), time: new Date(nowMs).toISOString(), ...alert },
      secret: this.secret,
      nowMs,
    });
    const { status, text } = await this.send(body, query);
    if (status < 200 || status > 299) throw failure(`answered HTTP ${status}`);
    if (result === undefined) return;
    const [code, reason] = result.map((field) => fieldOf(text, field));
    if (typeof code !== 'number') throw failure(`did not answer as ${this.format} does`);
    if (code !== 0)
      throw failure(`refused it with code ${code}: ${quote(this.withoutSecrets(String(reason)))}`);
  }

  private async send(
    body: object,
    query: Record<string, string> = {},
  ): Promise<{ status: number; text: string }> {
    const url = new URL(this.url);
    for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
    const headers: Record<string, string> = { 'content-type': 'application/json; charset=utf-8' };
    if (url.username !== '' || url.password !== '') {
      const login = percentDecode(`${url.username}:${url.password}`);
      headers.authorization = `Basic ${Buffer.from(login).toString('base64')}`;
    }
    const { Agent, ProxyAgent } = await import('undici');
    const { proxy } = this;
    // Many proxies tunnel only to port 443, so plain HTTP is forwarded.
    const agent = proxy ? new ProxyAgent({ uri: proxy.href, proxyTunnel: false }) : new Agent();
    // A proxy that never answers CONNECT would hold a request past a signal of its own.
    const timeout = AbortSignal.timeout(TIMEOUT_MS);
    timeout.onabort = () => void agent.destroy();
    try {
      const request = {
        origin: url.origin,
        path: url.pathname + url.search,
        headers,
        body: JSON.stringify(body),
      };
      const response = await agent.request({ method: 'POST', ...request });
      let reply = Buffer.alloc(0);
      for await (const chunk of response.body) {
        reply = Buffer.concat([reply, chunk]);
        if (reply.length > MAX_REPLY_BYTES) break;
      }
      return { status: response.statusCode, text: reply.toString() };
    } catch (error) {
      const through = proxy ? ` through the proxy ${proxy.host}` : '';
      if (timeout.aborted) throw failure(`did not answer in time${through}`);
      const { code, message } = error as NodeJS.ErrnoException;
      const cause = /^Proxy .*\((\d{3})\)/.exec(message)?.[1]?.replace(/^/, 'HTTP ') ?? code;
      throw failure(`could not be reached${through}${cause ? ` (${cause})` : ''}`);
    } finally {
      await agent.destroy();
    }
  }

  private withoutSecrets(text: string): string {
    const { pathname, search, searchParams, password } = this.url;
    const pieces = [
      ...`${pathname}${search}`.split(/[/?&=]/),
      ...searchParams.values(),
      password,
      this.secret ?? '',
    ];
    return pieces
      .filter((piece) => piece.length >= SHORTEST_SECRET)
      .sort((a, b) => b.length - a.length)
      .reduce((rest, piece) => rest.replaceAll(piece, '…'), text);
  }
}

function fieldOf(json: string, field: string): unknown {
  try {
    return JSON.parse(json)[field];
  } catch {
    return undefined;
  }
}
