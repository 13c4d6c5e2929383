import type { StoredMessage } from '../../../broker/message.js';
import type { Reader } from '../../../broker/reader.js';
import { CLOCK_MARGIN_MS } from '../../../inspect/topic/times.js';
import { attemptIn } from '../../../model/marker.js';
import type { Queue } from '../../../model/queue.js';
import type { Ledger } from '../../../store/ledger/ledger.js';
import { keysRolledBackSince } from '../../../store/sightings/foreign.js';
import type { ScanPosition } from '../../../store/sightings/sightings.js';
import { forEachConcurrently } from '../../../util/collections.js';
import { throwIfStopped } from '../report.js';

const LOOKUPS_AT_ONCE = 16;

type Hit = Pick<StoredMessage, 'queueOffset' | 'commitLogOffset'>;

/**
 * A scan keeps another producer's record only if the ledger has its key. So a key that was rolled back since the
 * last scan may have a record that the scan passed over, and the broker's index is asked for it.
 */
export class PassedOver {
  private readonly hits = new Map<string, Promise<Hit[]>>();

  constructor(
    private readonly reader: Reader,
    private readonly ledger: Ledger,
    private readonly signal: AbortSignal | undefined,
  ) {}

  async *on(queue: Queue, { foreign, next, readMs = 0 }: ScanPosition): AsyncIterable<StoredMessage> {
    if (foreign === 0) return;
    const name = `${queue.broker} ${readMs}`;
    const hits = this.hits.get(name) ?? this.lookUp(queue, readMs - CLOCK_MARGIN_MS);
    this.hits.set(name, hits);
    // The index covers all of a broker's queues.
    for (const { queueOffset, commitLogOffset } of await hits) {
      const [message] = queueOffset < next ? (await this.reader.pull(queue, queueOffset, 1)).messages : [];
      if (message?.commitLogOffset === commitLogOffset) yield message;
    }
  }

  private async lookUp({ broker, topic }: Queue, sinceMs: number): Promise<Hit[]> {
    const hits: Hit[] = [];
    for await (const keys of keysRolledBackSince(this.ledger, topic, sinceMs)) {
      await forEachConcurrently(keys, LOOKUPS_AT_ONCE, async (key) => {
        throwIfStopped(this.signal);
        for (const { messageId, queueOffset, commitLogOffset } of await this.reader.findByKey(
          broker,
          topic,
          key,
        )) {
          if (attemptIn(messageId, this.ledger.id) === undefined) hits.push({ queueOffset, commitLogOffset });
        }
      });
    }
    return hits;
  }
}
