import type { Queue } from '../../model/queue.js';
import type { StoredMessage } from '../message.js';
import type { HalfRecord, OffsetRange, Reader } from '../reader.js';
import { brokenScan, scanQueue } from '../scan.js';
import { SYSTEM_TOPIC } from './codes.js';
import { checksOf } from './record.js';

export type HalfSource = Pick<Reader, 'pull' | 'range' | 'groupOffset' | 'dispatched'>;

/** The group under which the broker's check pass keeps its place. */
const CHECK_GROUP = 'CID_RMQ_SYS_TRANS';
/** Reading this many unwanted records is cheaper than another round trip. */
const NEAR = 64;

/** Halves that the check pass has yet to reach, less those that an op record has ended. */
export function pendingHalves(
  source: HalfSource,
  connection: () => object,
  broker: string,
  topic?: string,
): AsyncIterable<HalfRecord> {
  return inOneLife(connection, broker, aheadOfCursor(source, broker, topic));
}

/** Fails a listing that spans a restart or a failover, which can move the check cursor back and reuse offsets. */
export async function* inOneLife(
  connection: () => object,
  broker: string,
  records: AsyncIterable<HalfRecord>,
): AsyncIterable<HalfRecord> {
  const first = connection();
  yield* records;
  if (connection() !== first) throw brokenScan(systemQueue(broker, SYSTEM_TOPIC.half));
}

async function* aheadOfCursor(source: HalfSource, broker: string, topic?: string): AsyncIterable<HalfRecord> {
  const halves = systemQueue(broker, SYSTEM_TOPIC.half);
  const ops = systemQueue(broker, SYSTEM_TOPIC.op);
  // The op cursor comes first: read later, it could be past the ops of halves that we go on to read.
  const opCursor = await source.groupOffset(CHECK_GROUP, ops);
  const cursor = await source.groupOffset(CHECK_GROUP, halves);
  // The start is fixed before the wait, so a half that expires during it fails the scan and isn't skipped.
  const { min } = await ahead(source, halves, cursor);
  // A pass moves its cursor past a half before the copy that it appended can be read.
  await source.dispatched(broker);
  const max = Math.max(min, (await source.range(halves)).max);
  const ended = new Uint8Array(max - min);
  for await (const page of scanAhead(source, ops, opCursor)) {
    for (const op of page.filter(({ tag }) => tag === 'd')) {
      for (const offset of op.body.toString().match(/\d+/g) ?? []) ended[Number(offset) - min] = 1;
    }
  }
  const firstOpen = ended.indexOf(0);
  if (firstOpen < 0) return;
  const open = new OpenHalves(topic);
  for await (const page of scanQueue(source, halves, min + firstOpen, max)) {
    for (const half of page) open.add(half, ended[half.queueOffset - min] === 1);
  }
  for await (const half of reread(source, halves, open.offsets())) {
    yield halfRecord(half, broker, 'pending', checksOf(half) ?? 0);
  }
}

/** RocksDB mode keeps no cursor and no trace of a half that it gave up on, so all it can show is "not ended". */
export async function* unendedHalves(
  source: HalfSource,
  broker: string,
  topic?: string,
): AsyncIterable<HalfRecord> {
  const halves = systemQueue(broker, SYSTEM_TOPIC.rocksDbHalf);
  const { min, max } = await source.range(halves);
  const endedOffsets: number[] = [];
  for await (const page of scanAhead(source, systemQueue(broker, SYSTEM_TOPIC.rocksDbOp))) {
    for (const op of page) endedOffsets.push(Number(op.properties.TRANS_OFFSET));
  }
  const ended = Float64Array.from(endedOffsets.splice(0)).sort();
  const open = new OpenHalves(topic);
  let next = 0;
  for await (const page of scanQueue(source, halves, min, max)) {
    for (const half of page) {
      while ((ended[next] ?? Number.POSITIVE_INFINITY) < half.commitLogOffset) next++;
      open.add(half, ended[next] === half.commitLogOffset);
    }
  }
  for await (const half of reread(source, halves, open.offsets())) {
    yield halfRecord(half, broker, 'possibly-pending', undefined);
  }
}

export async function* discardedHalves(
  source: HalfSource,
  broker: string,
  topic?: string,
): AsyncIterable<HalfRecord> {
  for await (const page of scanAhead(source, systemQueue(broker, SYSTEM_TOPIC.discard))) {
    for (const half of page) {
      if (topic === undefined || half.topic === topic)
        yield halfRecord(half, broker, 'discarded', checksOf(half));
    }
  }
}

/** Keeps the newest copy of each unended half, as an offset only, so that bodies don't pile up. */
class OpenHalves {
  private readonly topic: string | undefined;
  private readonly newest = new Map<string, { offset: number; checks: number }>();

  constructor(topic: string | undefined) {
    this.topic = topic;
  }

  add(half: StoredMessage, ended: boolean): void {
    if (this.topic !== undefined && half.topic !== this.topic) return;
    // Joining copies the id out of the record's property text, which a slice would keep alive.
    const id = [half.topic, half.producerGroup, half.messageId || half.queueOffset].join(' ');
    if (!ended) {
      this.newest.set(id, { offset: half.queueOffset, checks: checksOf(half) ?? 0 });
      return;
    }
    // Each check re-appends the half with its count raised, and ending that copy ends the half.
    const earlier = this.newest.get(id);
    if (earlier !== undefined && checksOf(half) === earlier.checks + 1) this.newest.delete(id);
  }

  offsets(): Float64Array {
    return Float64Array.from(this.newest.values(), ({ offset }) => offset).sort();
  }
}

async function* reread(
  source: HalfSource,
  queue: Queue,
  offsets: Float64Array,
): AsyncIterable<StoredMessage> {
  const at = (index: number): number => offsets[index] ?? Number.POSITIVE_INFINITY;
  for (let next = 0; next < offsets.length; ) {
    let last = next;
    while (at(last + 1) - at(last) <= NEAR) last++;
    for await (const page of scanQueue(source, queue, at(next), at(last) + 1)) {
      for (const half of page) {
        if (half.queueOffset !== at(next)) continue;
        next++;
        yield half;
      }
    }
  }
}

function systemQueue(broker: string, topic: string): Queue {
  return { topic, broker, queueId: 0 };
}

async function ahead(source: HalfSource, queue: Queue, cursor = 0): Promise<OffsetRange> {
  const { min, max } = await source.range(queue);
  return { min: Math.min(max, Math.max(min, cursor)), max };
}

async function* scanAhead(
  source: HalfSource,
  queue: Queue,
  cursor?: number,
): AsyncIterable<readonly StoredMessage[]> {
  const { min, max } = await ahead(source, queue, cursor);
  yield* scanQueue(source, queue, min, max);
}

function halfRecord(
  half: StoredMessage,
  broker: string,
  state: HalfRecord['state'],
  checks: number | undefined,
): HalfRecord {
  return { half, broker, group: half.producerGroup ?? '', checks, state };
}
