import { randomUUID } from 'node:crypto';
import { type Cluster, needDirect } from '../../../broker/cluster.js';
import type { StoredMessage } from '../../../broker/message.js';
import type { HalfResult, Handle } from '../../../broker/producer.js';
import type { Reader } from '../../../broker/reader.js';
import { scanQueue } from '../../../broker/scan.js';
import { halfLogOf, REPAIR_GROUP } from '../../../inspect/halves.js';
import type { KeyFrom } from '../../../inspect/key-from.js';
import { offsetSince } from '../../../inspect/topic/times.js';
import { messageOf } from '../../../model/errors.js';
import { contentDigest } from '../../../model/event.js';
import type { Queue } from '../../../model/queue.js';
import { userProperties } from '../../../model/validate.js';
import type { Clock } from '../../../util/clock.js';
import { allFinished, chunks, groupBy } from '../../../util/collections.js';
import { end } from '../../settle/settle.js';
import type { Repair, RepairAction } from '../ledger/repair.js';

/** Tells a new half from its rivals, and stays on the message. */
const NAME_PROPERTY = 'RMQTX_REPAIR';
/** Bodies of the largest size must fit in memory. */
const BATCH = 32;
/** A half is stored before its row, by as long as the local transaction takes. */
const HALF_LEAD_MS = 10 * 60_000;
/** The log is one long queue, so it is read in several stretches at once. */
const STRIPES = 8;
const VISIBILITY = { tries: 100, everyMs: 50 };

export interface RepublishOptions {
  readonly topic: string;
  readonly keyFrom: KeyFrom;
  readonly signal: AbortSignal | undefined;
}

export type Republished = Omit<Repair, 'action'> & {
  readonly action: RepairAction | 'no-half' | 'ambiguous';
};

interface Original {
  readonly key: string;
  readonly log: Queue;
  readonly offset: number;
  readonly digest: number;
  readonly ambiguous: boolean;
}

/**
 * Sends lost keys again from the halves that the brokers retain. There is no ledger to claim a key in, so the
 * broker's log of halves arbitrates: a run commits its new half only if that is the key's first since `mark`.
 */
export class Republisher {
  private readonly reader: Reader;
  /** Where each broker's log ended before the pending halves were read. */
  private readonly marks = new Map<Queue, number>();

  constructor(
    private readonly cluster: Cluster,
    private readonly clock: Clock,
    private readonly options: RepublishOptions,
  ) {
    this.reader = needDirect(cluster, '--repair').reader;
  }

  /** Call it before proving keys absent: an earlier half then shows as pending or delivered, and a later one here. */
  async mark(broker: string): Promise<void> {
    const log = await halfLogOf({ ...needDirect(this.cluster, '--repair'), clock: this.clock }, broker);
    this.marks.set(log, (await this.reader.range(log)).max);
  }

  /** None of the keys' rows is older than `sinceMs`. */
  async *republish(
    keys: ReadonlySet<string>,
    sinceMs: number,
    confirmed: boolean,
  ): AsyncGenerator<Republished[]> {
    const { topic } = this.options;
    const originals = await this.originalsOf(keys, sinceMs);
    yield [...keys].flatMap((key): Republished[] => {
      const original = originals.get(key);
      if (original?.ambiguous === false) return confirmed ? [] : [{ topic, key, action: 'would-resend' }];
      return [{ topic, key, action: original ? 'ambiguous' : 'no-half' }];
    });
    if (!confirmed) return;
    const race = new Race(this.marks, keys);
    // A message with several lost keys goes out once, for the first of them.
    const messages = groupBy(originals.values(), ({ log, offset }) => `${log.broker} ${offset}`);
    const sendable = [...messages.values()].flatMap(
      (ofMessage) => ofMessage.find(({ ambiguous }) => !ambiguous) ?? [],
    );
    const queues = sendable.length > 0 ? await this.cluster.producer.queues(topic) : [];
    for (const ofBroker of groupBy(sendable, ({ log }) => log).values()) {
      for (const batch of chunks(ofBroker, BATCH)) yield await this.send(batch, queues, race);
    }
  }

