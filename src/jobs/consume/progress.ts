import type { Direct } from '../../broker/cluster.js';
import { asRmqtxError, type RmqtxError } from '../../model/errors.js';
import { type Queue, queueName } from '../../model/queue.js';

/** Makes the group known to a broker, as its first heartbeat would. */
export async function introduceGroup(direct: Direct, broker: string, group: string): Promise<void> {
  await direct.groups.ensure(broker, group);
  // mqadmin and the dashboard find a group's brokers through the route of its retry topic.
  const topic = `%RETRY%${group}`;
  if ((await direct.topics.config(broker, topic)) !== undefined) return;
  await direct.topics.put(broker, topic, {
    type: undefined,
    readQueues: 1,
    writeQueues: 1,
    readable: true,
    writable: true,
  });
}

/** Copies recorded positions to the broker, for the tools that show a group's lag. A failure holds up nothing. */
export class Progress {
  private readonly unreported = new Map<string, { queue: Queue; offset: number }>();
  private readonly introduced = new Map<string, Promise<void>>();
  private reporting: Promise<unknown> | undefined;
  private failing = false;

  constructor(
    private readonly direct: Direct,
    private readonly group: string,
    private readonly onFailure: (error: RmqtxError) => void,
  ) {}

  note(queue: Queue, offset: number): void {
    this.unreported.set(queueName(queue), { queue, offset });
  }

  report(): Promise<unknown> {
    this.reporting ??= Promise.all([...this.unreported].map((entry) => this.reportOne(...entry))).finally(
      () => {
        this.reporting = undefined;
      },
    );
    return this.reporting;
  }

  async finish(): Promise<void> {
    await this.reporting;
    await this.report();
  }

  private async reportOne(name: string, entry: { queue: Queue; offset: number }): Promise<void> {
    const { direct, group, introduced } = this;
    const { queue, offset } = entry;
    // An account that may only consume can't create the group, and may not need to.
    if (!introduced.has(queue.broker))
      introduced.set(
        queue.broker,
        introduceGroup(direct, queue.broker, group).catch(() => {}),
      );
    await introduced.get(queue.broker);
    try {
      await direct.groups.commitOffset(group, queue, offset);
      if (this.unreported.get(name) === entry) this.unreported.delete(name);
      this.failing &&= this.unreported.size > 0;
    } catch (error) {
      introduced.delete(queue.broker);
      if (!this.failing) this.onFailure(asRmqtxError(error));
      this.failing = true;
    }
  }
}
