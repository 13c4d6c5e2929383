import { randomUUID } from 'node:crypto';
import type { OutgoingHttpHeaders } from 'node:http2';
import { RmqtxError } from '../../model/errors.js';
import type { ClusterOptions } from '../options.js';
import { getRequestDateTime, sign, userAgent } from './protocol.js';

/** The proxy keeps one set of settings and one stream for each client id. */
export function newClientId(): string {
  return `rmqtx@${userAgent.hostname.replace(/[^\w.-]/g, '_')}@${process.pid}@${randomUUID().slice(0, 8)}`;
}

/** Makes each request's headers. The signature covers only the time, so it is made once a second. */
export class Headers {
  private second = 0;
  private time = '';
  private authorization: string | undefined;

  constructor(private readonly options: ClusterOptions) {
    requireHeaderText('the namespace', options.namespace);
    requireHeaderText('the access key', options.credentials?.accessKey);
    requireHeaderText('the session token', options.credentials?.sessionToken);
  }

  for(path: string, clientId: string, timeoutMs: number | undefined): OutgoingHttpHeaders {
    const { credentials, namespace } = this.options;
    const second = Math.floor(Date.now() / 1000);
    if (second !== this.second) {
      this.second = second;
      this.time = getRequestDateTime();
      this.authorization =
        credentials &&
        `MQv2-HMAC-SHA1 Credential=${credentials.accessKey}, SignedHeaders=x-mq-date-time, Signature=${sign(credentials.secretKey, this.time)}`;
    }
    return {
      ':method': 'POST',
      ':path': path,
      ':authority': this.options.endpoints,
      'content-type': 'application/grpc',
      te: 'trailers',
      'grpc-timeout': timeoutMs === undefined ? undefined : `${timeoutMs}m`,
      'x-mq-protocol': 'v2',
      // Proxies before 5.3.2 fail on the name NODE_JS.
      'x-mq-language': 'HTTP',
      'x-mq-client-version': userAgent.version,
      'x-mq-client-id': clientId,
      'x-mq-date-time': this.time,
      'x-mq-namespace': namespace,
      'x-mq-session-token': credentials?.sessionToken,
      authorization: this.authorization,
    };
  }
}

function requireHeaderText(what: string, value: string | undefined): void {
  if (value === undefined || /^[!-~]*$/.test(value)) return;
  throw new RmqtxError('USAGE', `${what} holds a space, a line break or a character outside ASCII`, {
    hint: 'gRPC sends it as a header; remove that character',
  });
}
