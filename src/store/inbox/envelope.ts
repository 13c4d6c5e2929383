import { RmqtxError } from '../../model/errors.js';

/** A message as it was received. */
export interface Received {
  readonly topic: string;
  readonly messageId: string;
  readonly keys: string;
  readonly tag?: string;
  readonly properties: Readonly<Record<string, string>>;
  readonly bornMs: number;
  readonly storedMs: number;
  /** Reading it throws if it could not be decompressed. */
  readonly body: Buffer;
}

export function readableBody(message: Pick<Received, 'body'>): Buffer | null {
  try {
    return message.body;
  } catch {
    return null;
  }
}

/** Everything but the body, as JSON. */
export function envelopeOf({ topic, messageId, keys, tag, properties, bornMs, storedMs }: Received): string {
  return JSON.stringify({ topic, messageId, keys, tag, properties, bornMs, storedMs });
}

export function receivedFrom(envelope: string, body: Buffer | null): Received {
  return {
    ...JSON.parse(envelope),
    get body(): Buffer {
      if (body !== null) return body;
      throw new RmqtxError('PROTOCOL_ERROR', 'the body could not be decompressed');
    },
  };
}
