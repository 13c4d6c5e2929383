// A gRPC message on a stream: u8 compressed | u32 length | bytes
const PREFIX_BYTES = 5;

/** Well above the largest body, since a check carries a whole message and its envelope. */
const MAX_FRAME_BYTES = 16 * 1024 * 1024;

export function frame(message: Uint8Array): Buffer {
  const framed = Buffer.allocUnsafe(PREFIX_BYTES + message.length);
  framed[0] = 0;
  framed.writeUInt32BE(message.length, 1);
  framed.set(message, PREFIX_BYTES);
  return framed;
}

/** Cuts one stream's chunks into messages, copying a large message once rather than once a chunk. */
export class FrameReader {
  private chunks: Buffer[] = [];
  private buffered = 0;
  private needed = PREFIX_BYTES;

  read(chunk: Buffer): Buffer[] {
    const messages: Buffer[] = [];
    this.chunks.push(chunk);
    this.buffered += chunk.length;
    if (this.buffered < this.needed) return messages;
    const bytes = this.chunks.length === 1 ? chunk : Buffer.concat(this.chunks);
    let start = 0;
    this.needed = PREFIX_BYTES;
    while (bytes.length - start >= PREFIX_BYTES) {
      if (bytes[start] !== 0) throw new Error('a message is compressed, which we did not offer');
      const size = PREFIX_BYTES + bytes.readUInt32BE(start + 1);
      if (size > MAX_FRAME_BYTES) throw new Error(`a message is larger than ${MAX_FRAME_BYTES} bytes`);
      if (start + size > bytes.length) {
        this.needed = size;
        break;
      }
      messages.push(bytes.subarray(start + PREFIX_BYTES, start + size));
      start += size;
    }
    this.buffered = bytes.length - start;
    this.chunks = this.buffered === 0 ? [] : [bytes.subarray(start)];
    return messages;
  }
}
