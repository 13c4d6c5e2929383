import type { Message } from '../../broker/message.js';
import type { KeyFrom } from '../../inspect/key-from.js';
import { Reading } from '../../inspect/reading.js';

export interface TracedKey {
  readonly topic: string;
  readonly key: string;
  /** Without it, the key's messages of every tag are traced. */
  readonly tag?: string;
  readonly keyFrom: KeyFrom;
  /** Reads only what the brokers stored from then on. */
  readonly sinceMs?: number;
  /** What to call a half, or the copy that it became. */
  nameOf(message: Message): string;
  readonly signal?: AbortSignal;
}

export function isTraced(message: Message, { topic, key, tag, keyFrom }: TracedKey): boolean {
  return message.topic === topic && message.tag === (tag ?? message.tag) && keyFrom(message).includes(key);
}

export interface Step {
  /** By the clock of whoever recorded it. Without one, the step says how things stand now. */
  atMs: number | undefined;
  readonly source: 'ledger' | 'broker' | 'consumer';
  readonly step: string;
  detail: string;
  readonly tag?: string;
  /** The start of a copy's body; null if that is not UTF-8 text. */
  readonly body?: string | null;
  readonly bodyBytes?: number;
  /** When a delayed message is due, as ISO 8601. */
  readonly due?: string;
}

/** Past this, steps of one kind are counted and not kept. */
const MAX_OF_A_KIND = 1000;

export class Timeline {
  /** Collects what couldn't be read, while the rest of the trace goes on. */
  readonly reading = new Reading();
  omitted = 0;
  private readonly steps: Step[] = [];
  private readonly counts = new Map<string, number>();

  add(step: Step): Step {
    const count = (this.counts.get(step.step) ?? 0) + 1;
    this.counts.set(step.step, count);
    if (count <= MAX_OF_A_KIND) this.steps.push(step);
    else this.omitted++;
    return step;
  }

  inOrder(): Step[] {
    const last = Number.MAX_SAFE_INTEGER;
    return this.steps.toSorted((a, b) => (a.atMs ?? last) - (b.atMs ?? last));
  }
}
