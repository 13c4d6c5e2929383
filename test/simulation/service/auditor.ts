import type Driver from 'better-sqlite3';
import { Auditor } from '../auditor.js';
import type { Broker, Ender } from '../broker.js';
import type { Process } from '../process.js';
import type { Entry } from '../replica.js';
import type { World } from '../world.js';
import { GROUP, type OrderEvent } from './orders.js';

const isStandIn = (process: Process | undefined) => process?.name.startsWith('stand-in');

/** The promises of the commands that work beside another producer, with no ledger of its events. */
export class ServiceAuditor extends Auditor {
  private readonly effects: Driver.Statement;
  private committer: Process | undefined;

  constructor(
    world: World,
    connection: Driver.Database,
    readonly events: readonly OrderEvent[],
  ) {
    super(world);
    this.effects = connection.prepare('SELECT body, COUNT(*) FROM effects GROUP BY body').raw();
  }

  eventOf({ keys, tag }: Pick<Entry, 'keys' | 'tag'>): OrderEvent {
    return this.events.find((event) => event.key === keys && event.tag === tag) as OrderEvent;
  }

  /** Whether a broker will ask the service about it. */
  isPending(event: OrderEvent, brokers: readonly Broker[] = this.brokers): boolean {
    const isOwn = (half: Entry) => half.producerGroup === GROUP && this.eventOf(half) === event;
    return brokers.some((broker) => broker.pending().some(isOwn));
  }

  /** With no ledger, nothing tells a job of a broker that is out of the route for all of its run. */
  knowsEveryBroker({ brokersListed }: Process): boolean {
    return brokersListed.size === this.brokers.length;
  }

  databaseChanged(): void {
    for (const [body, count] of this.effects.all() as [string, number][]) {
      const event = this.events.find((each) => String(each.body) === String(body)) as OrderEvent;
      if (count !== event.effects) this.world.log('database', () => `${body} has ${count} effects`);
      event.effects = count;
      this.require(count === 1, 'each effect once', event, `was applied ${count} times`);
      this.require(event.everPublished > 0, 'each effect once', event, 'was applied, and never delivered');
    }
  }

  ended(half: Entry, meant: Entry, decision: string, { process }: Ender): void {
    this.committer = process;
    if (process === undefined) return;
    const event = this.eventOf(half);
    this.require(
      half === meant,
      'no guess',
      undefined,
      `a ${decision} reached another half at the same offsets`,
    );
    if (decision === 'commit') {
      this.require(event?.decision === 'commit', 'no phantom', event, `was committed by ${process.name}`);
      this.require(event?.body.equals(half.body), 'no phantom', event, 'was delivered with another body');
      this.requireNoOtherDelivery(
        event,
        process,
        isStandIn(process) ? half.writtenAtMs : process.startedAtMs,
      );
    } else if (half.producerGroup === GROUP) {
      const isSpare = event.decision === 'rollback' || event.everPublished > 0;
      this.require(isSpare, 'no loss', event, `had its half rolled back by ${process.name}`);
    }
  }

  override resumed(half: Entry, by: Process): void {
    const event = this.eventOf(half);
    this.requireNoOtherDelivery(event, by, by.startedAtMs);
    const broker = this.brokers.find(({ log }) => log[half.commitLogOffset] === half) as Broker;
    event.resumed = { by, broker, life: broker.life };
  }

  stored(copy: Entry): void {
    const event = this.eventOf(copy);
    event.copies.set(copy, this.committer);
    event.everPublished++;
    this.changed();
  }

  lost(entries: readonly Entry[]): void {
    for (const { copies } of this.events) for (const entry of entries) copies.delete(entry);
    this.changed();
  }

  /**
   * The service may commit while a job looks, and so may a stand-in while another command does. So a copy
   * counts if it was there before the look could begin, or if it came from a job that takes turns with this one.
   */
  private requireNoOtherDelivery(event: OrderEvent, by: Process, lookedFromMs: number): void {
    if (!this.knowsEveryBroker(by)) return;
    const takesTurnsWith = (other: Process | undefined) =>
      other !== undefined && isStandIn(other) === isStandIn(by);
    const copied = [...event.copies].some(
      ([copy, other]) => copy.writtenAtMs < lookedFromMs || takesTurnsWith(other),
    );
    this.require(!copied, 'no avoidable duplicate', event, `was delivered again by ${by.name}`);
    const { resumed } = event;
    // A crash can bring an ended half back.
    if (isStandIn(by) || resumed === undefined || resumed.broker.life !== resumed.life) return;
    const problem = `was sent on by ${by.name} while pending from ${resumed.by.name}`;
    this.require(!this.isPending(event, [resumed.broker]), 'no avoidable duplicate', event, problem);
  }
}

/** The service goes on during an audit, so a verdict is right if it was true at some instant of the run. */
export class VerdictAudit {
  private readonly truths = new Map<OrderEvent, Set<string>>();
  private readonly committed: OrderEvent[];
  private readonly watch = () => {
    for (const [event, truths] of this.truths) {
      const { size } = event.copies;
      if (size > 0) truths.add('delivered');
      if (event.everPublished > 1) truths.add('duplicate');
      if (size === 0 && event.decision === 'commit' && !this.auditor.isPending(event))
        truths.add('lost').add('discarded');
    }
  };

  constructor(
    private readonly auditor: ServiceAuditor,
    private readonly tag: string,
  ) {
    const events = auditor.events.filter((event) => event.tag === tag);
    for (const event of events) this.truths.set(event, new Set(['pending', 'unverified', 'expired']));
    this.committed = events.filter(({ decision }) => decision === 'commit');
    auditor.watchers.add(this.watch);
    this.watch();
  }

  close(): void {
    this.auditor.watchers.delete(this.watch);
  }

  check(findings: readonly { key: string; verdict: string }[], clean: boolean): void {
    const { auditor, truths, tag } = this;
    for (const { key, verdict } of findings) {
      const event = auditor.eventOf({ keys: key, tag });
      auditor.require(truths.get(event)?.has(verdict), 'an honest report', event, `was called ${verdict}`);
    }
    const missing = clean ? this.committed.find((event) => !truths.get(event)?.has('delivered')) : undefined;
    auditor.require(!missing, 'an honest report', missing, 'has no copy, and the audit was clean');
  }
}
