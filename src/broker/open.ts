import type { Cluster } from './cluster.js';
import type { ClusterOptions } from './options.js';
import { openRemoting } from './remoting/index.js';

export const DEFAULT_NAMESRV = '127.0.0.1:9876';

export async function openCluster(options: ClusterOptions): Promise<Cluster> {
  const { endpoints, namesrv } = options;
  if (endpoints === undefined) return openRemoting({ ...options, namesrv: namesrv ?? [DEFAULT_NAMESRV] });
  const { openGrpc } = await import('./grpc/index.js');
  const grpc = await openGrpc({ ...options, endpoints });
  // A managed service has only a proxy, and a local name server would be some other cluster.
  if (namesrv === undefined) return grpc;
  const remoting = openRemoting({ ...options, namesrv });
  return {
    ...grpc,
    direct: remoting.direct,
    addresses: [...remoting.addresses, ...grpc.addresses],
    close: async () => {
      await Promise.all([grpc.close(), remoting.close()]);
    },
  };
}
