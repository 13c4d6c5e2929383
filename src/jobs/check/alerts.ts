import type { EventKey } from '../../model/event.js';
import type { Clock } from '../../util/clock.js';
import { LAST_CHECKS } from './answer.js';
import type { Answer, Notice } from './notices.js';

export type AlertKind = 'near-limit' | 'discarded';

export interface Alert {
  readonly kind: AlertKind | 'test';
  readonly count: number;
  /** The first few. */
  readonly events: readonly EventKey[];
}

const GATHER_MS = 1000;
/** Chat services shut out a robot that posts more than 20 times a minute. */
const QUIET_MS = 60_000;
const SAMPLES = 5;
const REMEMBERED = 100_000;
const MEMORY_MS = 3_600_000;

export function isForeign({ reason }: Answer): boolean {
  return reason === 'no-marker' || reason === 'other-ledger';
}

export function isNearLimit(answer: Answer): boolean {
  const { checksLeft } = answer;
  return (
    answer.answer === 'unknown' && checksLeft !== undefined && checksLeft <= LAST_CHECKS && !isForeign(answer)
  );
}

/** Turns a storm into at most one alert of each kind a minute, in which an event counts once. */
export class Alerts {
  private readonly stopping = new AbortController();
  private readonly gathered = new Map<AlertKind, { count: number; events: EventKey[] }>();
  private readonly raising = new Map<AlertKind, Promise<void>>();
  private recent = new Set<string>();
  private older = new Set<string>();
  private forgetAtMs = 0;

  constructor(
    private readonly clock: Clock,
    /** Never throws. The signal aborts when the process is stopping. */
    private readonly raise: (alert: Alert, signal: AbortSignal) => Promise<void>,
  ) {}

  observe(notice: Notice): void {
    if (notice.kind === 'discarded') this.add('discarded', notice);
    else if (notice.kind === 'answer' && isNearLimit(notice)) this.add('near-limit', notice);
  }

  /** Raises what is gathered without waiting for its turn. */
  async close(): Promise<void> {
    this.stopping.abort();
    await Promise.all(this.raising.values());
  }

  private add(kind: AlertKind, { topic, key }: EventKey): void {
    // Joining copies the key out of its record, which a slice would keep alive.
    if (!this.isNew([kind, topic, key].join(' '))) return;
    const alert = this.gathered.get(kind) ?? { count: 0, events: [] };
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
      await this.raise({ kind, ...alert }, signal);
      await this.clock.sleep(QUIET_MS, signal);
    }
    this.raising.delete(kind);
  }
}
