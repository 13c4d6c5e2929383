import { hostname } from 'node:os';
import { quote } from '../model/errors.js';
import type { EventKey } from '../model/event.js';
import type { Clock } from '../util/clock.js';
import { formatCount, plural, printable } from '../util/text.js';

const HEADLINES = {
  'near-limit': (count: number) => `${plural(count, 'half is', 'halves are')} near the broker's check limit`,
  discarded: (count: number) => `the broker discarded ${plural(count, 'half', 'halves')}`,
  parked: (count: number) => `${plural(count, 'message was', 'messages were')} parked`,
  test: () => 'this is a test alert',
};

export type AlertKind = keyof typeof HEADLINES;

export interface Alert {
  readonly kind: AlertKind;
  count: number;
  /** The first few. */
  readonly events: EventKey[];
  /** What to do about it, as a sentence. */
  readonly advice?: string;
}

const GATHER_MS = 1000;
/** Chat services shut out a robot that posts more than 20 times a minute. */
const QUIET_MS = 60_000;
const SAMPLES = 5;
const REMEMBERED = 100_000;
const MEMORY_MS = 3_600_000;
/** WeCom has the lowest limit, 2,048 bytes, and disarming its markup can double a sample. */
const SAMPLE_BYTES = 700;

/** Always has the word rmqtx, which a robot's keyword filter can ask for. */
export function alertLines({ kind, count, events, advice = '' }: Alert): string[] {
  const headline = `rmqtx on ${hostname()}: ${HEADLINES[kind](count)}. ${advice}`.trim();
  const samples = events.map(({ topic, key }) => printable(`${topic} ${quote(key)}`));
  while (Buffer.byteLength(samples.join()) > SAMPLE_BYTES) samples.pop();
  const more = count - samples.length;
  return [headline, ...samples, ...(more > 0 ? [`and ${formatCount(more)} more`] : [])];
}

/** Turns a storm into at most one alert of each kind a minute, in which an event counts once. */
export class Alerts {
  private readonly stopping = new AbortController();
  private readonly gathered = new Map<AlertKind, Alert>();
  private readonly raising = new Map<AlertKind, Promise<void>>();
  private recent = new Set<string>();
  private older = new Set<string>();
  private forgetAtMs = 0;

  constructor(
    private readonly clock: Clock,
    /** Never throws. The signal aborts when the process is stopping. */
    private readonly raise: (alert: Alert, signal: AbortSignal) => Promise<void>,
  ) {}

  /** Raises what is gathered without waiting for its turn. */
  async close(): Promise<void> {
    this.stopping.abort();
    await Promise.all(this.raising.values());
  }

  add(kind: AlertKind, { topic, key }: EventKey, advice: string): void {
    // Joining copies the key out of its record, which a slice would keep alive.
    if (!this.isNew([kind, topic, key].join(' '))) return;
    const alert = this.gathered.get(kind) ?? { kind, count: 0, events: [], advice };
    this.gathered.set(kind, alert);
    if (alert.count++ < SAMPLES) alert.events.push({ topic, key });
    if (!this.raising.has(kind)) this.raising.set(kind, this.keepRaising(kind));
  }

  private isNew(name: string): boolean {
    const nowMs = this.clock.elapsedMs();
    if (this.recent.size >= REMEMBERED || nowMs >= this.forgetAtMs) {
      this.older = nowMs < this.forgetAtMs + MEMORY_MS ? this.recent : new Set();
      this.recent = new Set();
      this.forgetAtMs = nowMs + MEMORY_MS;
    }
    if (this.recent.has(name) || this.older.has(name)) return false;
    this.recent.add(name);
    return true;
  }

  private async keepRaising(kind: AlertKind): Promise<void> {
    const { signal } = this.stopping;
    await this.clock.sleep(GATHER_MS, signal);
    for (let alert = this.gathered.get(kind); alert !== undefined; alert = this.gathered.get(kind)) {
      this.gathered.delete(kind);
      await this.raise(alert, signal);
      await this.clock.sleep(QUIET_MS, signal);
    }
    this.raising.delete(kind);
  }
}
