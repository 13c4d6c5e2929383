import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { get } from 'node:http';
import { createInterface } from 'node:readline';
import { afterAll, beforeAll, inject, type TestContext } from 'vitest';
import { type LocalCluster, type LocalClusterOptions, startCluster } from '../../src/dev/index.js';
import type { ClusterKind, SharedCluster } from './cluster-kinds.js';

/** A test's context. Concurrent tests need their own `onTestFinished`, not the imported one. */
export type Scope = Pick<TestContext, 'onTestFinished'>;

/** The shared cluster: 5.5.1, one master, a check each second and 60 at most. Never stop it. */
export const shared = {
  get namesrv(): string {
    return inject('cluster').namesrv;
  },
  get endpoints(): string {
    const { endpoints } = inject('cluster');
    if (endpoints === undefined) throw new Error('this test needs a proxy: set RMQTX_TEST_ENDPOINTS too');
    return endpoints;
  },
};

/** A cluster that other files use at the same time: give things unique names, and never change or stop it. */
export async function sharedCluster(kind: ClusterKind): Promise<SharedCluster> {
  const [response] = await once(get(`${inject('clusterService')}/${kind}`, { agent: false }), 'response');
  const [line] = await once(
    createInterface({ input: response }).on('error', () => {}),
    'line',
  );
  // The connection keeps the cluster running until this file's process ends.
  response.socket.unref();
  const { error, ...cluster } = JSON.parse(line);
  if (error !== undefined) throw new Error(`the ${kind} cluster did not start: ${error}`);
  return cluster;
}

/** A topic or group name that no other test uses. */
export function uniqueTopic(prefix = 'Orders'): string {
  return `${prefix}-${randomBytes(5).toString('hex')}`;
}

/** A cluster for one test, with quick checks unless told otherwise. */
export async function ownCluster(scope: Scope, options: LocalClusterOptions = {}): Promise<LocalCluster> {
  const starting = startCluster({ quickChecks: true, ...options });
  scope.onTestFinished(() =>
    starting.then(
      (cluster) => cluster.stop(),
      () => {},
    ),
  );
  return starting;
}

/** A cluster for a file or a `describe` block. Call the result inside tests. */
export function suiteCluster(
  options: LocalClusterOptions | (() => LocalClusterOptions | Promise<LocalClusterOptions>) = {},
): () => LocalCluster {
  let cluster: LocalCluster;
  beforeAll(async () => {
    cluster = await startCluster({
      quickChecks: true,
      ...(typeof options === 'function' ? await options() : options),
    });
  });
  afterAll(() => cluster?.stop());
  return () => cluster;
}
