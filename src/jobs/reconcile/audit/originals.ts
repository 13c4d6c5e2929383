import type { StoredMessage } from '../../../broker/message.js';
import { halfLogOf, REPAIR_GROUP, readHalfLog } from '../../../inspect/halves.js';
import type { KeyFrom } from '../../../inspect/key-from.js';
import { offsetSince } from '../../../inspect/topic/times.js';
import { contentDigest } from '../../../model/event.js';
import type { Queue } from '../../../model/queue.js';
import { allFinished } from '../../../util/collections.js';
import type { Ports } from '../../context.js';

/** A half is stored before its row, by as long as the local transaction takes. */
const HALF_LEAD_MS = 10 * 60_000;
/** The log is one long queue, so it is read in several stretches at once. */
const STRIPES = 8;

/** Where a key's first half lies. */
export interface Original {
  readonly log: Queue;
  readonly offset: number;
  readonly storedMs: number;
  readonly tag: string | undefined;
  readonly digest: number;
  readonly keyCount: number;
  /** The key was tried with different contents, and nothing says which one it committed. */
  readonly ambiguous: boolean;
}

/** A broker keeps a half until it expires, even after a rollback. These tell why a key is lost, and can repair it. */
export class Originals {
  private readonly ends = new Map<Queue, number>();

  constructor(
    private readonly ports: Ports,
    private readonly options: { topic: string; keyFrom: KeyFrom; signal: AbortSignal | undefined },
  ) {}

  /** Call it before reading the pending halves: one that is stored later may not have been ended. */
  async mark(broker: string): Promise<void> {
    const log = await halfLogOf(this.ports, broker);
    this.ends.set(log, (await this.ports.reader.range(log)).max);
  }

  /** None of the keys' rows is older than `sinceMs`. A key is left out only after all of the logs were read. */
  async find(keys: ReadonlySet<string>, sinceMs: number): Promise<Map<string, Original>> {
    const { reader, clock } = this.ports;
    const found = new Map<string, Original>();
    const earlier: (() => Promise<void>)[] = [];
    for (const [log, end] of this.ends) {
      const visit = (half: StoredMessage, key: string, keyCount: number): void => {
        if (!keys.has(key) || half.producerGroup === REPAIR_GROUP) return;
        const { queueOffset: offset, storedMs, tag } = half;
        const original = {
          log,
          offset,
          storedMs,
          tag,
          keyCount,
          digest: contentDigest(half),
          ambiguous: false,
        };
        const known = found.get(key) ?? original;
        const first = known.log === log && offset < known.offset ? original : known;
        found.set(key, { ...first, ambiguous: known.ambiguous || known.digest !== original.digest });
      };
      const range = await reader.range(log);
      const from = await offsetSince(reader, log, range, sinceMs - HALF_LEAD_MS, clock.nowMs());
      await this.scan(log, from, end, visit);
      earlier.push(() => this.scan(log, range.min, Math.min(from, end), visit));
    }
    for (const scan of earlier) if (found.size < keys.size) await scan();
    return found;
  }

  private async scan(
    { broker }: Queue,
    start: number,
    end: number,
    visit: (half: StoredMessage, key: string, keyCount: number) => void,
  ): Promise<void> {
    const { topic, keyFrom, signal } = this.options;
    const stripe = Math.max(1000, Math.ceil((end - start) / STRIPES));
    const starts = Array.from(
      { length: Math.ceil((end - start) / stripe) },
      (_, index) => start + index * stripe,
    );
    await allFinished(
      starts.map(async (from) => {
        const query = { topic, from, to: Math.min(end, from + stripe), signal };
        for await (const page of readHalfLog(this.ports, broker, query)) {
          for (const half of page) keyFrom(half).forEach((key, _, all) => void visit(half, key, all.length));
        }
      }),
    );
  }
}
