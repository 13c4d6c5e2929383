import type { Direct } from '../../broker/cluster.js';
import type { Message } from '../../broker/message.js';
import { unlessDenied } from '../../broker/reader.js';
import { originOf, popRetryQueues, pullRetryQueues, replayOf, retryTopicOf } from '../../broker/retries.js';
import { readRetries } from '../../inspect/group-failures.js';
import { asRmqtxError, hasCode, RmqtxError } from '../../model/errors.js';
import { type Queue, queueName } from '../../model/queue.js';
import { readableBody } from '../../store/inbox/envelope.js';
import type { Failures } from '../../store/inbox/failures.js';
import { isOutage } from '../../util/retry.js';
import { plural } from '../../util/text.js';
import type { Arrival, Run } from './types.js';

const RECHECK_RETRIES_MS = 1000;

/** A message from one of the group's retry topics, unless it is another topic's or only closes a dead letter. */
export function retryArrival(
  { topic, group }: Run,
  message: Message,
  lane: unknown,
  queue?: Queue,
): Arrival[] {
  const replay = replayOf(message);
  if (replay?.applied || (queue !== undefined && originOf(message, group) !== topic)) return [];
  return [{ message, lane, queue, replays: replay?.letterId }];
}

export function sharedGroup(group: string, clients: readonly string[]): RmqtxError {
  const message = `group ${group} has ${plural(clients.length, 'other client')} online, such as ${clients[0]}`;
  return new RmqtxError('USAGE', `${message}; rmqtx would take their messages, or repeat their work`, {
    hint: 'stop them first, or use another --group; to look at the messages, leave out --group',
  });
}

/** The consumer's group as the brokers know it. */
export class BrokerGroup {
  private brokers: readonly string[] = [];
  private retriesDueUntilMs = Number.NEGATIVE_INFINITY;
  private publishing: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly run: Run,
    readonly direct: Direct,
    /** Whether a proxy delivers the topic and its pop retries. */
    private readonly pops: boolean,
  ) {}

  /** Makes the group known to a broker, as its first heartbeat would. */
  async introduce(broker: string): Promise<void> {
    const { groups, topics } = this.direct;
    await groups.ensure(broker, this.run.group);
    // mqadmin and the dashboard find a group's brokers through the route of its retry topic.
    const topic = retryTopicOf(this.run.group);
    if ((await topics.config(broker, topic)) !== undefined) return;
    await topics.put(broker, topic, {
      type: undefined,
      readQueues: 1,
      writeQueues: 1,
      readable: true,
      writable: true,
    });
  }

  async topicQueues(): Promise<Queue[]> {
    const queues = sorted(await this.direct.reader.queues(this.run.topic));
    this.brokers = [...new Set(queues.map(({ broker }) => broker))];
    return queues;
  }

  /** What is to be read by offset, in an order that every member arrives at; and the clients that would read it too. */
  async queues(): Promise<{ queues: Queue[]; others: string[] }> {
    const { reader, groups } = this.direct;
    const { topic, group } = this.run;
    const own = await this.topicQueues();
    const [online, retries] = await Promise.all([
      this.onEachBroker((broker) => unlessDenied(groups.online(broker, group))),
      this.onEachBroker(async (broker) => {
        const pulled = await pullRetryQueues(reader, group, [broker]);
        if (!this.pops) return [...pulled, ...(await popRetryQueues(reader, group, [topic], [broker]))];
        // An offset there would make the group look like one that pulls.
        const ranges = await Promise.all(pulled.map((queue) => reader.range(queue)));
        return pulled.filter((_, index) => ranges[index]?.max !== 0);
      }),
    ]);
    const rivals = online.flatMap((each) => (each && (!this.pops || each.pullsRetries) ? each.clients : []));
    const distinct = new Map(retries.flat().map((queue) => [queueName(queue), queue]));
    return {
      queues: [...(this.pops ? [] : own), ...sorted([...distinct.values()])],
      others: [...new Set(rivals.map(({ clientId }) => clientId))],
    };
  }

  /** Whether the broker has yet to hand back a message that one of the group's consumers failed on. */
  async hasRetriesDue(): Promise<boolean> {
    const { clock, topic, group, signal, observe } = this.run;
    if (clock.elapsedMs() < this.retriesDueUntilMs) return true;
    let count = 0;
    try {
      const query = { group, topics: [topic], brokers: this.brokers, signal };
      // What has reached a retry topic is read from there, and a proxy needs just one more poll for it.
      for await (const { stage, message } of readRetries({ ...this.direct, clock }, query))
        if (stage !== 'queued' || (this.pops && message.topic !== retryTopicOf(group))) count++;
    } catch (error) {
      if (signal.aborted) return true;
      if (!hasCode(error, 'PERMISSION_DENIED', 'BROKER_ERROR')) throw error;
      observe({ kind: 'unread', error });
    }
    if (count === 0) return false;
    observe({ kind: 'retries-due', count });
    this.retriesDueUntilMs = clock.elapsedMs() + RECHECK_RETRIES_MS;
    return true;
  }

  /**
   * Copies parked messages to the dead-letter topic, where whoever lacks this ledger can see them, and tells of
   * those that were applied after all. A failure holds up nothing: they are still owed at the next call.
   */
  publishParked(failures: Failures): Promise<unknown> {
    const { clock, topic, group, observe } = this.run;
    const newId = (): string => `${clock.nowMs()}-${Math.floor(clock.random() * 2 ** 48).toString(16)}`;
    const publish = async (): Promise<void> => {
      for (
        let owed = await failures.owedLetters(newId);
        owed.length > 0;
        owed = await failures.owedLetters(newId)
      ) {
        for (const letter of owed) {
          const { id: letterId, message, applied } = letter;
          const to = applied ? (this.pops ? 'pop' : 'pull') : 'dead-letters';
          // Any broker will do, so one that is down or read-only is soon passed by.
          const broker = this.brokers[Math.floor(clock.random() * this.brokers.length)] as string;
          if (readableBody(message) !== null)
            await this.direct.groups.handBack(broker, group, [{ message, topic, to, letterId, applied }]);
          await failures.letterSent(letter);
        }
      }
    };
    this.publishing = this.publishing
      .then(publish)
      .catch((error: unknown) => observe({ kind: 'unreported', error: asRmqtxError(error) }));
    return this.publishing;
  }

  /** A broker that is away holds up only its own queues, and says so there. */
  private async onEachBroker<Result>(ask: (broker: string) => Promise<Result>): Promise<Result[]> {
    const results = await Promise.allSettled(this.brokers.map(ask));
    return results.flatMap((result) => {
      if (result.status === 'fulfilled') return [result.value];
      if (!isOutage(result.reason)) this.run.observe({ kind: 'unread', error: asRmqtxError(result.reason) });
      return [];
    });
  }
}

function sorted(queues: readonly Queue[]): Queue[] {
  return queues.toSorted((a, b) => (queueName(a) < queueName(b) ? -1 : 1));
}
