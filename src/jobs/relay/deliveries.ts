import type { Reader } from '../../broker/reader.js';
import { scanQueue } from '../../broker/scan.js';
import { readable } from '../../db/cells.js';
import type { Sql } from '../../db/database.js';
import { hasCode, RmqtxError } from '../../model/errors.js';
import { contentDigest } from '../../model/event.js';
import { type Queue, queueName } from '../../model/queue.js';
import type { Outbox } from '../../store/outbox/outbox.js';
import { type Receipt, Receipts } from '../../store/outbox/receipts.js';
import { forEachConcurrently, groupBy } from '../../util/collections.js';
import { messageIdOf, rowIdIn } from './message.js';
import type { Sent } from './publish.js';
import type { Route } from './routes.js';

/** How long a receipt is checked, and so how far a replica may lag without an unnoticed loss. */
const KEPT_MS = 10 * 60_000;
/** A queue that stays out of reach for this long is taken to be gone. */
const ABANDONED_MS = 24 * 3_600_000;
/** A send is never later than this after its queue's last receipt, which bounds the search after a crash. */
const FRESH_MS = 60_000;
const SEARCH_MS = 3 * FRESH_MS;
const QUEUES_AT_ONCE = 16;

export type DeliveryNotice =
  /** Rows that an earlier relay had sent, and not marked. */
  | { kind: 'recovered'; rows: number }
  /** Rows that were marked, and that the queue no longer holds. Only those still in the table can go again. */
  | { kind: 'lost'; queue: Queue; rows: number; waiting: number }
  | { kind: 'unreadable'; error: RmqtxError };

interface Copy {
  readonly id: string;
  readonly messageId: string;
  readonly digest: number;
  readonly offset: number;
}

interface QueueState {
  readonly queue: Queue;
  /** Oldest first. */
  receipts: Receipt[];
  /** The latest receipt that was found whole. While it stays so, all before it are. */
  checkedId: number;
  /** Whether an earlier relay may have stored rows beyond the last receipt. */
  inDoubt: boolean;
}

/**
 * Keeps the table and the topic in step, for as long as one relay holds the claim. The transaction that marks rows
 * also records where they lie. So rows beyond a queue's last receipt were sent but not marked, and a receipt whose last
 * row has gone was lost with a master.
 */
export class Deliveries {
  private readonly receipts: Receipts;
  private readonly queues = new Map<string, QueueState>();
  private lastId = 0;
  private readonly deniedTopics = new Set<string>();

  constructor(
    private readonly outbox: Outbox,
    private readonly reader: Reader,
    private readonly observe: (notice: DeliveryNotice) => void,
  ) {
    this.receipts = new Receipts(outbox.id);
  }

  async load(): Promise<this> {
    this.remember(await this.receipts.all(this.outbox.db));
    for (const state of this.queues.values()) state.inDoubt = true;
    return this;
  }

  /**
   * Makes the routes' queues fit to send to, and puts an error in the place of each that isn't. Returns undefined if it
   * marked rows, so that those in hand are out of date.
   */
  async prepare(routes: ReadonlyMap<string, Route>, nowMs: number): Promise<Map<string, Route> | undefined> {
    const errors = new Map<Queue | RmqtxError, RmqtxError>();
    const queues = [...routes.values()].flat().filter((slot): slot is Queue => !(slot instanceof RmqtxError));
    let recovered = 0;
    await forEachConcurrently(queues, QUEUES_AT_ONCE, async (queue) => {
      const { receipts, inDoubt } = this.stateOf(queue);
      const isFresh = !inDoubt && nowMs - (receipts.at(-1)?.sentMs ?? 0) < FRESH_MS;
      if (isFresh || this.deniedTopics.has(queue.topic)) return;
      try {
        const rows = await this.catchUp(this.stateOf(queue), nowMs);
        recovered += rows;
      } catch (error) {
        if (!this.isBrokersFault(queue, error)) throw error;
        if (!this.deniedTopics.has(queue.topic))
          errors.set(queue, new RmqtxError('BROKER_UNREACHABLE', error.message));
      }
    });
    if (recovered > 0) return void this.observe({ kind: 'recovered', rows: recovered });
    return new Map(
      [...routes].map(([topic, route]) => [topic, route.map((slot) => errors.get(slot) ?? slot)]),
    );
  }

