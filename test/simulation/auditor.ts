import type { Broker, Ender, Witness } from './broker.js';
import type { Process } from './process.js';
import type { Content, Entry } from './replica.js';
import type { World } from './world.js';

// Auditors import nothing from the product: they read the database's tables and the brokers' logs.

const PROMISES = [
  'no phantom',
  'no loss',
  'one decision',
  'no avoidable duplicate',
  'no guess',
  'rerun is resume',
  'an honest report',
  'each effect once',
] as const;

/** Watches every commit of the database and every change on a broker, and keeps the first broken promise. */
export abstract class Auditor implements Witness {
  violation: string | undefined;
  readonly brokers: Broker[] = [];
  /** Called after each change. */
  readonly watchers = new Set<() => void>();

  constructor(readonly world: World) {}

  require(
    holds: unknown,
    promise: (typeof PROMISES)[number],
    about: object | undefined,
    problem: string,
  ): void {
    if (holds || this.violation !== undefined) return;
    this.violation = `${promise}: ${about ? `${about} ` : ''}${problem}`;
    this.world.log('auditor', () => this.violation as string);
  }

  changed(): void {
    for (const watch of this.watchers) watch();
  }

  /** By a process that can't read the topic, and hasn't waited for the broker to ask. */
  halfSentBlind(_half: Content): void {}
  endSent(_half: Entry, _decision: string): void {}
  halfStored(_half: Entry): void {}
  resumed(_half: Entry, _by: Process): void {}

  abstract databaseChanged(): void;
  abstract ended(half: Entry, meant: Entry, decision: string, by: Ender): void;
  abstract stored(copy: Entry): void;
  abstract lost(entries: readonly Entry[]): void;
}
