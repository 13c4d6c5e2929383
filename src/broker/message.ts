import type { Payload } from '../model/event.js';

/** A message as a broker holds it. Fields are decoded on first use, so a scan pays only for what it reads. */
export interface Message extends Payload {
  /** For a half or a delayed message, the topic that it is bound for. */
  readonly topic: string;
  /** UNIQ_KEY, or '' without one. */
  readonly messageId: string;
  /** KEYS as sent, several joined by spaces, or '' without any. */
  readonly keys: string;
  /** Decompressed. Reading it throws PROTOCOL_ERROR if that fails. */
  readonly body: Buffer;
  /** Every property, the broker's own included. */
  readonly properties: Readonly<Record<string, string>>;
  readonly bornMs: number;
  /** By the broker's clock. */
  readonly storedMs: number;
}

/** A message read by offset. It may share memory with its page: copy what you keep. */
export interface StoredMessage extends Message {
  readonly queueOffset: number;
  readonly commitLogOffset: number;
  /** Present if its producer compressed the body. */
  readonly compressed?: CompressedBody;
  /** For a half or a delayed message, the queue of `topic` that it is bound for. */
  readonly boundQueueId?: number;
  /** For a half, and the message that it became. */
  readonly producerGroup?: string;
  /** A broker appends a half again for each check, with this count raised, and for a resume, with it at 0. */
  readonly checks?: number;
}

/** A body as the broker stores it. Sent again in this form, it passes the size limit that it passed before. */
export interface CompressedBody {
  readonly bytes: Buffer;
  /** The bits of the record's sysFlag that name the compression. */
  readonly sysFlag: number;
}