  /** Marks rows, with their receipts. Call `remember` with those once the transaction has committed. */
  async record(
    tx: Sql,
    sent: readonly Sent[],
    nowMs: number,
  ): Promise<{ marked: number; receipts: Receipt[] }> {
    const receipts = new Map<Receipt, string[]>();
    const placed = sent.filter(({ queue, offset }) => offset >= 0 && !this.deniedTopics.has(queue.topic));
    for (const [queue, rows] of groupBy(placed, (each) => each.queue)) {
      rows.sort((a, b) => a.offset - b.offset);
      const [first, last] = [rows[0], rows.at(-1)] as [Sent, Sent];
      const receipt = this.receiptFor(queue, first.offset, last.offset + 1, last.ref, nowMs);
      receipts.set(
        receipt,
        rows.map(({ ref }) => ref),
      );
    }
    await this.receipts.add(tx, receipts);
    const marked = await this.outbox.markSent(
      tx,
      sent.map(({ ref }) => ref),
    );
    return { marked, receipts: [...receipts.keys()] };
  }

  remember(receipts: readonly Receipt[]): void {
    for (const receipt of receipts) {
      this.stateOf(receipt.queue).receipts.push(receipt);
      this.lastId = Math.max(this.lastId, receipt.id);
    }
  }

  /** Puts rows that the brokers have lost back to waiting. A queue that is away is left for later. */
  async check(): Promise<void> {
    const nowMs = await this.outbox.db.nowMs();
    await forEachConcurrently([...this.queues.values()], QUEUES_AT_ONCE, async (state) => {
      let keptMs = KEPT_MS;
      try {
        if (!this.deniedTopics.has(state.queue.topic)) await this.checkQueue(state);
      } catch (error) {
        if (!this.isBrokersFault(state.queue, error)) throw error;
        keptMs = ABANDONED_MS;
      }
      // The last receipt of a queue in doubt says where to search.
      const old = state.receipts
        .slice(0, state.inDoubt ? -1 : undefined)
        .filter(({ sentMs }) => nowMs - sentMs > keptMs);
      if (old.length > 0) await this.forget(state, old);
    });
  }

  private async checkQueue(state: QueueState): Promise<void> {
    const withRows = state.receipts.filter(({ lastRow }) => lastRow !== null);
    let isWhole = true;
    for (const receipt of withRows) {
      if (receipt.id >= state.checkedId) isWhole &&= await this.isWhole(receipt);
    }
    if (!isWhole) {
      // A broker shows a message a while after it has stored it.
      await this.reader.dispatched(state.queue.broker);
      for (const receipt of withRows) if (!(await this.isWhole(receipt))) await this.takeBack(state, receipt);
    }
    state.checkedId = withRows.findLast((receipt) => state.receipts.includes(receipt))?.id ?? 0;
  }

  private async isWhole({ queue, nextOffset, lastRow }: Receipt): Promise<boolean> {
    const { messages, min } = await this.reader.pull(queue, nextOffset - 1, 1);
    const [last] = messages;
    // A message that has expired was not lost.
    return (
      nextOffset <= min || (last !== undefined && rowIdIn(this.outbox.name, last) === readable(lastRow ?? ''))
    );
  }

  private async takeBack(state: QueueState, receipt: Receipt): Promise<void> {
    const { outbox } = this;
    const { queue, firstOffset, nextOffset } = receipt;
    const kept = new Set((await this.rowsIn(queue, firstOffset, nextOffset)).copies.map(({ id }) => id));
    const lost = (await this.receipts.rowsOf(outbox.db, receipt)).filter((ref) => !kept.has(readable(ref)));
    const waiting = await outbox.db.transaction(async (tx) => {
      await this.receipts.remove(tx, [receipt]);
      return outbox.markWaiting(tx, lost);
    });
    state.receipts = state.receipts.filter((each) => each !== receipt);
    if (lost.length > 0) this.observe({ kind: 'lost', queue, rows: lost.length, waiting });
  }