  /** Each key's first half. A key that was tried with different contents can't say which one it committed. */
  private async originalsOf(keys: ReadonlySet<string>, sinceMs: number): Promise<Map<string, Original>> {
    const originals = new Map<string, Original>();
    for (const [log, mark] of this.marks) {
      const visit = (half: StoredMessage, key: string): void => {
        if (!keys.has(key)) return;
        const found = { key, log, offset: half.queueOffset, digest: contentDigest(half), ambiguous: false };
        const known = originals.get(key) ?? found;
        const first = known.log === log && found.offset < known.offset ? found : known;
        originals.set(key, { ...first, ambiguous: known.ambiguous || known.digest !== found.digest });
      };
      const range = await this.reader.range(log);
      const from = await offsetSince(this.reader, log, range, sinceMs - HALF_LEAD_MS, this.clock.nowMs());
      const stripe = Math.ceil(Math.max(0, mark - from) / STRIPES);
      const starts = Array.from({ length: STRIPES }, (_, index) => from + index * stripe);
      await allFinished(starts.map((start) => this.scan(log, start, Math.min(mark, start + stripe), visit)));
    }
    return originals;
  }

  private async send(
    batch: readonly Original[],
    queues: readonly Queue[],
    race: Race,
  ): Promise<Republished[]> {
    const { topic } = this.options;
    const names = batch.map(() => randomUUID());
    const sent = await Promise.allSettled(
      batch.map((original, index) => this.sendHalf(original, names[index] as string, queues)),
    );
    const stored = batch.filter((_, index) => sent[index]?.status === 'fulfilled');
    // A half can be read a moment after it is stored.
    for (let tries = 0; tries < VISIBILITY.tries; tries++) {
      await this.follow(race);
      if (stored.every(({ key }) => race.first.has(key))) break;
      await this.clock.sleep(VISIBILITY.everyMs);
    }
    return Promise.all(
      batch.map(async ({ key }, index): Promise<Republished> => {
        const half = sent[index] as PromiseSettledResult<Handle>;
        if (half.status === 'rejected')
          return { topic, key, action: 'failed', problem: messageOf(half.reason) };
        const isOurs = race.first.get(key) === names[index];
        const result = await end(half.value, isOurs ? 'commit' : 'rollback');
        if (!isOurs) return { topic, key, action: 'in-progress' };
        if (result.kind === 'failed') return { topic, key, action: 'failed', problem: result.error.message };
        return { topic, key, action: 'resent' };
      }),
    );
  }

  private async sendHalf({ log, offset }: Original, name: string, queues: readonly Queue[]): Promise<Handle> {
    const [half] = (await this.reader.pull(log, offset, 1)).messages;
    if (half === undefined) throw new Error('its half has just expired');
    // Two runs must meet in one log, so the half goes back to the broker that had it.
    const writable = queues.filter(({ broker }) => broker === log.broker);
    const queue = writable.find(({ queueId }) => queueId === half.boundQueueId) ?? writable[0];
    if (queue === undefined) throw new Error(`${log.broker} has no writable queue for the topic`);
    const properties = { ...userProperties(half.properties), [NAME_PROPERTY]: name };
    const event = { topic: queue.topic, key: half.keys, body: half.body, tag: half.tag, properties };
    const result = await new Promise<HalfResult>((resolve) =>
      this.cluster.producer.sendHalf(
        { event, messageId: half.messageId, group: REPAIR_GROUP, queue },
        resolve,
      ),
    );
    if (result.kind === 'stored') return result.handle;
    if (result.kind === 'unsafe') await end(result.handle, 'rollback');
    throw result.error;
  }

  private async follow(race: Race): Promise<void> {
    for (const [log, from] of race.read) {
      const { max } = await this.reader.range(log);
      await this.scan(log, from, max, (half, key) => race.enter(key, half.properties[NAME_PROPERTY] ?? ''));
      race.read.set(log, max);
    }
  }

  private async scan(
    log: Queue,
    from: number,
    to: number,
    visit: (half: StoredMessage, key: string) => void,
  ): Promise<void> {
    const { topic, keyFrom, signal } = this.options;
    for await (const page of scanQueue(this.reader, log, from, to, signal)) {
      for (const half of page) if (half.topic === topic) for (const key of keyFrom(half)) visit(half, key);
    }
  }
}

/** Who was first to store a half for each key, since the marks. */
class Race {
  readonly first = new Map<string, string>();
  readonly read: Map<Queue, number>;

  constructor(
    marks: ReadonlyMap<Queue, number>,
    private readonly keys: ReadonlySet<string>,
  ) {
    this.read = new Map(marks);
  }

  enter(key: string, name: string): void {
    if (this.keys.has(key) && !this.first.has(key)) this.first.set(key, name);
  }
}
