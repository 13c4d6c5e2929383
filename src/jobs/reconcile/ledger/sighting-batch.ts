import type { Message } from '../../../broker/message.js';
import type { Value } from '../../../db/database.js';
import { hasCode } from '../../../model/errors.js';
import { contentDigest } from '../../../model/event.js';
import { attemptIn, isMarker } from '../../../model/marker.js';
import type { Ledger } from '../../../store/ledger/ledger.js';

/** No key of ours is longer. */
const MAX_KEY_BYTES = 512;

interface ForeignUse {
  readonly topic: string;
  readonly key: string;
  readonly isOtherLedgers: boolean;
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
      if (key === '' || key.includes('\0') || Buffer.byteLength(key) > MAX_KEY_BYTES) continue;
      const row = [topicId, key, queueRef, queueOffset, storedMs, tag];
      this.uses.push({ topic, key, isOtherLedgers: isMarker(messageId), row });
    }
    return false;
  }

  /**
   * Those that use one of our keys, so that other traffic doesn't fill the ledger. Another ledger's are all kept:
   * it sends the same kind of keys, and this one may get one of them after the scan has passed it.
   */
  async foreign(): Promise<Value[]> {
    const unsure = this.uses.filter(({ isOtherLedgers }) => !isOtherLedgers);
    const events = await this.ledger.events.find(unsure);
    const ours = new Set(unsure.filter((_, index) => events[index]));
    return this.uses.flatMap((use) => (use.isOtherLedgers || ours.has(use) ? use.row : []));
  }
}
