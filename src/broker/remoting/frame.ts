import { type Frame, fromBinary, fromJson } from './header.js';
import { malformed } from './malformed.js';

export type { Frame };

export const NO_BODY: Buffer = Buffer.alloc(0);

/** A key query can return several bodies of 4 MiB each. */
const MAX_FRAME_BYTES = 64 * 1024 * 1024;
const PREFIX_BYTES = 8;
const JSON_HEADER = 0;
const BINARY_HEADER = 1;

/**
 * Cuts a stream into frames: `i32 size of the rest, u8 encoding, u24 header size, header, body`.
 * A frame within one chunk shares its memory; one that spans chunks is copied once.
 */
export class FrameParser {
  private pieces: Buffer[] = [];
  private buffered = 0;
  /** The size of the buffered frame, or of its prefix while that is incomplete. */
  private wanted = PREFIX_BYTES;

  /** Throws PROTOCOL_ERROR, after which the stream is useless. */
  push(chunk: Buffer): Frame[] {
    const frames: Frame[] = [];
    let at = 0;
    while (this.buffered > 0 && at < chunk.length) {
      const piece = chunk.subarray(at, at + this.wanted - this.buffered);
      at += piece.length;
      this.pieces.push(piece);
      this.buffered += piece.length;
      if (this.buffered < this.wanted) break;
      const bytes = Buffer.concat(this.pieces, this.buffered);
      if (this.wanted === PREFIX_BYTES) {
        this.wanted = frameSize(bytes, 0);
      } else {
        frames.push(decode(bytes, 0, bytes.length));
        this.pieces = [];
        this.buffered = 0;
      }
    }
    while (at < chunk.length) {
      // A TLS alert is shorter than a prefix, so the first byte is judged alone.
      if ((chunk[at] as number) > MAX_FRAME_BYTES >> 24) throw malformed('a frame of impossible size');
      const size = chunk.length - at < PREFIX_BYTES ? PREFIX_BYTES : frameSize(chunk, at);
      if (at + size > chunk.length) {
        this.pieces = [chunk.subarray(at)];
        this.buffered = chunk.length - at;
        this.wanted = size;
        break;
      }
      frames.push(decode(chunk, at, at + size));
      at += size;
    }
    return frames;
  }
}

function frameSize(bytes: Buffer, at: number): number {
  const size = bytes.readUInt32BE(at) + 4;
  const headerSize = bytes.readUInt32BE(at + 4) & 0xffffff;
  const known = bytes[at + 4] === JSON_HEADER || bytes[at + 4] === BINARY_HEADER;
  if (known && headerSize > 0 && PREFIX_BYTES + headerSize <= size && size <= MAX_FRAME_BYTES) return size;
  throw malformed(`a frame that starts with ${bytes.toString('hex', at, at + PREFIX_BYTES)}`);
}

function decode(bytes: Buffer, start: number, end: number): Frame {
  const headerAt = start + PREFIX_BYTES;
  const bodyAt = headerAt + (bytes.readUInt32BE(start + 4) & 0xffffff);
  const body = bodyAt === end ? NO_BODY : bytes.subarray(bodyAt, end);
  try {
    return bytes[start + 4] === JSON_HEADER
      ? fromJson(bytes.toString('utf8', headerAt, bodyAt), body)
      : fromBinary(bytes.subarray(headerAt, bodyAt), body);
  } catch (cause) {
    throw malformed('a frame with an unreadable header', cause);
  }
}

export function integerField(frame: Frame, name: string): number {
  const value = Number(frame.field(name) || Number.NaN);
  if (Number.isSafeInteger(value)) return value;
  throw malformed(`a header with no whole number in ${name}`);
}

/** Brokers write integer keys without quotes, as in `{0:"host:port"}`. */
export function jsonBody<T>({ body }: Frame): T {
  const quoted = body
    .toString()
    .replace(/"(?:[^"\\]|\\.)*"?|([{,]\s*)(-?\d+)(?=\s*:)/gs, (all, lead, key) =>
      key ? `${lead}"${key}"` : all,
    );
  try {
    return JSON.parse(quoted) ?? {};
  } catch {
    throw malformed('a body that is not JSON');
  }
}
