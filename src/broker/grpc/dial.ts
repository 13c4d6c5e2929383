import { type ClientHttp2Session, connect as connectHttp2 } from 'node:http2';
import { connect as connectTcp, isIP, type Socket } from 'node:net';
import { Duplex } from 'node:stream';
import { connect as connectTls, createSecureContext, type SecureContext } from 'node:tls';
import { messageOf, RmqtxError } from '../../model/errors.js';
import { REQUEST_TIMEOUT_MS, type TlsOptions } from '../options.js';
import type { Endpoint } from './endpoint.js';

/** Shorter than a request, so that the requests that wait learn why there is no connection. */
const DIAL_TIMEOUT_MS = REQUEST_TIMEOUT_MS - 500;
const WINDOW_BYTES = 8 * 1024 * 1024;

export function secureContextFor(tls: TlsOptions): SecureContext {
  try {
    return createSecureContext(tls);
  } catch (cause) {
    throw new RmqtxError('USAGE', `cannot use the TLS certificate or key: ${messageOf(cause)}`, {
      hint: 'give PEM files, and an unencrypted key that matches the certificate',
    });
  }
}

export interface Dialled {
  readonly socket: Socket;
  readonly session: ClientHttp2Session;
  /** A plain close would wait for a silent peer, and let the kernel deliver a commit long after it timed out. */
  reset(): void;
}

/**
 * A session writes on a later turn, from native code, and can't take a request back. This stream stands between
 * it and the socket, so that `allow` is asked at the instant of each write.
 */
function guarded(socket: Socket, allow: () => boolean): Duplex {
  const write = (bytes: Buffer, done: () => void): void => {
    if (allow()) socket.write(bytes, () => done());
    else done();
  };
  const stream = new Duplex({
    read: () => {},
    write: (bytes, _encoding, done) => write(bytes, done),
    writev: (parts, done) => write(Buffer.concat(parts.map(({ chunk }) => chunk)), done),
  });
  stream.on('finish', () => socket.end()).on('close', () => socket.destroy());
  socket.on('data', (chunk) => stream.push(chunk)).on('close', () => stream.destroy());
  return stream;
}

/**
 * Connects directly, never through `http_proxy`. `done` runs once the peer has spoken HTTP/2, or can't.
 * The connection is reset in place of a write that `mayWrite` refuses.
 */
export function dial(
  { name, host, port }: Endpoint,
  secureContext: SecureContext | undefined,
  mayWrite: () => boolean,
  done: (error?: RmqtxError) => void,
): Dialled {
  const tcp = connectTcp({ host, port, noDelay: true });
  const servername = isIP(host) ? undefined : host;
  const socket = secureContext
    ? connectTls({
        socket: tcp,
        host,
        servername,
        secureContext,
        ALPNProtocols: ['h2'],
        rejectUnauthorized: true,
      })
    : tcp;
  const allow = (): boolean => {
    if (mayWrite()) return true;
    resetSocket();
    return false;
  };
  const resetSocket = (): void => {
    if (!tcp.connecting && !tcp.destroyed && !tcp.writableEnded) tcp.resetAndDestroy();
    socket.destroy();
    tcp.destroy();
  };
  // Only the scheme counts: each request names the authority, which need not be valid in a URL.
  const session = connectHttp2(secureContext ? 'https://proxy' : 'http://proxy', {
    createConnection: () => guarded(socket, allow),
    settings: { enablePush: false, initialWindowSize: WINDOW_BYTES },
    // In megabytes. The sender's window bounds memory; at the default, three large bodies reset a stream.
    maxSessionMemory: 8192,
  });
  let reached = false;
  let finished = false;
  const finish = (error?: RmqtxError): void => {
    if (finished) return;
    finished = true;
    clearTimeout(timer);
    done(error);
  };
  const fail = (cause?: NodeJS.ErrnoException | 'silence'): void => {
    const [reason, hint] = explain(cause, reached, secureContext !== undefined);
    finish(new RmqtxError('BROKER_UNREACHABLE', `cannot reach proxy ${name}: ${reason}`, { hint }));
  };
  const timer = setTimeout(fail, DIAL_TIMEOUT_MS, 'silence');
  tcp.once('connect', () => {
    reached = true;
  });
  tcp.on('error', fail);
  socket.on('error', fail);
  session.on('error', fail).once('close', () => fail());
  session.once('remoteSettings', () => {
    if (session.destroyed) return;
    session.setLocalWindowSize(WINDOW_BYTES);
    finish();
  });
  const reset = (): void => {
    resetSocket();
    session.destroy();
  };
  return { socket, session, reset };
}

function explain(
  cause: NodeJS.ErrnoException | 'silence' | undefined,
  reached: boolean,
  tls: boolean,
): [reason: string, hint: string] {
  const portHint = "give the proxy's gRPC port, usually 8081; a name server's address goes in --namesrv";
  if (!reached) {
    const reason = cause === 'silence' ? 'no answer' : (cause?.code ?? 'the connection was closed');
    return [reason, 'check --endpoints, and that the proxy is running'];
  }
  if (cause === 'silence') return ['the port accepted the connection but said nothing', portHint];
  const code = cause?.code ?? '';
  if (code === 'ERR_HTTP2_ERROR')
    return ['the port answered, but not in HTTP/2, as a web server does', portHint];
  if (!tls) {
    return [
      'the port closed the connection, as a name server, a broker or a proxy that requires TLS does',
      `${portHint}; for TLS add --tls`,
    ];
  }
  if (/CERT|UNABLE_TO/.test(code) && !code.includes('ALERT')) {
    return [
      `its TLS certificate is not trusted: ${cause?.message}`,
      "give its CA with --tls-ca, and use a host name that is in the proxy's certificate",
    ];
  }
  return [
    `the port ended the TLS connection (${code || 'closed'})`,
    'check that it is a gRPC port with TLS on; if it wants a client certificate, give --tls-cert and --tls-key',
  ];
}
