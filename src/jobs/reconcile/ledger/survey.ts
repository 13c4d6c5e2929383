import type { Reader } from '../../../broker/reader.js';
import { scanQueue } from '../../../broker/scan.js';
import { brokerBehindMs } from '../../../inspect/queue-search.js';
import { RmqtxError } from '../../../model/errors.js';
import type { KnownQueue } from '../../../store/ledger/catalog.js';
import {
  anchorsOf,
  type QueueScan,
  type ScanPosition,
  Sightings,
} from '../../../store/sightings/sightings.js';
import { allFinished, chunks } from '../../../util/collections.js';
import type { Context } from '../../context.js';
import { queuesToRead } from '../../settle/look.js';
import type { Report } from '../report.js';
import { lastRead, planScan, type ScanPlan, stillHolds } from './position.js';
import { SightingBatch } from './sighting-batch.js';

const BATCH_RECORDS = 16_384;
const QUEUES_AT_ONCE = 16;

export interface QueueCoverage {
  readonly queue: KnownQueue;
  /** Absent if the queue couldn't be read to its end. */
  readonly scan: QueueScan | undefined;
}

/** Reads what is new on every queue of one topic into the ledger's sightings. */
export class Survey {
  /** Absent if even the route couldn't be read. */
  coverage: Map<number, QueueCoverage> | undefined;
  private readonly sightings: Sightings;
  private batch: SightingBatch;
  private readonly advanced = new Set<QueueScan>();
  private flushing: Promise<void> = Promise.resolve();

  constructor(
    private readonly context: Context,
    private readonly reader: Reader,
    readonly topic: string,
    private readonly report: Report,
    private readonly signal: AbortSignal | undefined,
  ) {
    this.sightings = new Sightings(context.ledger.db);
    this.batch = this.newBatch();
  }

  scans(): QueueScan[] {
    return [...(this.coverage?.values() ?? [])].flatMap(({ scan }) => scan ?? []);
  }

  async run(full: boolean, sinceMs: number): Promise<void> {
    const { context, reader, topic } = this;
    await this.sightings.assertCurrent(this.scans());
    const queues = await this.report.orGap(topic, () => queuesToRead(context, reader, topic));
    this.coverage = queues && new Map(queues.map((queue) => [queue.ref, { queue, scan: undefined }]));
    if (queues === undefined) return;

    const searcher = { reader, brokers: context.cluster.direct?.brokers, clock: context.ledger.db };
    const nowMs = await context.ledger.db.nowMs();
    const scans = await this.sightings.scans(queues.map(({ ref }) => ref));
    const planned = await allFinished(
      scans.map(async (scan) => {
        const queue = context.ledger.catalog.queueByRef(scan.ref) as KnownQueue;
        const plan = await this.report.orGap(placeOf(queue), () =>
          planScan(reader, queue, scan.position, {
            full,
            sinceMs,
            nowMs,
            behindMs: () => brokerBehindMs(searcher, queue.broker),
          }),
        );
        if (plan === undefined) return [];
        scan.position = plan.position;
        return [{ queue, scan, plan }];
      }),
    );
    const plans = planned.flat();
    await this.sightings.rememberSeen(plans.filter(({ plan }) => plan.rewritten).map(({ scan }) => scan.ref));
    await this.sightings.drop(
      plans.flatMap(({ scan, plan }) =>
        plan.dropFrom === undefined ? [] : { scan, fromOffset: plan.dropFrom },
      ),
    );
    for (const group of chunks(plans, QUEUES_AT_ONCE)) {
      await allFinished(
        group.map(({ queue, scan, plan }) =>
          this.report.orGap(placeOf(queue), () => this.read(queue, scan, plan)),
        ),
      );
    }
    await this.flush();
  }

  /** A simultaneous run may have added sightings that it read before the broker lost them. */
  async confirm(): Promise<void> {
    const own = new Map(this.scans().map((scan) => [scan.ref, scan]));
    for (const { ref, position } of await this.sightings.scans([...own.keys()])) {
      const queue = this.context.ledger.catalog.queueByRef(ref) as KnownQueue;
      const theirs = anchorsOf(position).filter(({ identity }) => !own.get(ref)?.vouched.has(identity));
      await this.report.orGap(placeOf(queue), async () => {
        if (await stillHolds(this.reader, queue, theirs)) return;
        throw new RmqtxError('BROKER_ERROR', 'it has lost records that another reconcile had just read', {
          hint: 'run the command again',
        });
      });
    }
  }

  private async read(queue: KnownQueue, scan: QueueScan, { position, end }: ScanPlan): Promise<void> {
    let { foreign } = position;
    this.advanced.add(scan);
    for await (const page of scanQueue(this.reader, queue, position.next, end, this.signal)) {
      const last = page.at(-1);
      if (last === undefined) continue;
      for (const message of page) if (!this.batch.add(message, queue.ref, message.queueOffset)) foreign++;
      scan.position = {
        ...position,
        next: last.queueOffset + 1,
        last: lastRead(last),
        foreign,
      } satisfies ScanPosition;
      this.advanced.add(scan);
      this.report.recordsRead += page.length;
      if (this.batch.size >= BATCH_RECORDS) await this.flush();
    }
    this.coverage?.set(queue.ref, { queue, scan });
  }

  /** In order, since a position must never be saved ahead of the sightings before it. */
  private flush(): Promise<void> {
    const { batch } = this;
    const scans = [...this.advanced].map((scan) => ({ ...scan }));
    this.batch = this.newBatch();
    this.advanced.clear();
    this.flushing = this.flushing.then(async () => this.sightings.record(await batch.rows(), scans));
    return this.flushing;
  }

  private newBatch(): SightingBatch {
    const { ledger } = this.context;
    return new SightingBatch(ledger, this.topic, ledger.catalog.topicId(this.topic) as number);
  }
}

function placeOf({ topic, broker }: KnownQueue): string {
  return `${topic} on ${broker}`;
}
