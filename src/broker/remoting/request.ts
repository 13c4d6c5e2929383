import { createHmac } from 'node:crypto';
import type { Credentials } from '../options.js';

export type Fields = Readonly<Record<string, string | number | boolean | undefined>>;

/**
 * A kind of request with its constant fields encoded once. Each use adds one value for each `varying` name.
 * A field is `i16 size, name, i32 size, value`.
 */
export class RequestTemplate {
  readonly code: number;
  readonly fields: Fields;
  readonly constantBytes: Buffer;
  /** `i16 size, name` for each varying field, and last for the signature if there is one. */
  readonly nameBytes: readonly Buffer[];
  private readonly secretKey: string | undefined;
  /** In the order of their names: a constant value, or the index of a varying one. */
  private readonly signed: readonly (string | number)[];

  constructor(
    code: number,
    fields: Fields,
    varying: readonly string[],
    credentials: Credentials | undefined,
  ) {
    const { accessKey, secretKey, sessionToken } = credentials ?? {};
    const constant: [string, string][] = [];
    for (const [name, value] of [
      ...Object.entries(fields),
      ['AccessKey', accessKey],
      ['SecurityToken', sessionToken],
    ] as const) {
      // Versions disagree on whether an empty value is signed, so none is sent.
      if (value !== undefined && value !== '') constant.push([name, String(value)]);
    }
    this.code = code;
    this.fields = fields;
    this.constantBytes = encodeFields(constant);
    const names = secretKey === undefined ? varying : [...varying, 'Signature'];
    this.nameBytes = names.map((name) => encodeFields([[name, '']]).subarray(0, -4));
    this.secretKey = secretKey;
    this.signed = secretKey === undefined ? [] : signingOrder(constant, varying);
  }

  /** The values for `nameBytes`. ACL 1.0 and 2.0 both sign the sorted values and then the body. */
  sign(values: readonly string[], body: Buffer): readonly string[] {
    if (this.secretKey === undefined) return values;
    const text = this.signed.map((part) => (typeof part === 'string' ? part : values[part])).join('');
    return [...values, createHmac('sha1', this.secretKey).update(text).update(body).digest('base64')];
  }
}

function signingOrder(
  constant: readonly [string, string][],
  varying: readonly string[],
): (string | number)[] {
  return [...constant, ...varying.map((name, index): [string, number] => [name, index])]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([, part]) => part);
}

function encodeFields(fields: readonly [string, string][]): Buffer {
  const bytes = Buffer.allocUnsafe(
    fields.reduce((sum, [name, value]) => sum + 6 + (name.length + value.length) * 3, 0),
  );
  let at = 0;
  for (const [name, value] of fields) {
    const nameSize = writeText(bytes, name, at + 2);
    at = bytes.writeUInt16BE(nameSize, at) + nameSize;
    const valueSize = writeText(bytes, value, at + 4);
    at = bytes.writeUInt32BE(valueSize, at) + valueSize;
  }
  return bytes.subarray(0, at);
}

/** Returns the size in UTF-8. Short ASCII text is copied here, which beats the call into native code. */
function writeText(bytes: Buffer, text: string, at: number): number {
  if (text.length > 24) return bytes.write(text, at);
  for (let i = 0; i < text.length; i++) {
    const unit = text.charCodeAt(i);
    if (unit > 127) return bytes.write(text, at);
    bytes[at + i] = unit;
  }
  return text.length;
}

const SLAB_BYTES = 128 * 1024;
const FIXED_BYTES = 29;
const BINARY_HEADER = 1 << 24;
const LANGUAGE_OTHER = 7;
/** 5.0.0: new enough for strict JSON in routes, too old to be sent GO_AWAY. */
const VERSION = 413;

/** Gathers request frames in one buffer, so that a turn's requests need one socket write. */
export class FrameWriter {
  private slab = Buffer.alloc(0);
  private view = new DataView(this.slab.buffer, 0, 0);
  private start = 0;
  private end = 0;
  private ready: Buffer[] = [];

  /**
   * `i32 size of the rest, u8 encoding, u24 header size, header, body`, where the header is
   * `i16 code, u8 language, i16 version, i32 opaque, i32 flag, i32 remark size, i32 size, fields`.
   */
  add(template: RequestTemplate, opaque: number, varying: readonly string[], body: Buffer): void {
    const { constantBytes, nameBytes } = template;
    const values = template.sign(varying, body);
    let most = FIXED_BYTES + constantBytes.length + body.length;
    for (let i = 0; i < values.length; i++) {
      most += (nameBytes[i] as Buffer).length + 4 + (values[i] as string).length * 3;
    }
    if (this.end + most > this.slab.length) this.replaceSlab(most);

    const slab = this.slab;
    const view = this.view;
    const start = this.end;
    slab.set(constantBytes, start + FIXED_BYTES);
    let at = start + FIXED_BYTES + constantBytes.length;
    for (let i = 0; i < values.length; i++) {
      const name = nameBytes[i] as Buffer;
      slab.set(name, at);
      at += name.length + 4;
      const size = writeText(slab, values[i] as string, at);
      view.setInt32(at - 4, size);
      at += size;
    }
    slab.set(body, at);
    this.end = at + body.length;

    view.setInt32(start, this.end - start - 4);
    view.setInt32(start + 4, BINARY_HEADER | (at - start - 8));
    view.setInt16(start + 8, template.code);
    view.setUint8(start + 10, LANGUAGE_OTHER);
    view.setInt16(start + 11, VERSION);
    view.setInt32(start + 13, opaque);
    view.setInt32(start + 17, 0);
    view.setInt32(start + 21, 0);
    view.setInt32(start + 25, at - start - FIXED_BYTES);
  }

  /** The frames added since the last call. Their memory is never written again. */
  take(): Buffer[] {
    this.seal();
    return this.ready.splice(0);
  }

  private seal(): void {
    if (this.end > this.start) this.ready.push(this.slab.subarray(this.start, this.end));
    this.start = this.end;
  }

  private replaceSlab(leastBytes: number): void {
    this.seal();
    this.slab = Buffer.allocUnsafeSlow(Math.max(SLAB_BYTES, leastBytes));
    this.view = new DataView(this.slab.buffer, this.slab.byteOffset, this.slab.length);
    this.start = 0;
    this.end = 0;
  }
}
