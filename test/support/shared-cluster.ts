import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { TestProject } from 'vitest/node';
import { type LocalClusterOptions, startCluster } from '../../src/dev/index.js';
import { CLUSTER_KINDS, type ClusterKind, type SharedCluster } from './cluster-kinds.js';

declare module 'vitest' {
  interface ProvidedContext {
    cluster: { namesrv: string; endpoints: string | undefined };
    clusterService: string;
  }
}

/** An idle broker uses as much CPU in this time as a new one does to start. */
const KEEP_IDLE_MS = 120_000;

/** One kind of cluster, which runs while test files use it and for a while after. */
class OnDemand {
  private running: Promise<{ shared: SharedCluster; stop(): Promise<void> }> | undefined;
  private users = 0;
  private idleTimer: NodeJS.Timeout | undefined;

  constructor(private readonly kind: ClusterKind) {}

  async use(released: Promise<unknown>): Promise<SharedCluster> {
    this.users++;
    clearTimeout(this.idleTimer);
    void released.then(() => {
      if (--this.users === 0) this.idleTimer = setTimeout(() => this.stop(), KEEP_IDLE_MS).unref();
    });
    this.running ??= this.start();
    return (await this.running).shared;
  }

  async stop(): Promise<void> {
    const { running } = this;
    this.running = undefined;
    // A start that failed has been reported to its users, and has left nothing running.
    await (await running?.catch(() => undefined))?.stop();
  }

  private async start() {
    const options: LocalClusterOptions = await CLUSTER_KINDS[this.kind]();
    const { namesrv, endpoints, brokers, stop } = await startCluster({ quickChecks: true, ...options });
    const addresses = brokers.map(({ name, address }) => ({ name, address }));
    return { shared: { namesrv, endpoints, brokers: addresses, tls: options.tls }, stop };
  }
}

/** Test files run in processes of their own, so they ask over HTTP. A file uses a cluster until it hangs up. */
async function serveClusters() {
  const clusters = new Map(
    Object.keys(CLUSTER_KINDS).map((kind) => [`/${kind}`, new OnDemand(kind as ClusterKind)]),
  );
  const server = createServer(async ({ url = '' }, response) => {
    const cluster = clusters.get(url);
    const answer = await cluster?.use(once(response, 'close')).catch(({ message }) => ({ error: message }));
    response.write(`${JSON.stringify(answer ?? { error: 'there is no such kind' })}\n`);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    async stop() {
      server.close().closeAllConnections();
      await Promise.all([...clusters.values()].map((cluster) => cluster.stop()));
    },
  };
}

/** Starts the plain cluster, unless RMQTX_TEST_NAMESRV names a running one, and offers the other kinds. */
export default async function setup(project: TestProject) {
  const { RMQTX_TEST_NAMESRV, RMQTX_TEST_ENDPOINTS } = process.env;
  const { namesrv, endpoints, stop } = RMQTX_TEST_NAMESRV
    ? { namesrv: RMQTX_TEST_NAMESRV, endpoints: RMQTX_TEST_ENDPOINTS || undefined, stop: undefined }
    : await startCluster({ quickChecks: true, proxy: 'local' });
  const service = await serveClusters();
  project.provide('cluster', { namesrv, endpoints });
  project.provide('clusterService', service.url);
  return async () => {
    await Promise.all([stop?.(), service.stop()]);
  };
}
