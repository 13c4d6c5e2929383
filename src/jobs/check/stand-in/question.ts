import { createHash } from 'node:crypto';
import type { Message } from '../../../broker/message.js';
import type { KeyFrom } from '../../../inspect/key-from.js';

/** A half without its body, which a long queue couldn't afford to keep. */
export interface Question {
  readonly topic: string;
  readonly keys: readonly string[];
  readonly messageId: string;
  readonly content: string | undefined;
  readonly bornMs: number;
}

export function questionAbout(half: Message, keyFrom: KeyFrom): Question {
  const { topic, messageId, bornMs } = half;
  return { topic, keys: keyFrom(half), messageId, content: contentOf(half), bornMs };
}

/** A digest of tag and body; none if the body can't be decompressed. */
export function contentOf(message: Message): string | undefined {
  try {
    return createHash('sha256')
      .update(`${message.tag ?? ''}\x02`)
      .update(message.body)
      .digest('base64');
  } catch {
    return undefined;
  }
}
