import { DELAY_TOPICS } from '../delayed.js';
import type { CompressedBody, Message, StoredMessage } from '../message.js';
import { SYSTEM_TOPIC } from './codes.js';
import { decompress } from './compression.js';
import { malformed } from './malformed.js';

const MAGIC = 0xdaa320a7;
const MAGIC_LONG_TOPIC = 0xdaa320ab;
const COMPRESSED = 0x1;
const COMPRESSION_BITS = 0x701;
const BORN_ON_IPV6 = 0x10;
const STORED_ON_IPV6 = 0x20;
const SMALLEST_RECORD = 91;
/** Where a broker keeps messages that are bound for another topic. */
const HOLDING_TOPICS: readonly string[] = [
  SYSTEM_TOPIC.half,
  SYSTEM_TOPIC.discard,
  SYSTEM_TOPIC.rocksDbHalf,
  ...Object.values(DELAY_TOPICS),
];

/**
 * `i32 size, i32 magic, i32 crc, i32 queue id, i32 flag, i64 queue offset, i64 commit-log offset, i32 sysFlag,
 * i64 born time, born host, i64 store time, store host, i32 reconsumes, i64 prepared offset, i32 size, body,
 * u8 size, topic, i16 size, properties`. A host is 4 or 16 bytes and an i32 port.
 */
class StoredRecord implements StoredMessage {
  private readonly bytes: Buffer;
  private readonly start: number;
  private readonly sysFlag: number;
  private readonly bodyAt: number;
  private readonly bodyEnd: number;
  private readonly topicAt: number;
  private readonly topicEnd: number;
  private readonly end: number;
  private text: string | undefined;
  private decodedBody: Buffer | undefined;
  private decodedProperties: Record<string, string> | undefined;

  constructor(bytes: Buffer, start: number, end: number) {
    const magic = bytes.readUInt32BE(start + 4);
    if (magic !== MAGIC && magic !== MAGIC_LONG_TOPIC) throw new RangeError('unknown magic number');
    const sysFlag = bytes.readInt32BE(start + 36);
    this.bytes = bytes;
    this.start = start;
    this.sysFlag = sysFlag;
    this.bodyAt = start + 88 + (sysFlag & BORN_ON_IPV6 ? 12 : 0) + (sysFlag & STORED_ON_IPV6 ? 12 : 0);
    this.bodyEnd = this.bodyAt + bytes.readUInt32BE(this.bodyAt - 4);
    this.topicAt = this.bodyEnd + (magic === MAGIC ? 1 : 2);
    this.topicEnd = this.topicAt + bytes.readUIntBE(this.bodyEnd, this.topicAt - this.bodyEnd);
    this.end = this.topicEnd + 2 + bytes.readUInt16BE(this.topicEnd);
    if (this.end > end) throw new RangeError('fields run past the record');
  }

  get queueId(): number {
    return this.bytes.readInt32BE(this.start + 12);
  }

  get queueOffset(): number {
    return this.int64(20);
  }

  get commitLogOffset(): number {
    return this.int64(28);
  }

  get bornMs(): number {
    return this.int64(40);
  }

  get storedMs(): number {
    return this.int64(this.sysFlag & BORN_ON_IPV6 ? 68 : 56);
  }

  get topic(): string {
    const stored = this.bytes.toString('utf8', this.topicAt, this.topicEnd);
    return HOLDING_TOPICS.includes(stored) ? (this.property('REAL_TOPIC\x01') ?? stored) : stored;
  }

  get messageId(): string {
    return this.property('UNIQ_KEY\x01') ?? '';
  }

  get keys(): string {
    return this.property('KEYS\x01') ?? '';
  }

  get tag(): string | undefined {
    return this.property('TAGS\x01');
  }

  get body(): Buffer {
    const stored = this.bytes.subarray(this.bodyAt, this.bodyEnd);
    if ((this.sysFlag & COMPRESSED) === 0) return stored;
    this.decodedBody ??= decompress(stored, (this.sysFlag >> 8) & 7);
    return this.decodedBody;
  }

  get compressed(): CompressedBody | undefined {
    if ((this.sysFlag & COMPRESSED) === 0) return undefined;
    return {
      bytes: this.bytes.subarray(this.bodyAt, this.bodyEnd),
      sysFlag: this.sysFlag & COMPRESSION_BITS,
    };
  }

  get boundQueueId(): number | undefined {
    return integerOf(this.property('REAL_QID\x01'));
  }

  get producerGroup(): string | undefined {
    return this.property('PGROUP\x01');
  }

  get checks(): number | undefined {
    return integerOf(this.property('TRANSACTION_CHECK_TIMES\x01'));
  }

  get properties(): Readonly<Record<string, string>> {
    this.decodedProperties ??= parseProperties(this.propertyText());
    return this.decodedProperties;
  }

  private int64(offset: number): number {
    const at = this.start + offset;
    return this.bytes.readInt32BE(at) * 2 ** 32 + this.bytes.readUInt32BE(at + 4);
  }

  private propertyText(): string {
    this.text ??= this.bytes.toString('utf8', this.topicEnd + 2, this.end);
    return this.text;
  }

  private property(label: string): string | undefined {
    const text = this.propertyText();
    let at = text.indexOf(label);
    while (at > 0 && text.charCodeAt(at - 1) !== 2) at = text.indexOf(label, at + 1);
    if (at < 0) return undefined;
    const end = text.indexOf('\x02', at);
    return text.slice(at + label.length, end < 0 ? text.length : end) || undefined;
  }
}

/** Properties are `name 0x01 value 0x02`, unescaped. */
function parseProperties(text: string): Record<string, string> {
  const properties: Record<string, string> = Object.create(null);
  for (const pair of text.split('\x02')) {
    const split = pair.indexOf('\x01');
    if (split > 0 && split < pair.length - 1) properties[pair.slice(0, split)] = pair.slice(split + 1);
  }
  return properties;
}

export function decodeRecords(bytes: Buffer): (StoredMessage & { readonly queueId: number })[] {
  const records: StoredRecord[] = [];
  try {
    for (let at = 0; at < bytes.length; ) {
      const end = at + bytes.readUInt32BE(at);
      if (end < at + SMALLEST_RECORD || end > bytes.length) throw new RangeError('impossible size');
      records.push(new StoredRecord(bytes, at, end));
      at = end;
    }
  } catch (cause) {
    throw malformed('a stored message that cannot be read', cause);
  }
  return records;
}

export function decodeRecord(bytes: Buffer): StoredMessage {
  const [record] = decodeRecords(bytes);
  if (record === undefined) throw malformed('no stored message where one belongs');
  return record;
}

/** Absent until the first check, and always in RocksDB mode. */
export function checksOf(half: Message): number | undefined {
  return integerOf(half.properties.TRANSACTION_CHECK_TIMES);
}

function integerOf(text: string | undefined): number | undefined {
  return Number.isInteger(Number(text)) ? Number(text) : undefined;
}
