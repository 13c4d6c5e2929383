import { isUtf8 } from 'node:buffer';

/**
 * A binary id or key as text. Sixteen bytes are a UUID, unless they are all printable ASCII, which no standard UUID
 * is. Other bytes are UTF-8 text if they can be, and else hex digits.
 */
export function bytesAsText(bytes: Buffer): string {
  if (bytes.length === 16 && bytes.some((byte) => byte < 0x20 || byte > 0x7f)) {
    return bytes.toString('hex').replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
  }
  const text = bytes.toString();
  return isUtf8(bytes) && !/(?!\s)\p{Cc}/u.test(text) ? text : bytes.toString('hex');
}

/** Takes bytes as PostgreSQL prints them, `\x` and hex digits. Undefined for other text. */
export function hexIn(text: string): string | undefined {
  return text.startsWith('\\x') ? /^\\x((?:[0-9a-f]{2})*)$/.exec(text)?.[1] : undefined;
}

/** `bytesAsText` for such text. Any other stays as it is. */
export function readable(text: string): string {
  const hex = hexIn(text);
  return hex === undefined ? text : bytesAsText(Buffer.from(hex, 'hex'));
}
