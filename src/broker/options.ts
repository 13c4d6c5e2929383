export interface Credentials {
  readonly accessKey: string;
  readonly secretKey: string;
  readonly sessionToken?: string;
}

/** PEM text. Certificates are always verified; without `ca`, against the system's roots. */
export interface TlsOptions {
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
}

export interface ClusterOptions {
  /** Name servers as `host:port`. They give remoting, and with it reading and administration. */
  readonly namesrv?: readonly string[];
  /** Where the name servers list several clusters: the one to work on. Brokers of the others are left alone. */
  readonly cluster?: string;
  /** A proxy as `host:port`. Halves, ends and checks then go over gRPC. */
  readonly endpoints?: string;
  readonly namespace?: string;
  readonly credentials?: Credentials;
  readonly tls?: TlsOptions;
  /** From a `host:port` or `host` that a broker advertises, to one that this machine can reach. */
  readonly addressMap?: Readonly<Record<string, string>>;
}

/** Half the length of a claim, so that a request is dead before its claim expires. */
export const REQUEST_TIMEOUT_MS = 5000;
