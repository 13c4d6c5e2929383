import { originOf, recordsSince, retryTopicOf } from '../../broker/retries.js';
import { asRmqtxError } from '../../model/errors.js';
import { type Queue, queueName } from '../../model/queue.js';
import { Inbox } from '../../store/inbox/inbox.js';
import { Positions } from '../../store/inbox/positions.js';
import type { BrokerGroup } from './group.js';
import type { Run } from './types.js';

interface Entry {
  readonly queue: Queue;
  next: number;
  reported?: number;
}

/**
 * Copies recorded positions to the broker, for reconcile and the tools that show a group's lag. As with a Java
 * consumer, an offset stays at the first message that is not done with. A failure holds up nothing.
 */
export class Progress {
  private readonly entries = new Map<string, Entry>();
  private readonly introduced = new Map<string, Promise<void>>();
  private reporting: Promise<unknown> | undefined;
  private failing = false;

  constructor(
    private readonly run: Run,
    private readonly group: BrokerGroup,
    private readonly inbox: Inbox,
  ) {}

  note(queue: Queue, next: number): void {
    const entry = this.entries.get(queueName(queue));
    if (entry === undefined) this.entries.set(queueName(queue), { queue, next });
    else entry.next = next;
  }

  /** The queue is no longer this member's. */
  forget(name: string): void {
    this.entries.delete(name);
  }

  report(): Promise<unknown> {
    this.reporting ??= this.reportAll().finally(() => {
      this.reporting = undefined;
    });
    return this.reporting;
  }

  async finish(): Promise<void> {
    await this.reporting;
    await this.report();
  }

  private async reportAll(): Promise<void> {
    // Taken first, so that each failure before these positions is in the ledger when it is read.
    const behind = [...this.entries].flatMap(([name, entry]) =>
      entry.reported === entry.next ? [] : [{ name, entry, next: entry.next }],
    );
    if (behind.length === 0) return;
    const open = this.inbox.failures.firstOpenOffsets();
    const results = await Promise.allSettled(
      behind.map(async ({ name, entry, next }) =>
        this.reportOne(entry, Math.min(next, (await open).get(name) ?? next)),
      ),
    );
    const failed = results.find((result) => result.status === 'rejected');
    if (failed && !this.failing) this.run.observe({ kind: 'unreported', error: asRmqtxError(failed.reason) });
    this.failing = failed !== undefined;
  }

  private async reportOne(entry: Entry, done: number): Promise<void> {
    const { group, introduced } = this;
    const { queue } = entry;
    const offset = queue.topic === retryTopicOf(this.run.group) ? await this.doneByAll(entry, done) : done;
    if (offset === entry.reported) return;
    // An account that may only consume can't create the group, and may not need to.
    if (!introduced.has(queue.broker))
      introduced.set(
        queue.broker,
        group.introduce(queue.broker).catch(() => {}),
      );
    await introduced.get(queue.broker);
    try {
      await group.direct.groups.commitOffset(this.run.group, queue, offset);
      entry.reported = offset;
    } catch (error) {
      introduced.delete(queue.broker);
      throw error;
    }
  }

  /** The group's other topics share this retry queue, and the offset must not pass a retry that one still needs. */
  private async doneByAll({ queue, reported }: Entry, done: number): Promise<number> {
    const { reader } = this.group.direct;
    const { topic, group } = this.run;
    const { db } = this.inbox;
    const offset = reported ?? (await reader.groupOffset(group, queue)) ?? 0;
    if (offset >= done) return done;
    for await (const message of recordsSince(reader, queue, { offset })) {
      const origin = originOf(message, group);
      if (message.queueOffset >= done) break;
      if (origin === topic) continue;
      const other = await Inbox.lookUp(db, origin, group);
      const [position] = other ? await new Positions(db, other.id, origin, '').known([queue]) : [];
      if ((position?.next ?? 0) <= message.queueOffset) return message.queueOffset;
    }
    return done;
  }
}
