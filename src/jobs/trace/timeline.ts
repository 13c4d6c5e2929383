import { Reading } from '../../inspect/reading.js';

export interface Step {
  /** By the clock of whoever recorded it. Without one, the step says how things stand now. */
  atMs: number | undefined;
  readonly source: 'ledger' | 'broker' | 'consumer';
  readonly step: string;
  detail: string;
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
    const count = this.count(step.step) + 1;
    this.counts.set(step.step, count);
    if (count <= MAX_OF_A_KIND) this.steps.push(step);
    else this.omitted++;
    return step;
  }

  count(kind: string): number {
    return this.counts.get(kind) ?? 0;
  }

  inOrder(): Step[] {
    const last = Number.MAX_SAFE_INTEGER;
    return this.steps.toSorted((a, b) => (a.atMs ?? last) - (b.atMs ?? last));
  }
}
