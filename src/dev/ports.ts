import { randomInt } from 'node:crypto';
import { connect, createServer, type Server } from 'node:net';
import { RmqtxError } from '../model/errors.js';

export const HOST = '127.0.0.1';

// Below every system's ephemeral range, so that no outgoing connection takes a port during a restart.
const FIRST_PORT = 20_000;
const BLOCK_SIZE = 20;
const BLOCKS = 600;

export const MAX_BROKERS = 5;

export interface Ports {
  readonly namesrv: number;
  readonly grpc: number;
  readonly proxyRemoting: number;
  readonly controller: number;
  broker(index: number): { readonly listen: number; readonly replication: number };
  release(): void;
}

/**
 * Reserves a block of ports by listening on its first, which keeps other rmqtx processes away from the
 * rest. A cluster with a given name-server port gets the same block each time, if that is free.
 */
export async function reservePorts(namesrv?: number): Promise<Ports> {
  if (namesrv !== undefined && !(await isFree(namesrv))) {
    throw new RmqtxError('FAILED', `cannot listen on ${HOST}:${namesrv}: the port is in use or not allowed`, {
      hint: 'stop the program that uses it, or choose another port with --port',
    });
  }
  const preferred = namesrv ?? randomInt(BLOCKS);
  for (let tried = 0; tried < BLOCKS; tried++) {
    const first = FIRST_PORT + ((preferred + tried) % BLOCKS) * BLOCK_SIZE;
    const rest = Array.from({ length: BLOCK_SIZE - 1 }, (_, index) => first + 1 + index);
    const guard = [first, ...rest].includes(namesrv ?? 0) ? undefined : await listen(first);
    if (guard === undefined) continue;
    if ((await Promise.all(rest.map(isFree))).every(Boolean)) {
      return {
        namesrv: namesrv ?? first + 1,
        grpc: first + 2,
        proxyRemoting: first + 3,
        controller: first + BLOCK_SIZE - 1,
        // A broker also listens two below its port.
        broker: (index) => ({ listen: first + 6 + 3 * index, replication: first + 5 + 3 * index }),
        release: () => guard.close(),
      };
    }
    guard.close();
  }
  throw new RmqtxError('FAILED', `found no ${BLOCK_SIZE} free ports in a row on ${HOST}`, {
    hint: 'stop other local clusters: rmqtx dev down',
  });
}

export function accepts(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect(port, HOST, () => {
      socket.destroy();
      resolve(true);
    });
    socket.on('error', () => resolve(false));
  });
}

function listen(port: number): Promise<Server | undefined> {
  return new Promise((resolve) => {
    const server = createServer((socket) => socket.destroy());
    server.on('error', () => resolve(undefined)).listen(port, HOST, () => resolve(server.unref()));
  });
}

async function isFree(port: number): Promise<boolean> {
  const server = await listen(port);
  if (server !== undefined) await new Promise((resolve) => server.close(resolve));
  return server !== undefined;
}
