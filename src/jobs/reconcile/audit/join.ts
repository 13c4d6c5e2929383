import { RmqtxError } from '../../../model/errors.js';
import type { HalfFate } from '../../../model/verdict.js';
import type { Clock } from '../../../util/clock.js';
import { PARTITIONS, Spill } from './spill.js';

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
  /** With `message`: the consumer group has not reached it. */
  unreached: 32,
} as const;

const ANY_ROW = SEEN.row | SEEN.rowOutside | SEEN.rowAfter;
const HALF_SHIFT = 6;
/** When a key has several halves, the later one here speaks for it. */
const FATES: readonly HalfFate[] = ['none', 'discarded', 'unknown', 'pending'];

/** All that the table, the topic and the halves say of one key. */
export class KeyTraces {
  seen = 0;
  rows = 0;
  copies = 0;
  /** NaN where there is no such time. */
  rowMs = Number.NaN;
  storedMs = Number.NaN;
  /** Its messages in the window, less those that another of their keys accounts for. */
  needingRow = 0;
  fate = 0;
  serials: number[] | undefined;

  get listed(): boolean {
    return (this.seen & ANY_ROW) !== 0;
  }

  get half(): HalfFate {
    return FATES[this.fate] as HalfFate;
  }

  has(bit: number): boolean {
    return (this.seen & bit) !== 0;
  }
}

/** Joins rows, messages and halves by exact key, in flat memory. */
export class Join {
  private readonly spill = new Spill();
  /** Messages with several keys are numbered from 1. A row for any one of the keys accounts for the message. */
  private lastSerial = 0;

  constructor(
    private readonly clock: Clock,
    private readonly signal: AbortSignal | undefined,
  ) {}

  addRow(key: string, seen: number, timeMs: number): void {
    this.spill.add(key, seen, timeMs);
  }

  addMessage(keys: readonly string[], seen: number, storedMs: number): void {
    if (keys.length === 1) {
      this.spill.add(keys[0] as string, SEEN.message | seen, storedMs);
      return;
    }
    const serial = ++this.lastSerial;
    for (const key of keys) this.spill.add(key, SEEN.message | (seen & ~SEEN.inWindow), storedMs, serial);
    // If no row accounts for it, it is reported once, under all its keys.
    this.spill.add(keys.join(' '), SEEN.message | seen, storedMs, serial);
  }

  addHalf(key: string, fate: HalfFate): void {
    this.spill.add(key, FATES.indexOf(fate) << HALF_SHIFT, Number.NaN);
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

  private async *partitions(accounted: Uint8Array): AsyncGenerator<Map<string, KeyTraces>> {
    for (let index = 0; index < PARTITIONS; index++) {
      await this.yieldToEvents();
      const keys = new Map<string, KeyTraces>();
      this.spill.read(index, (key, kind, timeMs, serial) => {
        let traces = keys.get(key);
        if (traces === undefined) {
          traces = new KeyTraces();
          keys.set(key, traces);
        }
        const isAccounted = ((accounted[serial >>> 3] as number) & (1 << (serial & 7))) !== 0;
        fold(traces, isAccounted ? kind & ~SEEN.inWindow : kind, timeMs, serial);
      });
      yield keys;
    }
  }
}

function fold(traces: KeyTraces, kind: number, timeMs: number, serial: number): void {
  if (kind & SEEN.row) {
    // The earliest row counts, and one with no time may be the earliest.
    traces.rowMs = traces.rows++ === 0 ? timeMs : Math.min(traces.rowMs, timeMs);
  } else if (kind & SEEN.message) {
    traces.storedMs = traces.copies++ === 0 ? timeMs : Math.min(traces.storedMs, timeMs);
    if (kind & SEEN.inWindow) traces.needingRow++;
    if (serial > 0) {
      traces.serials ??= [];
      traces.serials.push(serial);
    }
  }
  traces.fate = Math.max(traces.fate, kind >>> HALF_SHIFT);
  traces.seen |= kind;
}
