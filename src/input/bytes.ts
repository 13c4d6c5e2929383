import { type BigIntStats, constants, createReadStream, openSync } from 'node:fs';
import { open, stat } from 'node:fs/promises';
import { Socket } from 'node:net';
import { addAbortSignal, type Readable } from 'node:stream';
import { crc32 } from 'node:zlib';
import { messageOf, RmqtxError } from '../model/errors.js';
import { refuse } from './row.js';

export interface ByteSource {
  readonly name: string;
  /** True of a regular file, whose every read gives the same bytes or fails. A pipe is read once. */
  readonly repeatable: boolean;
  /** A chunk is valid until the next one is asked for. */
  read(): AsyncIterable<Buffer>;
}

const BLOCK_BYTES = 256 * 1024;

export async function openBytes(path: string, signal?: AbortSignal): Promise<ByteSource> {
  if (path === '-') return pipe('stdin', () => process.stdin, signal);
  const stats = await stat(path, { bigint: true }).catch((error) => fail(path, error, signal));
  if (stats.isDirectory()) refuse(`${path} is a folder`, 'give the path of one file');
  if (stats.isFile()) return regularFile(path, stats, signal);
  if (path === '/dev/stdin') return openBytes('-', signal);
  return pipe(path, () => (stats.isFIFO() ? openFifo(path) : createReadStream(path)), signal);
}

// A file stream would wait for an idle writer on a thread that neither an abort nor an exit can stop.
function openFifo(path: string): Readable {
  return new Socket({ fd: openSync(path, constants.O_RDONLY | constants.O_NONBLOCK), writable: false });
}

function pipe(name: string, start: () => Readable, signal?: AbortSignal): ByteSource {
  let started = false;
  async function* read(): AsyncGenerator<Buffer> {
    if (started) {
      throw new RmqtxError('USAGE', `${name} can be read only once`, { hint: 'save it to a file first' });
    }
    started = true;
    try {
      yield* signal === undefined ? start() : addAbortSignal(signal, start());
    } catch (error) {
      fail(name, error, signal);
    }
  }
  return { name, repeatable: false, read };
}

function regularFile(path: string, first: BigIntStats, signal?: AbortSignal): ByteSource {
  const checksums: number[] = [];
  function expectSame(same: boolean): void {
    if (!same)
      refuse(`${path} changed while it was in use`, 'run the command again once the file is complete');
  }
  async function* read(): AsyncGenerator<Buffer> {
    const file = await open(path).catch((error) => fail(path, error, signal));
    try {
      const now = await file.stat({ bigint: true });
      expectSame(now.size === first.size && now.mtimeNs === first.mtimeNs);
      const buffer = Buffer.allocUnsafe(BLOCK_BYTES);
      for (let block = 0, position = 0; ; block++) {
        signal?.throwIfAborted();
        const { bytesRead } = await file.read(buffer, 0, BLOCK_BYTES, position);
        const bytes = buffer.subarray(0, bytesRead);
        // Compared before use, so that no row is sent from bytes that were never checked.
        const checksum = crc32(bytes);
        checksums[block] ??= checksum;
        expectSame(checksums[block] === checksum);
        if (bytesRead === 0) return;
        position += bytesRead;
        yield bytes;
      }
    } catch (error) {
      fail(path, error, signal);
    } finally {
      await file.close();
    }
  }
  return { name: path, repeatable: true, read };
}

function fail(name: string, cause: unknown, signal?: AbortSignal): never {
  if (signal?.aborted) throw new RmqtxError('ABORTED', `stopped reading ${name}`, { cause });
  if (cause instanceof RmqtxError) throw cause;
  const reason = messageOf(cause).replace(/^E[A-Z]+: ([^,]+),.*/s, '$1');
  throw new RmqtxError('BAD_INPUT', `cannot read ${name}: ${reason}`, {
    hint: 'check the path and its permissions; - reads standard input',
    cause,
  });
}
