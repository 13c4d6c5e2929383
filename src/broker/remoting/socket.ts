import { connect, isIP } from 'node:net';
import { checkServerIdentity, connect as connectTls, type TLSSocket } from 'node:tls';
import { messageOf, RmqtxError } from '../../model/errors.js';
import { parseAddress } from '../address.js';
import type { TlsOptions } from '../options.js';

export interface Target {
  /** The `host:port` to dial. */
  readonly address: string;
  /** Names the server in errors, such as `name server 127.0.0.1:9876`. */
  readonly label: string;
  /** What to do when it can't be reached. */
  readonly hint: string;
  /** The address that a broker advertises, which its certificate may name in place of the dialled one. */
  readonly advertised?: string;
}

export interface SocketEvents {
  onOpen(): void;
  onData(chunk: Buffer): void;
  /** A write has been handed to the kernel. */
  onWritten(): void;
  onClose(error?: Error): void;
}

export interface Wire {
  write(bytes: Buffer): void;
  /** Whether earlier bytes still wait in this process, where nothing can take them back. */
  isBackedUp(): boolean;
  /** Drops unsent bytes too, where a plain close would let the kernel deliver them later. */
  reset(): void;
}

export function dial(target: Target, tls: TlsOptions | undefined, events: SocketEvents): Wire {
  const { host, port } = parseAddress(target.address);
  const tcp = connect({ host, port, noDelay: true }).on('error', events.onClose);
  let socket = tcp;
  try {
    if (tls !== undefined) socket = secure(tcp, target, tls).on('error', events.onClose);
  } catch (cause) {
    tcp.destroy();
    throw new RmqtxError('USAGE', `the TLS certificate or key cannot be used: ${messageOf(cause)}`, {
      hint: 'give --tls-cert and --tls-key as a matching pair of PEM files, with no passphrase',
    });
  }
  socket.once(tls === undefined ? 'connect' : 'secureConnect', events.onOpen);
  socket.on('data', events.onData);
  // Without this, Node would answer the server's FIN by flushing what is still buffered.
  socket.prependListener('end', events.onClose).on('close', () => events.onClose());
  return {
    write: (bytes) => void socket.write(bytes, events.onWritten),
    isBackedUp: () => socket.writableLength > 0,
    reset: () => {
      if (!tcp.connecting && !tcp.destroyed && !tcp.writableEnded) tcp.resetAndDestroy();
      socket.destroy();
      tcp.destroy();
    },
  };
}

function secure(socket: ReturnType<typeof connect>, target: Target, tls: TlsOptions): TLSSocket {
  const { host } = parseAddress(target.address);
  const advertisedHost = parseAddress(target.advertised ?? target.address).host;
  return connectTls({
    socket,
    host,
    servername: isIP(host) ? undefined : host,
    ca: tls.ca,
    cert: tls.cert,
    key: tls.key,
    rejectUnauthorized: true,
    checkServerIdentity: (_, certificate) =>
      checkServerIdentity(advertisedHost, certificate) && checkServerIdentity(host, certificate),
  });
}
