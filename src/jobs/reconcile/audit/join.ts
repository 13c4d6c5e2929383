import { RmqtxError } from '../../../model/errors.js';
import type { Clock } from '../../../util/clock.js';
import { hashOf, PARTITIONS, Spill } from './spill.js';

/** What can be known of a key, as bits. */
export const SEEN = {
  /** The source lists it within the window. */
  row: 1,
  /** The source lists it, but for another time. */
  rowOutside: 2,
  /** The source listed it after the topic had been read. */
  rowAfter: 4,
  message: 8,
  /** With `message`: stored within the window, so it needs a row. */
  inWindow: 16,
  /** Some consumer group has not reached a copy of it. */
  unreached: 32,
} as const;

/** What a broker holds of a key off the topic. When it holds several, the later one here speaks for the key. */
const FATES = [
  'unexplained',
  'never-sent',
  'rolled-back',
  'discarded',
  'unknown',
  'pending',
  'delayed',
] as const;
export type Fate = (typeof FATES)[number];

const ANY_ROW = SEEN.row | SEEN.rowOutside | SEEN.rowAfter;
const FATE_SHIFT = 6;
const MAX_TAG_NAMES = 1000;

/** All that the table, the topic and the halves say of one key. */
export class KeyTraces {
  seen = 0;
  rows = 0;
  /** An event is a key and a tag, so these are the messages of the key's most frequent tag. */
  copies = 0;
  /** For `Join.tagNamed`: the tag of those copies, or else of what the broker holds. */
  tag = 0;
  /** NaN where there is no such time. */
  rowMs = Number.NaN;
  storedMs = Number.NaN;
  /** Its messages in the window, less those that another of their keys accounts for. */
  needingRow = 0;
  fate: Fate = 'unexplained';
  /** When its half was stored, or its delayed message is due. */
  fateMs = Number.NaN;
  /** Where that copy lies, with its queue as a number that the caller chose. */
  unreached: { queue: number; offset: number } | undefined;
  serials: number[] | undefined;
  private copiesByTag: Map<number, number> | undefined;

  get listed(): boolean {
    return this.has(ANY_ROW);
  }

  has(bit: number): boolean {
    return (this.seen & bit) !== 0;
  }

  add(kind: number, timeMs: number, serial: number, tag: number): void {
    this.seen |= kind;
    if (kind & SEEN.row) {
      // The earliest row counts, and one with no time may be the earliest.
      this.rowMs = this.rows++ === 0 ? timeMs : Math.min(this.rowMs, timeMs);
    } else if (kind & ANY_ROW) {
      if (this.rows === 0) this.rowMs = timeMs;
    } else if (kind & SEEN.message) {
      this.storedMs = this.copies === 0 ? timeMs : Math.min(this.storedMs, timeMs);
      this.addCopy(tag);
      if (kind & SEEN.inWindow) this.needingRow++;
      if (serial === 0) return;
      this.serials ??= [];
      this.serials.push(serial);
    } else if (kind & SEEN.unreached) {
      this.unreached = { queue: tag, offset: timeMs };
    } else if (kind >>> FATE_SHIFT > FATES.indexOf(this.fate)) {
      this.fate = FATES[kind >>> FATE_SHIFT] as Fate;
      this.fateMs = timeMs;
      if (this.copies === 0) this.tag = tag;
    }
  }

  private addCopy(tag: number): void {
    if (this.copies > 0 && tag !== this.tag) this.copiesByTag ??= new Map([[this.tag, this.copies]]);
    const copies = (this.copiesByTag ? (this.copiesByTag.get(tag) ?? 0) : this.copies) + 1;
    this.copiesByTag?.set(tag, copies);
    if (copies <= this.copies) return;
    this.copies = copies;
    this.tag = tag;
  }
}

/** Joins rows, messages and halves by exact key, in flat memory. */
export class Join {
  private readonly spill = new Spill();
  private readonly tagNames = new Map<number, string>();
  /** Messages with several names for one event are numbered from 1. */
  private lastSerial = 0;

  constructor(
    private readonly clock: Clock,
    private readonly signal: AbortSignal | undefined,
  ) {}

  addRow(key: string, seen: number, timeMs: number): void {
    this.spill.add(key, seen, timeMs);
  }

  addMessage(key: string, seen: number, storedMs: number, tag?: string): void {
    this.spill.add(key, SEEN.message | seen, storedMs, 0, this.tagId(tag));
  }

  /** A message whose keys all name one event, as KEYS do, so that a row for any one accounts for it. */
  addAliases(keys: readonly string[], seen: number, storedMs: number, tag?: string): void {
    const [serial, tagId] = [++this.lastSerial, this.tagId(tag)];
    for (const key of keys)
      this.spill.add(key, SEEN.message | (seen & ~SEEN.inWindow), storedMs, serial, tagId);
    // If no row accounts for it, it is reported once, under all its keys.
    this.spill.add(keys.join(' '), SEEN.message | seen, storedMs, serial, tagId);
  }

  addUnreached(key: string, queue: number, offset: number): void {
    this.spill.add(key, SEEN.unreached, offset, 0, queue);
  }

  addFate(key: string, fate: Fate, atMs = Number.NaN, tag?: string): void {
    this.spill.add(key, FATES.indexOf(fate) << FATE_SHIFT, atMs, 0, this.tagId(tag));
  }

  tagNamed(id: number): string | undefined {
    return this.tagNames.get(id);
  }

  /** Every key once, a share of them at a time. */
  async *keys(): AsyncGenerator<Map<string, KeyTraces>> {
    const accounted = new Uint8Array((this.lastSerial >>> 3) + 1);
    if (this.lastSerial > 0) {
      for await (const keys of this.partitions(accounted)) {
        for (const { listed, serials = [] } of keys.values()) {
          if (listed)
            for (const serial of serials)
              accounted[serial >>> 3] = (accounted[serial >>> 3] as number) | (1 << (serial & 7));
        }
      }
    }
    yield* this.partitions(accounted);
  }

  /** Lets sockets and signals have their turn during long work that waits for nothing. */
  async yieldToEvents(): Promise<void> {
    await this.clock.turn();
    if (this.signal?.aborted) throw new RmqtxError('ABORTED', 'the audit was stopped before its end');
  }

  close(): void {
    this.spill.close();
  }

  private tagId(tag: string | undefined): number {
    if (tag === undefined) return 0;
    const id = hashOf(tag);
    if (!this.tagNames.has(id) && this.tagNames.size < MAX_TAG_NAMES) this.tagNames.set(id, tag);
    return id;
  }

  private async *partitions(accounted: Uint8Array): AsyncGenerator<Map<string, KeyTraces>> {
    for (let index = 0; index < PARTITIONS; index++) {
      await this.yieldToEvents();
      const keys = new Map<string, KeyTraces>();
      this.spill.read(index, (key, kind, timeMs, serial, tag) => {
        let traces = keys.get(key);
        if (traces === undefined) {
          traces = new KeyTraces();
          keys.set(key, traces);
        }
        const isAccounted = ((accounted[serial >>> 3] as number) & (1 << (serial & 7))) !== 0;
        traces.add(isAccounted ? kind & ~SEEN.inWindow : kind, timeMs, serial, tag);
      });
      yield keys;
    }
  }
}
