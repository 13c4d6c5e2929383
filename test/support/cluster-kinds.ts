import type { LocalClusterOptions } from '../../src/dev/index.js';
import { ACL_2 } from './acl.js';
import { makeCertificates, tlsCluster } from './certificates.js';

/** The clusters that test files share beside the plain one. Each has quick checks. */
export const CLUSTER_KINDS = {
  twoMasters: () => ({ masters: 2 }),
  acl: () => ACL_2,
  /** Access control and TLS, on the broker and on its proxy. */
  secure: async () => {
    const secured = tlsCluster(await makeCertificates());
    const { initAuthenticationUser: _, ...accessControl } = ACL_2.brokerSettings;
    const proxySettings = {
      ...secured.proxySettings,
      ...accessControl,
      authenticationMetadataProvider: 'org.apache.rocketmq.proxy.auth.ProxyAuthenticationMetadataProvider',
      authorizationMetadataProvider: 'org.apache.rocketmq.proxy.auth.ProxyAuthorizationMetadataProvider',
    };
    return { ...secured, ...ACL_2, proxy: 'local', proxySettings };
  },
  '4.9.7': () => ({ version: '4.9.7' }),
} satisfies Record<string, () => LocalClusterOptions | Promise<LocalClusterOptions>>;

export type ClusterKind = keyof typeof CLUSTER_KINDS;

export interface SharedCluster {
  readonly namesrv: string;
  readonly endpoints: string | undefined;
  readonly brokers: readonly { readonly name: string; readonly address: string }[];
  readonly tls: LocalClusterOptions['tls'];
}
