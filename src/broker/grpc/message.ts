import type { Message } from '../message.js';
import type { Outgoing } from '../producer.js';
import { decompress } from '../remoting/compression.js';
import { createDuration, definitions } from './protocol.js';

/** The proxy calls every compressed body GZIP, also those that a Java client stored as LZ4 or zstd. */
const METHOD_BY_MAGIC = new Map([
  ['04224d18', 1],
  ['28b52ffd', 2],
]);

interface Timestamp {
  getSeconds(): number;
  getNanos(): number;
}

export function encodeMessage(
  { event, messageId }: Outgoing,
  topic: definitions.Resource,
): definitions.Message {
  const system = new definitions.SystemProperties()
    .setKeysList([event.key])
    .setMessageId(messageId)
    // Without it the half is born in 1970, and is discarded unchecked. A Duration has a Timestamp's fields.
    .setBornTimestamp(createDuration(Date.now()))
    .setBodyEncoding(definitions.Encoding.IDENTITY)
    .setMessageType(definitions.MessageType.TRANSACTION);
  if (event.tag !== undefined) system.setTag(event.tag);
  const message = new definitions.Message().setTopic(topic).setSystemProperties(system).setBody(event.body);
  for (const [name, value] of Object.entries(event.properties ?? {})) {
    message.getUserPropertiesMap().set(name, value);
  }
  return message;
}

function millisecondsOf(time: Timestamp | undefined): number {
  return time === undefined ? 0 : time.getSeconds() * 1000 + Math.floor(time.getNanos() / 1e6);
}

/** The proxy hides the broker's own properties, apart from those that the protocol has a field for. */
export class ProxyMessage implements Message {
  readonly topic: string;
  readonly messageId: string;
  readonly keys: string;
  readonly tag: string | undefined;
  readonly bornMs: number;
  readonly storedMs: number;
  private decodedBody: Buffer | undefined;
  private decodedProperties: Record<string, string> | undefined;

  constructor(
    private readonly message: definitions.Message,
    namespace: string,
  ) {
    const system = message.getSystemProperties() ?? new definitions.SystemProperties();
    const name = message.getTopic()?.getName() ?? '';
    const prefix = message.getTopic()?.getResourceNamespace();
    // The proxy takes whatever precedes a % in a topic's name for a namespace.
    this.topic = prefix && prefix !== namespace ? `${prefix}%${name}` : name;
    this.messageId = system.getMessageId();
    this.keys = system.getKeysList().join(' ');
    this.tag = system.getTag() || undefined;
    this.bornMs = millisecondsOf(system.getBornTimestamp());
    this.storedMs = millisecondsOf(system.getStoreTimestamp());
  }

  get body(): Buffer {
    this.decodedBody ??= this.decodeBody();
    return this.decodedBody;
  }

  get properties(): Readonly<Record<string, string>> {
    const fields = { UNIQ_KEY: this.messageId, KEYS: this.keys, TAGS: this.tag };
    this.decodedProperties ??= Object.fromEntries([
      ...this.message.getUserPropertiesMap().getEntryList(),
      ...Object.entries(fields).filter(([, value]) => value),
    ]);
    return this.decodedProperties ?? {};
  }

  private decodeBody(): Buffer {
    const bytes = this.message.getBody_asU8();
    const stored = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    if (this.message.getSystemProperties()?.getBodyEncoding() !== definitions.Encoding.GZIP) return stored;
    return decompress(stored, METHOD_BY_MAGIC.get(stored.toString('hex', 0, 4)) ?? 0);
  }
}