  /** Marks what an earlier relay left unmarked on the queue, and notes where the queue ends. Returns how many rows. */
  private async catchUp(state: QueueState, nowMs: number): Promise<number> {
    const { outbox, reader } = this;
    const { queue } = state;
    const from = state.inDoubt ? state.receipts.at(-1)?.nextOffset : undefined;
    if (from !== undefined) await reader.dispatched(queue.broker);
    const { copies, max } = await this.rowsIn(queue, from ?? Number.POSITIVE_INFINITY);
    // Another database's table of the same name may have the same ids, so only the very message counts.
    const byMessageId = groupBy(copies, ({ messageId }) => messageId);
    const sent: Sent[] = [];
    for (const row of await outbox.waitingAmong([...new Set(copies.map(({ id }) => id))])) {
      const candidates = byMessageId.get(messageIdOf(outbox.name, row));
      const body = candidates && (await outbox.bodyOf(row.ref));
      const copy = body && candidates.find(({ digest }) => digest === contentDigest({ body }));
      if (copy) sent.push({ ref: row.ref, queue, offset: copy.offset });
    }
    const receipts = await outbox.db.transaction(async (tx) => {
      const { receipts } = await this.record(tx, sent, nowMs);
      const end = this.receiptFor(queue, max, max, null, nowMs);
      await this.receipts.add(tx, new Map([[end, []]]));
      return [...receipts, end];
    });
    this.remember(receipts);
    state.inDoubt = false;
    return sent.length;
  }

  /** The messages that tables of this name have in a stretch of a queue, and where the queue ends. */
  private async rowsIn(
    queue: Queue,
    from: number,
    to = Number.POSITIVE_INFINITY,
  ): Promise<{ copies: Copy[]; max: number }> {
    const { min, max } = await this.reader.range(queue);
    const copies: Copy[] = [];
    let firstMs: number | undefined;
    for await (const page of scanQueue(this.reader, queue, Math.max(from, min), Math.min(to, max))) {
      for (const message of page) {
        firstMs ??= message.storedMs;
        if (message.storedMs > firstMs + SEARCH_MS) return { copies, max };
        const id = rowIdIn(this.outbox.name, message);
        if (id === undefined) continue;
        const { messageId, queueOffset: offset, body } = message;
        copies.push({ id, messageId, offset, digest: contentDigest({ body }) });
      }
    }
    return { copies, max };
  }

  /** An account that may publish but not read still relays, at least once. */
  private isBrokersFault({ topic }: Queue, error: unknown): error is RmqtxError {
    if (!hasCode(error, 'PERMISSION_DENIED')) {
      return hasCode(error, 'BROKER_UNREACHABLE', 'BROKER_ERROR', 'TOPIC_NOT_FOUND', 'UNSUPPORTED');
    }
    // The database denies with the same code.
    if (error.message.startsWith(this.outbox.db.location)) return false;
    if (!this.deniedTopics.has(topic)) this.observe({ kind: 'unreadable', error });
    this.deniedTopics.add(topic);
    return true;
  }

  private async forget(state: QueueState, receipts: readonly Receipt[]): Promise<void> {
    await this.receipts.remove(this.outbox.db, receipts);
    state.receipts = state.receipts.filter((each) => !receipts.includes(each));
  }

  private receiptFor(
    queue: Queue,
    firstOffset: number,
    nextOffset: number,
    lastRow: string | null,
    sentMs: number,
  ): Receipt {
    // Ids keep up with the clock, so that a relay which has just lost the claim doesn't use its successor's.
    this.lastId = Math.max(this.lastId + 1, sentMs * 1000);
    return { id: this.lastId, queue, firstOffset, nextOffset, lastRow, sentMs };
  }

  private stateOf(queue: Queue): QueueState {
    const state = this.queues.get(queueName(queue)) ?? { queue, receipts: [], checkedId: 0, inDoubt: false };
    this.queues.set(queueName(queue), state);
    return state;
  }
}
