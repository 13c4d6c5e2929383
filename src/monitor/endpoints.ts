import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Address } from '../broker/address.js';
import { messageOf, RmqtxError } from '../model/errors.js';
import { printable } from '../util/text.js';
import type { Health } from './health.js';
import { Metrics } from './metrics.js';

export interface Endpoints {
  readonly url: string;
  readonly metrics: Metrics;
  close(): void;
}

type Reply = readonly [status: number, body: string, type?: string];

const MAX_CONNECTIONS = 256;

function healthReply(problems: readonly string[]): Reply {
  return problems.length === 0 ? [200, 'ok\n'] : [503, `${problems.map(printable).join('\n')}\n`];
}

export async function serveEndpoints({ host, port }: Address, health: Health): Promise<Endpoints> {
  const metrics = new Metrics(health);
  const route = async (method: string | undefined, path: string | undefined): Promise<Reply> => {
    if (method !== 'GET' && method !== 'HEAD') return [405, 'use GET\n'];
    if (path === '/healthz') return healthReply(health.faults());
    if (path === '/readyz') return healthReply(health.problems());
    if (path === '/metrics') return [200, await metrics.text(), metrics.contentType];
    return [404, 'try /healthz, /readyz or /metrics\n'];
  };
  const server = createServer(async ({ method, url }, response) => {
    const [status, body, type = 'text/plain; charset=utf-8'] = await route(method, url?.split('?')[0]).catch(
      (error: unknown): Reply => [500, `${messageOf(error)}\n`],
    );
    response.writeHead(status, { 'content-type': type }).end(body);
  });
  server.maxConnections = MAX_CONNECTIONS;
  await once(server.listen(port, host), 'listening').catch((cause: unknown) => {
    throw new RmqtxError('USAGE', `--listen: ${messageOf(cause)}`, {
      hint: 'choose a free port, on an address of this machine',
      cause,
    });
  });
  const bound = server.address() as AddressInfo;
  return {
    url: `http://${bound.family === 'IPv6' ? `[${bound.address}]` : bound.address}:${bound.port}`,
    metrics,
    close: () => server.close().closeAllConnections(),
  };
}
