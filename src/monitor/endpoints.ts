import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from 'prom-client';
import type { Address } from '../broker/address.js';
import { messageOf, RmqtxError } from '../model/errors.js';
import { printable } from '../util/text.js';

/** One number, or one for each value of the label. Undefined leaves the series out. */
export type Reading = number | Readonly<Record<string, number>> | undefined;

export interface Metric {
  readonly help: string;
  readonly label: string | undefined;
  read(): Promise<Reading>;
}

/** What the endpoints show. */
export interface Status {
  /** Why the process should be restarted. */
  faults(): string[];
  /** Why it can't do all of its work now. */
  problems(): string[];
  readonly metrics: ReadonlyMap<string, Metric>;
}

type Reply = readonly [status: number, body: string, type?: string];

const MAX_CONNECTIONS = 256;
const BUCKETS_SECONDS = [0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30];

function healthReply(problems: readonly string[]): Reply {
  return problems.length === 0 ? [200, 'ok\n'] : [503, `${problems.map(printable).join('\n')}\n`];
}

export class Endpoints {
  /** The process's own metrics and the histograms. All others are read at each scrape. */
  private readonly lasting = new Registry();
  private readonly server = createServer(async ({ method, url }, response) => {
    const reply = this.reply(method, url?.split('?')[0]).catch(
      (error): Reply => [500, `${messageOf(error)}\n`],
    );
    const [status, body, type = 'text/plain; charset=utf-8'] = await reply;
    response.writeHead(status, { 'content-type': type }).end(body);
  });

  constructor(private readonly status: Status) {
    collectDefaultMetrics({ register: this.lasting });
    this.server.maxConnections = MAX_CONNECTIONS;
  }

  /** Returns the URL. */
  async listen({ host, port }: Address): Promise<string> {
    await once(this.server.listen(port, host), 'listening').catch((cause: unknown) => {
      throw new RmqtxError('USAGE', `--listen: ${messageOf(cause)}`, {
        hint: 'choose a free port, on an address of this machine',
        cause,
      });
    });
    const bound = this.server.address() as AddressInfo;
    return `http://${bound.family === 'IPv6' ? `[${bound.address}]` : bound.address}:${bound.port}`;
  }

  histogram(name: string, help: string): Histogram {
    return new Histogram({ name, help, buckets: BUCKETS_SECONDS, registers: [this.lasting] });
  }

  close(): void {
    this.server.close().closeAllConnections();
  }

  private async reply(method: string | undefined, path: string | undefined): Promise<Reply> {
    if (method !== 'GET' && method !== 'HEAD') return [405, 'use GET\n'];
    if (path === '/healthz') return healthReply(this.status.faults());
    if (path === '/readyz') return healthReply(this.status.problems());
    if (path !== '/metrics') return [404, 'try /healthz, /readyz or /metrics\n'];
    const registry = Registry.merge([this.lasting]);
    const reads = [...this.status.metrics].map(async ([name, { help, label, read }]) => {
      const config = { name, help, labelNames: label ? [label] : [], registers: [registry] };
      const metric = name.endsWith('_total') ? new Counter(config) : new Gauge(config);
      const reading = await read().catch(() => undefined);
      if (reading === undefined) metric.remove({});
      else if (typeof reading === 'number') metric.inc(reading);
      else for (const [value, count] of Object.entries(reading)) metric.labels(value).inc(count);
    });
    await Promise.all(reads);
    return [200, await registry.metrics(), registry.contentType];
  }
}
