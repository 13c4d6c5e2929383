import { TextDecoder } from 'node:util';
import { quote, RmqtxError } from '../model/errors.js';
import { opensLikeGbkBill } from './bills.js';
import { refuse } from './row.js';

const STRICT = { fatal: true, ignoreBOM: true };
const NO_BYTES = Buffer.alloc(0);
/** The first bytes of zip and xlsx, of xls, and of gzip. */
const PACKED = /^(?:504b0304|d0cf11e0|1f8b08)/;
const ENCODING_HINT =
  'save the file as UTF-8, or name its encoding: --encoding gbk (Chinese Windows), ' +
  'windows-1252 (Western Windows) or utf-16le (Excel "Unicode Text", PowerShell)';

export function encodingFor(label = 'utf-8'): string {
  try {
    const { encoding } = new TextDecoder(label);
    // GB18030 contains GBK, and files that are called GBK often use its four-byte characters.
    return encoding === 'gbk' ? 'gb18030' : encoding;
  } catch (cause) {
    throw new RmqtxError('USAGE', `${quote(label)} is not a known encoding`, {
      hint: 'use a name such as utf-8, gbk, big5, shift_jis, windows-1252, utf-16le or utf-16be',
      cause,
    });
  }
}

/** Turns chunks of bytes into text with no BOM, whose lines all end in LF. */
export class Decoder {
  private decoder: TextDecoder;
  private held: Buffer = NO_BYTES;
  private started = false;
  private afterCr = false;
  private invalid = false;

  constructor(encoding: string) {
    this.decoder = new TextDecoder(encoding, STRICT);
  }

  /** The text up to the first invalid byte. With no chunk, whatever was held back. */
  decode(chunk?: Buffer): string {
    let bytes = this.held.length > 0 ? Buffer.concat([this.held, chunk ?? NO_BYTES]) : (chunk ?? NO_BYTES);
    if (!this.started) this.inspectOpening(bytes);
    const { encoding } = this.decoder;
    const whole = chunk === undefined ? bytes.length : wholeLength(bytes, encoding);
    this.held = whole === bytes.length ? NO_BYTES : Buffer.from(bytes.subarray(whole));
    bytes = bytes.subarray(0, whole);
    try {
      // UTF-8 decodes several times faster outside streaming mode.
      return this.tidy(this.decoder.decode(bytes, { stream: chunk !== undefined && encoding !== 'utf-8' }));
    } catch {
      this.invalid = true;
      return this.tidy(validPrefix(bytes, encoding));
    }
  }

  /** Called once the text has been used, when the reader stands on the line at fault. */
  expectValid(): void {
    if (this.invalid) refuse(`the text is not valid ${this.decoder.encoding.toUpperCase()}`, ENCODING_HINT);
  }

  private inspectOpening(bytes: Buffer): void {
    if (PACKED.test(bytes.toString('hex', 0, 4))) {
      refuse(
        'this is an Excel workbook or an archive, not text',
        'unpack an archive; in Excel, use Save As and choose "CSV UTF-8"',
      );
    }
    if (this.decoder.encoding === 'utf-8' && opensLikeGbkBill(bytes))
      this.decoder = new TextDecoder('gb18030', STRICT);
  }

  private tidy(decoded: string): string {
    if (decoded === '') return '';
    if (!this.started && (decoded.slice(0, 4).includes('\0') || decoded[0] === '\ufffe')) {
      refuse(`the file does not start like ${this.decoder.encoding.toUpperCase()} text`, ENCODING_HINT);
    }
    const skip = this.started ? this.afterCr && decoded[0] === '\n' : decoded[0] === '\ufeff';
    const text = skip ? decoded.slice(1) : decoded;
    this.started = true;
    this.afterCr = text.endsWith('\r');
    return text.includes('\r') ? text.replaceAll('\r\n', '\n').replaceAll('\r', '\n') : text;
  }
}

/** Where to cut so that the next chunk starts on a character. */
function wholeLength(bytes: Buffer, encoding: string): number {
  if (encoding.startsWith('utf-16')) return bytes.length - (bytes.length % 2);
  // No multi-byte encoding continues a character with a byte below "0".
  if (encoding !== 'utf-8') return bytes.findLastIndex((byte) => byte < 0x30) + 1 || bytes.length;
  const tail = bytes.subarray(-4);
  const start = tail.findLastIndex((byte) => byte < 0x80 || byte >= 0xc0);
  return (tail[start] ?? 0) >= 0xc0 ? bytes.length - tail.length + start : bytes.length;
}

/** A decoder doesn't say where it failed, so bisect. */
function validPrefix(bytes: Buffer, encoding: string): string {
  let text = '';
  for (let good = 0, bad = bytes.length; bad - good > 1; ) {
    const middle = (good + bad) >>> 1;
    try {
      text = new TextDecoder(encoding, STRICT).decode(bytes.subarray(0, middle), { stream: true });
      good = middle;
    } catch {
      bad = middle;
    }
  }
  return text;
}
