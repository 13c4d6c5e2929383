import { needDirect } from '../../../broker/cluster.js';
import type { StoredMessage } from '../../../broker/message.js';
import { lostRecords, stillHolds, TopicReader } from '../../../inspect/topic/reader.js';
import { brokerBehindMs, type Searcher } from '../../../inspect/topic/times.js';
import type { Queue } from '../../../model/queue.js';
import type { KnownQueue } from '../../../store/ledger/catalog.js';
import { anchorsOf, type QueueScan, Sightings } from '../../../store/sightings/sightings.js';
import type { Context } from '../../context.js';
import type { Report } from '../report.js';
import { PassedOver } from './passed-over.js';
import { lastRead, planScan, type ScanPlan } from './position.js';
import { SightingBatch } from './sighting-batch.js';

const BATCH_RECORDS = 16_384;

export interface QueueCoverage {
  readonly queue: KnownQueue;
  /** Absent if the queue couldn't be read to its end. */
  readonly scan: QueueScan | undefined;
}

type Planned = ScanPlan & { readonly scan: QueueScan };

/** Reads what is new on every queue of one topic into the ledger's sightings. */
export class Survey {
  /** Absent if even the route couldn't be read. */
  coverage: Map<number, QueueCoverage> | undefined;
  private readonly sightings: Sightings;
  private readonly ports: Searcher;
  private batch: SightingBatch;
  private readonly advanced = new Set<QueueScan>();
  private flushing: Promise<void> = Promise.resolve();

  constructor(
    private readonly context: Context,
    readonly topic: string,
    private readonly report: Report,
    private readonly signal: AbortSignal | undefined,
  ) {
    this.sightings = new Sightings(context.ledger.db);
    this.ports = { ...needDirect(context.cluster, 'reconcile'), clock: context.ledger.db };
    this.batch = this.newBatch();
  }

  brokers(): string[] {
    return this.context.ledger.catalog.queuesOf(this.topic).map(({ broker }) => broker);
  }

  scans(): QueueScan[] {
    return [...(this.coverage?.values() ?? [])].flatMap(({ scan }) => scan ?? []);
  }

  async run(full: boolean, sinceMs: number): Promise<void> {
    const { ports, topic, report, signal, sightings } = this;
    const { catalog } = this.context.ledger;
    await sightings.assertCurrent(this.scans());
    this.coverage = undefined;
    await catalog.refresh();
    const reader = new TopicReader(ports, topic, { reading: report, known: catalog.queuesOf(topic), signal });
    const routed = await report.orGap(topic, () => reader.route());
    if (routed === undefined) return;
    await catalog.remember(topic, routed);
    const queues = catalog.queuesOf(topic);
    this.coverage = new Map(queues.map((queue) => [queue.ref, { queue, scan: undefined }]));

    const nowMs = await ports.clock.nowMs();
    const scans = new Map((await sightings.scans([...this.coverage.keys()])).map((scan) => [scan.ref, scan]));
    const passedOver = new PassedOver(ports.reader, this.context.ledger, signal);
    const plans = new Map<Queue, Planned>();
    await reader.each(async (queue) => {
      const scan = scans.get((catalog.queue(queue) as KnownQueue).ref);
      if (scan === undefined) return;
      const behindMs = (): Promise<number> => brokerBehindMs(ports, queue.broker);
      const plan = await planScan(ports.reader, queue, scan.position, { full, sinceMs, nowMs, behindMs });
      for await (const message of passedOver.on(queue, plan.position)) {
        this.batch.add(message, scan.ref, message.queueOffset);
      }
      const position = { ...plan.position, readMs: nowMs };
      scan.position = position;
      plans.set(queue, { ...plan, position, scan });
    });
    const planned = [...plans.values()];
    await sightings.rememberSeen(planned.filter(({ rewritten }) => rewritten).map(({ scan }) => scan.ref));
    await sightings.drop(
      planned.flatMap(({ scan, dropFrom }) => (dropFrom === undefined ? [] : { scan, fromOffset: dropFrom })),
    );
    await reader.each(async (queue) => plans.has(queue) && this.read(reader, plans.get(queue) as Planned));
    await this.flush();
  }

  /** A simultaneous run may have added sightings that it read before the broker lost them. */
  async confirm(): Promise<void> {
    const own = new Map(this.scans().map((scan) => [scan.ref, scan]));
    for (const { ref, position } of await this.sightings.scans([...own.keys()])) {
      const queue = this.context.ledger.catalog.queueByRef(ref) as KnownQueue;
      const theirs = anchorsOf(position).filter(({ identity }) => !own.get(ref)?.ownAnchors.has(identity));
      await this.report.orGap(`${this.topic} on ${queue.broker}`, async () => {
        if (!(await stillHolds(this.ports.reader, queue, theirs))) throw lostRecords(queue);
      });
    }
  }

  private async read(reader: TopicReader, { scan, position, end }: Planned): Promise<void> {
    const queue = this.context.ledger.catalog.queueByRef(scan.ref) as KnownQueue;
    let { foreign } = position;
    this.advanced.add(scan);
    await reader.read(queue, position.next, end, (_, page) => {
      const last = page.at(-1) as StoredMessage;
      for (const message of page) if (!this.batch.add(message, queue.ref, message.queueOffset)) foreign++;
      scan.position = { ...position, next: last.queueOffset + 1, last: lastRead(last), foreign };
      this.advanced.add(scan);
      return this.batch.size >= BATCH_RECORDS ? this.flush() : undefined;
    });
    this.coverage?.set(queue.ref, { queue, scan });
  }

  /** In order, since a position must never be saved ahead of the sightings before it. */
  private flush(): Promise<void> {
    const { batch } = this;
    const scans = [...this.advanced].map((scan) => ({ ...scan }));
    this.batch = this.newBatch();
    this.advanced.clear();
    this.flushing = this.flushing.then(async () =>
      this.sightings.record(batch.sightings, scans, await batch.foreign()),
    );
    return this.flushing;
  }

  private newBatch(): SightingBatch {
    const { ledger } = this.context;
    return new SightingBatch(ledger, this.topic, ledger.catalog.topicId(this.topic) as number);
  }
}
