import { randomUUID } from 'node:crypto';
import { closeSync, openSync, readSync, unlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { messageOf, RmqtxError } from '../../../model/errors.js';

export const PARTITIONS = 256;
const BLOCK_BYTES = 32 * 1024;
/** A record is `u32 kind, f64 time, u32 serial, u32 tag, u32 size, key`. */
const HEAD_BYTES = 24;

export type Visit = (key: string, kind: number, timeMs: number, serial: number, tag: number) => void;

class Partition {
  block = Buffer.allocUnsafeSlow(BLOCK_BYTES);
  view = viewOf(this.block);
  used = 0;
  /** The position and size of each block in the file. */
  readonly stored: number[] = [];
}

function viewOf(bytes: Buffer): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** FNV-1a, mixed once more so that the last character reaches the top byte. */
export function hashOf(text: string): number {
  let hash = 0x811c9dc5;
  for (let index = 0; index < text.length; index++)
    hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  return Math.imul(hash ^ (hash >>> 15), 0x85ebca6b) >>> 0;
}

/**
 * Records about keys, sorted into partitions by the key's hash and kept in a scratch file.
 * All records of a key share a partition, so a join needs only one partition's keys in memory.
 */
export class Spill {
  private readonly partitions = Array.from({ length: PARTITIONS }, () => new Partition());
  private file: number | undefined;
  private fileBytes = 0;
  private scratch = Buffer.allocUnsafeSlow(BLOCK_BYTES);

  add(key: string, kind: number, timeMs: number, serial = 0, tag = 0): void {
    const partition = this.partitions[hashOf(key) >>> 24] as Partition;
    const most = HEAD_BYTES + key.length * 3;
    if (partition.used + most > partition.block.length) this.makeRoom(partition, most);
    const { block, view, used } = partition;
    const size = block.write(key, used + HEAD_BYTES);
    view.setUint32(used, kind);
    view.setFloat64(used + 4, timeMs);
    view.setUint32(used + 12, serial);
    view.setUint32(used + 16, tag);
    view.setUint32(used + 20, size);
    partition.used = used + HEAD_BYTES + size;
  }

  /** In the order in which they were added. */
  read(index: number, visit: Visit): void {
    const { stored, block, used } = this.partitions[index] as Partition;
    for (let at = 0; at < stored.length; at += 2) {
      const size = stored[at + 1] as number;
      if (size > this.scratch.length) this.scratch = Buffer.allocUnsafeSlow(size);
      readSync(this.file as number, this.scratch, 0, size, stored[at] as number);
      visitBlock(this.scratch, size, visit);
    }
    visitBlock(block, used, visit);
  }

  close(): void {
    if (this.file !== undefined) closeSync(this.file);
    this.file = undefined;
  }

  private makeRoom(partition: Partition, bytes: number): void {
    try {
      this.file ??= openNameless();
      writeFileSync(this.file, partition.block.subarray(0, partition.used));
    } catch (cause) {
      throw new RmqtxError('FAILED', `cannot write a scratch file in ${tmpdir()}: ${messageOf(cause)}`, {
        hint: 'set TMPDIR to a folder with room for about 100 bytes a key',
        cause,
      });
    }
    partition.stored.push(this.fileBytes, partition.used);
    this.fileBytes += partition.used;
    partition.used = 0;
    if (partition.block.length === Math.max(BLOCK_BYTES, bytes)) return;
    partition.block = Buffer.allocUnsafeSlow(Math.max(BLOCK_BYTES, bytes));
    partition.view = viewOf(partition.block);
  }
}

/** With no name, the file goes with the process, however that ends. */
function openNameless(): number {
  const path = join(tmpdir(), `rmqtx-audit-${randomUUID()}`);
  const file = openSync(path, 'wx+', 0o600);
  unlinkSync(path);
  return file;
}

function visitBlock(bytes: Buffer, size: number, visit: Visit): void {
  const view = viewOf(bytes);
  for (let at = 0; at < size; ) {
    const end = at + HEAD_BYTES + view.getUint32(at + 20);
    visit(
      bytes.toString('utf8', at + HEAD_BYTES, end),
      view.getUint32(at),
      view.getFloat64(at + 4),
      view.getUint32(at + 12),
      view.getUint32(at + 16),
    );
    at = end;
  }
}
