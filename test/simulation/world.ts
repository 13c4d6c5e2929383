import { Random } from './random.js';
import { Scheduler } from './scheduler.js';

/** The ledger's clock when a run starts. */
export const EPOCH_MS = 1_800_000_000_000;

/** The highest chance of each fault, for each time that it could strike. */
const FAULTS = {
  kill: 0.02,
  pause: 0.03,
  'pause-before-write': 0.3,
  suspend: 1,
  'database-down': 0.06,
  'commit-threw': 0.2,
  'slow-commit': 0.1,
  'sql-error': 0.2,
  'work-error': 0.2,
  'name-server-down': 0.1,
  'slow-frame': 0.15,
  'dropped-request': 0.06,
  'dropped-reply': 0.06,
  'troubled-end': 0.7,
  cut: 0.03,
  busy: 0.5,
  unsafe: 0.15,
  'dispatch-lag': 0.7,
  'stalled-dispatch': 0.2,
  'lost-op': 0.6,
  'dropped-check': 0.6,
  crash: 0.15,
  stranger: 0.2,
  tampering: 0.08,
  'lost-tail': 1,
  'stalled-replica': 0.15,
  'missing-replica': 0.1,
  'planned-switch': 0.1,
  failover: 0.1,
  expiry: 0.1,
};

export type Fault = keyof typeof FAULTS;
export const FAULT_NAMES = Object.keys(FAULTS) as Fault[];

/** What every part of a run shares: time, chance, the faults of this seed, and the trace. */
export class World extends Scheduler {
  readonly random: Random;
  /** How often each fault struck, and each recovery was reached. */
  readonly reached = new Map<string, number>();
  readonly trace: string[] = [];
  faulty = true;
  private readonly rates = { ...FAULTS };

  constructor(
    seed: number,
    private readonly tracing: boolean,
  ) {
    super();
    const random = new Random(seed);
    this.random = random;
    // With every fault on at once, little would get far enough to meet the rare ones.
    const share = random.pick([0.25, 0.5, 0.75]);
    for (const fault of FAULT_NAMES) this.rates[fault] *= random.chance(share) ? random.next() : 0;
    if (this.rates.crash > 0 && random.chance(0.7)) this.rates['lost-tail'] = 0.8;
    // Nobody can tell a record that was lost from one that expired, once its neighbours have gone too.
    if ((this.rates['lost-tail'] > 0 && this.rates.crash > 0) || this.rates.failover > 0)
      this.rates.expiry = 0;
  }

  strikes(fault: Fault, weight = 1): boolean {
    if (!this.faulty || !this.random.chance(this.rates[fault] * weight)) return false;
    this.count(fault);
    return true;
  }

  stopFaults(): void {
    this.faulty = false;
    this.log('world', () => 'faults stop');
  }

  count(what: string): void {
    this.reached.set(what, (this.reached.get(what) ?? 0) + 1);
  }

  log(who: string, what: () => string): void {
    if (this.tracing) this.trace.push(`${(this.nowMs / 1000).toFixed(3).padStart(8)} ${who}: ${what()}`);
  }
}
