type Fields = Readonly<Record<string, string | undefined>>;

/** A reply, or a request from the broker. */
export class Frame {
  readonly code: number;
  readonly version: number;
  readonly opaque: number;
  readonly isReply: boolean;
  readonly remark: string;
  readonly body: Buffer;
  /** A string is a JSON object with no escapes, still unparsed. */
  private readonly fields: Fields | string;

  constructor(
    code: number,
    version: number,
    opaque: number,
    flag: number,
    remark: string,
    fields: Fields | string,
    body: Buffer,
  ) {
    this.code = code;
    this.version = version;
    this.opaque = opaque;
    this.isReply = (flag & 1) === 1;
    this.remark = remark;
    this.fields = fields;
    this.body = body;
  }

  field(name: string): string | undefined {
    const fields = this.fields;
    if (typeof fields !== 'string') return Object.hasOwn(fields, name) ? fields[name] : undefined;
    const label = `"${name}":"`;
    const at = fields.indexOf(label);
    return at < 0 ? undefined : fields.slice(at + label.length, fields.indexOf('"', at + label.length));
  }
}

/** How a broker writes a success. Matching it takes half the time of JSON.parse, twice for each event. */
const PLAIN_SUCCESS =
  /^\{"code":0,(?:"extFields":(\{[^}\\]*\}),)?"flag":1,"language":"JAVA","opaque":(\d+),"serializeTypeCurrentRPC":"JSON","version":(\d+)\}$/;

export function fromJson(header: string, body: Buffer): Frame {
  const plain = PLAIN_SUCCESS.exec(header);
  if (plain !== null) return new Frame(0, Number(plain[3]), Number(plain[2]), 1, '', plain[1] ?? '', body);
  const { code, version, opaque, flag, remark, extFields } = JSON.parse(header);
  if (typeof code !== 'number' || typeof opaque !== 'number') throw new TypeError('no code or opaque');
  const fields = Object.fromEntries(
    Object.entries(extFields ?? {}).map(([name, value]) => [name, String(value)]),
  );
  return new Frame(code, Number(version), opaque, Number(flag), String(remark ?? ''), fields, body);
}

/** `i16 code, u8 language, i16 version, i32 opaque, i32 flag, i32 size, remark, i32 size, fields`. */
export function fromBinary(header: Buffer, body: Buffer): Frame {
  let at = 13;
  const text = (prefixBytes: number): string => {
    const start = at + prefixBytes;
    at = start + header.readUIntBE(at, prefixBytes);
    if (at > header.length) throw new RangeError('text runs past the header');
    return header.toString('utf8', start, at);
  };
  const remark = text(4);
  const end = at + 4 + header.readUInt32BE(at);
  const fields: Record<string, string> = Object.create(null);
  for (at += 4; at < end; ) fields[text(2)] = text(4);
  const [code, version] = [header.readInt16BE(0), header.readInt16BE(3)];
  return new Frame(code, version, header.readInt32BE(5), header.readInt32BE(9), remark, fields, body);
}
