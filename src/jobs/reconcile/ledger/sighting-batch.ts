import type { Message } from '../../../broker/message.js';
import type { Value } from '../../../db/database.js';
import { hasCode } from '../../../model/errors.js';
import { contentDigest } from '../../../model/event.js';
import { attemptIn } from '../../../model/marker.js';
import type { Ledger } from '../../../store/ledger/ledger.js';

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

/** The records of one topic that are waiting to be stored. */
export class SightingBatch {
  size = 0;
  /** Those with our marker, following SIGHTING_COLUMNS. */
  readonly sightings: Value[] = [];
  private readonly uses: ForeignUse[] = [];

  constructor(
    private readonly ledger: Ledger,
    private readonly topic: string,
    private readonly topicId: number,
  ) {}

  /** Returns whether the record has our marker. */
  add(message: Message, queueRef: number, queueOffset: number): boolean {
    const { topic, topicId } = this;
    const { messageId, storedMs, keys } = message;
    const attempt = attemptIn(messageId, this.ledger.id);
    this.size++;
    if (attempt !== undefined) {
      this.sightings.push(attempt, queueRef, queueOffset, topicId, storedMs, digestOf(message), keys);
      return true;
    }
    // PostgreSQL refuses NUL, and no key or tag of ours has one.
    const tag = message.tag?.replaceAll('\0', '\ufffd') ?? '';
    for (const key of new Set(keys.split(' '))) {
      if (key === '' || key.includes('\0')) continue;
      const row = [topicId, key, queueRef, queueOffset, storedMs, tag];
      this.uses.push({ topic, key, row });
    }
    return false;
  }

  /** Those that use one of our keys. No others are kept, so that other traffic doesn't fill the ledger. */
  async foreign(): Promise<Value[]> {
    const ours = await this.ledger.events.find(this.uses);
    return this.uses.flatMap(({ row }, index) => (ours[index] ? row : []));
  }
}
