import type { Cluster, Direct } from '../../src/broker/cluster.js';
import {
  type Check,
  type CheckFeed,
  type Handle,
  type Producer,
  tooLate,
} from '../../src/broker/producer.js';
import type { Reader } from '../../src/broker/reader.js';
import { discardedHalves, pendingHalves } from '../../src/broker/remoting/halves.js';
import { RmqtxError } from '../../src/model/errors.js';
import type { Queue } from '../../src/model/queue.js';
import type { Auditor } from './auditor.js';
import { type Broker, checksOf, type Entry, HALF, type Member } from './broker.js';
import { type Link, Links } from './link.js';
import type { Process } from './process.js';

/** A `proxy` chooses the queue, hides the broker, and offers no reading at all. */
export type Access = 'full' | 'reading-denied' | 'proxy';

export interface Site {
  readonly brokers: readonly Broker[];
  readonly queuesPerBroker: number;
  /** The most records in one pull. */
  readonly pageSize: number;
  readonly indexed: boolean;
  /** What senders, daemons and resolve have. Reconcile and repair can always read. */
  readonly access: Access;
  readonly auditor: Auditor;
}

/** The ports of one process, as the remoting client offers them. */
export class Ports {
  private readonly sending: Links;
  private readonly reading: Links;

  constructor(
    private readonly site: Site,
    private readonly process: Process,
    private readonly access: Access,
  ) {
    this.sending = new Links(process);
    this.reading = new Links(process);
  }

  cluster(): Cluster {
    return {
      addresses: ['simulated:9876'],
      producer: this.producer(),
      ...(this.access !== 'proxy' && { direct: this.direct() }),
      transport: this.access === 'proxy' ? 'grpc' : 'remoting',
      close: async () => {},
    } as Cluster;
  }

  private named(name: string | undefined): Broker {
    return this.site.brokers.find((broker) => broker.name === name) as Broker;
  }

  private async listed(): Promise<Broker[]> {
    const { process } = this;
    await new Promise<void>((resolve) => process.step() && process.after(2, resolve));
    if (process.world.strikes('name-server-down'))
      throw new RmqtxError('BROKER_UNREACHABLE', 'no name server');
    return this.site.brokers.filter(({ inRoute }) => inRoute);
  }

  private async route(topic: string): Promise<Broker[]> {
    const brokers = await this.listed();
    if (brokers.length === 0) throw new RmqtxError('TOPIC_NOT_FOUND', `${topic} has no route`);
    return brokers;
  }

  private queuesOn(brokers: readonly Broker[], topic: string): Queue[] {
    const length = this.site.queuesPerBroker;
    return brokers.flatMap(({ name }) =>
      Array.from({ length }, (_, queueId) => ({ topic, broker: name, queueId })),
    );
  }

  private handle(link: Link, half: Entry): Handle {
    const { process, site } = this;
    const { world } = process;
    const { broker } = link;
    const write: Handle['end'] = (decision, done) => {
      world.log(process.name, () => `sends ${decision} for ${half.keys} to ${broker.name}`);
      const onLastChecks = checksOf(half) >= broker.schedule.checkMax - 1;
      const mayHaveExpired = site.brokers.some((each) => each.keptFrom > 0);
      const excused = this.access !== 'full' || (onLastChecks && mayHaveExpired);
      site.auditor.endSent(half, decision);
      const refusal = { kind: 'failed', error: new RmqtxError('BROKER_ERROR', 'end refused') } as const;
      link.request(
        () => !world.strikes('busy', 0.3) && broker.end(half, decision, excused),
        (accepted) => done(accepted ? { kind: 'acknowledged' } : refusal),
        (error) => done({ kind: 'failed', error }),
        world.strikes('troubled-end') ? 10 / process.exposure : 1,
      );
    };
    return {
      get alive() {
        return link.alive;
      },
      end: (decision, done, sendBy) => {
        if (world.strikes('pause-before-write')) process.pauseAtRandom();
        // Requests are written at the end of the turn, and a pause can come first.
        process.after(0, () => {
          if (sendBy?.passed()) {
            world.count('stale end');
            return done({ kind: 'failed', error: tooLate(), unsent: true });
          }
          write(decision, done);
        });
      },
    };
  }

  private producer(): Producer {
    const { world } = this.process;
    const producer: Partial<Producer> = {
      groupFor: (_topic, wanted) => wanted,
      queues: async (topic) => {
        const routed = await this.route(topic);
        const answers = await Promise.allSettled(routed.map((broker) => this.sending.ask(broker, () => {})));
        const answering = routed.filter((_, index) => answers[index].status === 'fulfilled');
        if (answering.length === 0) throw new RmqtxError('BROKER_UNREACHABLE', 'no master answers');
        return this.queuesOn(this.access === 'proxy' ? routed : answering, topic);
      },
      sendHalf: ({ event, messageId, group, queue }, done) => {
        const { topic, key: keys, body, tag } = event;
        const { broker, queueId } = queue ?? world.random.pick(this.queuesOn(this.site.brokers, topic));
        const link = this.sending.to(this.named(broker));
        const half = { topic, queueId, messageId, keys, body, tag, properties: { PGROUP: group } };
        if (this.access !== 'full' && !this.process.name.startsWith('daemon'))
          this.site.auditor.halfSentBlind(half);
        link.request(
          () =>
            !world.strikes('busy') && { stored: link.broker.storeHalf(half), safe: link.broker.replicates },
          (reply) => {
            if (!reply) return done({ kind: 'busy', error: new RmqtxError('BROKER_ERROR', 'busy') });
            const handle = this.handle(link, reply.stored);
            if (reply.safe && !world.strikes('unsafe')) return done({ kind: 'stored', handle });
            done({ kind: 'unsafe', handle, error: new RmqtxError('BROKER_ERROR', 'not flushed or copied') });
          },
          (error, sent) => done({ kind: sent ? 'uncertain' : 'refused', error }),
        );
      },
      openChecks: (onCheck) => this.feed(onCheck),
    };
    return producer as Producer;
  }

