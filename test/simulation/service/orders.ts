import type { Broker, Member } from '../broker.js';
import type { Store } from '../database.js';
import type { Site } from '../ports.js';
import type { Process } from '../process.js';
import type { Entry } from '../replica.js';
import { EPOCH_MS, type World } from '../world.js';

export const TOPIC = 'Orders';
export const GROUP = 'shop';
export const TAGS = ['created', 'paid'];
/** The longest local transaction. */
export const WORK_MS = 3000;

/** Everything that is true of one event of the service. The events of an order share its key. */
export class OrderEvent {
  readonly body: Buffer;
  decision: 'commit' | 'rollback' | undefined;
  /** Those that a broker holds, or held until they expired, and the rmqtx process that committed each. */
  readonly copies = new Map<Entry, Process | undefined>();
  everPublished = 0;
  effects = 0;
  /** Its last resume, and the broker's life at that time. */
  resumed: { readonly by: Process; readonly broker: Broker; readonly life: number } | undefined;

  constructor(
    readonly key: string,
    readonly tag: string,
  ) {
    this.body = Buffer.from(`${key} ${tag}`);
  }

  toString(): string {
    return `${this.body} (${this.decision})`;
  }
}

/** A producer that has never heard of rmqtx. It loses ends, and answers checks from its table without a look. */
export class OrderService {
  private readonly member: Member = {
    clientId: 'service',
    groups: new Set([GROUP]),
    check: (half) => this.answer(half),
  };

  constructor(
    private readonly world: World,
    private readonly site: Site,
    private readonly store: Store,
    private readonly events: readonly OrderEvent[],
  ) {}

  setOnline(online: boolean): void {
    for (const { members, up } of this.site.brokers) {
      if (online && up) members.add(this.member);
      else members.delete(this.member);
    }
  }

  async send(event: OrderEvent): Promise<void> {
    const { world } = this;
    const { random } = world;
    // A client that gets no reply sends its half again, and ends only the last one.
    if (random.chance(0.15)) this.storeHalf(event);
    const half = random.chance(0.9) ? this.storeHalf(event) : undefined;
    await world.sleep(random.between(1, random.pick([5, WORK_MS])));
    const decision = random.chance(0.8) ? 'commit' : 'rollback';
    event.decision = decision;
    world.log('service', () => `decided ${event}`);
    if (decision === 'commit' || random.chance(0.5)) this.store.addServiceRow(event.key, event.tag, decision);
    this.site.auditor.changed();
    if (half !== undefined && random.chance(0.4)) this.end(half, decision);
  }

  private storeHalf({ key, tag, body }: OrderEvent): Entry | undefined {
    const { world, site } = this;
    const broker = world.random.pick(site.brokers);
    if (!broker.up) return undefined;
    const queueId = world.random.between(0, site.queuesPerBroker - 1);
    const sender = { producerGroup: GROUP, messageId: `${key}-${tag}`, bornMs: EPOCH_MS + world.nowMs };
    return broker.storeHalf({ topic: TOPIC, queueId, keys: key, tag, body, properties: {}, ...sender });
  }

  private answer(half: Entry): void {
    const decision = this.events.find(({ body }) => body.equals(half.body))?.decision;
    if (decision !== undefined) this.world.after(2, () => this.end(half, decision));
  }

  private end(half: Entry, decision: string): void {
    this.site.brokers.find(({ up, log }) => up && log[half.commitLogOffset] === half)?.end(half, decision);
  }
}
