import type { Message } from '../../../broker/message.js';
import type { Value } from '../../../db/database.js';
import { hasCode } from '../../../model/errors.js';
import { contentDigest } from '../../../model/event.js';
import { attemptIn } from '../../../model/marker.js';
import type { Ledger } from '../../../store/ledger/ledger.js';
import { FOREIGN } from '../../../store/sightings/sightings.js';

interface ForeignUse {
  readonly topic: string;
  readonly key: string;
  readonly row: Value[];
}

function digestOf(message: Message): number {
  try {
    return contentDigest(message);
  } catch (error) {
    // We never compress, so a body that won't decompress is other content.
    if (hasCode(error, 'PROTOCOL_ERROR')) return -1;
    throw error;
  }
}

/** The records of one topic that are waiting to be stored as sightings. */
export class SightingBatch {
  size = 0;
  private readonly values: Value[] = [];
  private readonly foreign: ForeignUse[] = [];

  constructor(
    private readonly ledger: Ledger,
    private readonly topic: string,
    private readonly topicId: number,
  ) {}

  /** Returns whether the record has our marker. */
  add(message: Message, queueRef: number, queueOffset: number): boolean {
    const { topic, topicId } = this;
    const attempt = attemptIn(message.messageId, this.ledger.id);
    this.size++;
    if (attempt !== undefined) {
      this.values.push(
        attempt,
        queueRef,
        queueOffset,
        topicId,
        message.storedMs,
        digestOf(message),
        message.keys,
      );
      return true;
    }
    for (const key of message.keys.split(' ')) {
      // PostgreSQL refuses NUL, and no key of ours has one.
      if (key === '' || key.includes('\0')) continue;
      this.foreign.push({
        topic,
        key,
        row: [FOREIGN, queueRef, queueOffset, topicId, message.storedMs, 0, key],
      });
    }
    return false;
  }

  /** Foreign records are kept only if they use one of our keys, so other traffic doesn't fill the ledger. */
  async rows(): Promise<Value[]> {
    const ours = await this.ledger.events.find(this.foreign);
    return this.values.concat(this.foreign.flatMap(({ row }, index) => (ours[index] ? row : [])));
  }
}