  private feed(onCheck: (check: Check) => void): CheckFeed {
    const links = new Links(this.process);
    this.process.onExit.push(() => links.close());
    const members = new Map<Link, Member>();
    const join = (broker: Broker, groups: readonly string[]) => {
      const link = links.to(broker);
      const member = members.get(link) ?? {
        groups: new Set(),
        check: (half) =>
          link.push(() => {
            const handle = this.handle(link, half);
            const group = half.properties.PGROUP;
            onCheck({
              half: half as never,
              group,
              broker: this.access === 'proxy' ? undefined : broker.name,
              checks: checksOf(half),
              handle,
            });
          }),
      };
      if (!members.has(link)) link.onClose.push(() => broker.members.delete(member));
      members.set(link, member);
      return links.ask(broker, () => {
        member.groups.clear();
        for (const group of groups) member.groups.add(group);
        if (link.alive) broker.members.add(member);
      });
    };
    let known: readonly Broker[] = [];
    return {
      register: async (subscriptions) => {
        const joined: string[] = [];
        const failures: RmqtxError[] = [];
        const fail = (error: RmqtxError) => void failures.push(error);
        known = (await this.listed().catch(fail)) ?? known;
        const groups = subscriptions.map(({ group }) => group);
        await Promise.all(
          known.map((broker) => join(broker, groups).then(() => joined.push(broker.name), fail)),
        );
        return { joined, failures };
      },
      close: async () => links.close(),
    };
  }

  private reader(): Reader {
    const { process, site } = this;
    const read = <Reply>(broker: Broker, serve: () => Reply) =>
      this.access === 'full'
        ? this.reading.ask(broker, serve)
        : this.reading
            .ask(broker, () => {})
            .then(() => Promise.reject(new RmqtxError('PERMISSION_DENIED', 'reading is denied')));
    const ask = <Reply>(
      { broker: name, topic, queueId }: Queue,
      serve: (broker: Broker, queue: Entry[]) => Reply,
    ) => {
      const broker = this.named(name);
      return read(broker, () => serve(broker, broker.queue(topic, queueId)));
    };
    const dispatched = async (name: string) => {
      const broker = this.named(name);
      const readyAtMs = await this.reading.ask(broker, () => broker.log.at(-1)?.visibleAtMs ?? 0);
      await new Promise<void>((resolve) => process.after(readyAtMs - process.world.nowMs, resolve));
    };
    const reader: Reader = {
      dispatched,
      queues: (topic) => this.route(topic).then((brokers) => this.queuesOn(brokers, topic)),
      range: (at) => ask(at, (broker, queue) => broker.range(queue)),
      offsetAt: (at, sinceMs) =>
        ask(at, (broker, queue) => {
          const { min, max } = broker.range(queue);
          return min + queue.slice(min, max).filter(({ storedMs }) => storedMs < sinceMs).length;
        }),
      pull: (at, offset, count) => {
        const source = this.reading.to(this.named(at.broker));
        return ask(at, (broker, queue) => {
          const { min, max } = broker.range(queue);
          const size = Math.min(count, at.topic === HALF ? 32 : site.pageSize);
          const messages = offset < min ? [] : queue.slice(offset, Math.min(max, offset + size));
          for (const message of messages) message.read = true;
          return { min, max, messages: messages as never, nextOffset: offset + messages.length, source };
        });
      },
      keptSinceMs: (at) =>
        ask(at, (broker, queue) =>
          broker.range(queue).min === 0 ? 0 : broker.log[broker.keptFrom].storedMs + 1,
        ),
      findByKey: (name, topic, key) => {
        const broker = this.named(name);
        const matches = (entry: Entry) =>
          (entry.messageId === key || entry.keys === key) &&
          entry.queue === broker.queue(topic, entry.queueId) &&
          entry.visibleAtMs <= process.world.nowMs;
        return read(
          broker,
          () => (site.indexed ? broker.log.slice(broker.keptFrom).filter(matches) : []) as never,
        );
      },
      pendingHalves: (broker, topic) =>
        pendingHalves(reader, () => this.reading.to(this.named(broker)), broker, topic),
      discardedHalves: (broker, topic) => discardedHalves(reader, broker, topic),
      groupOffset: (_group, at) => ask(at, (broker) => (at.topic === HALF ? broker.cursor : undefined)),
    };
    return reader;
  }

  private direct(): Direct {
    const ask = <Reply>(name: string, serve: (broker: Broker) => Reply) =>
      this.reading.ask(this.named(name), () => serve(this.named(name)));
    return {
      reader: this.reader(),
      topics: { config: (name) => ask(name, () => ({ type: 'TRANSACTION' })) },
      brokers: {
        list: async () =>
          (await this.listed()).map(({ name }) => ({ name, cluster: 'simulated', address: name })),
        settings: (name) => ask(name, ({ schedule }) => schedule),
        nowMs: (name) => ask(name, ({ nowMs }) => nowMs),
      },
    } as never;
  }
}
