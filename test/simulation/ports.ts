import type { Cluster } from '../../src/broker/cluster.js';
import {
  type Check,
  type CheckFeed,
  type Handle,
  type Producer,
  tooLate,
} from '../../src/broker/producer.js';
import { RmqtxError } from '../../src/model/errors.js';
import type { Auditor } from './auditor.js';
import { type Broker, checksOf, type Member } from './broker.js';
import { DirectPorts } from './direct.js';
import { type Link, Links } from './link.js';
import type { Process } from './process.js';
import type { Entry } from './replica.js';

/** A `proxy` chooses the queue, hides the broker, and offers no reading at all. */
export type Access = 'full' | 'reading-denied' | 'proxy';

export interface Site<Kind extends Auditor = Auditor> {
  readonly brokers: readonly Broker[];
  readonly queuesPerBroker: number;
  /** The most records in one pull. */
  readonly pageSize: number;
  readonly indexed: boolean;
  /** What senders, daemons and resolve have. Reconcile and repair can always read. */
  readonly access: Access;
  readonly auditor: Kind;
  /** For a script: called between a job's end request and the write that sends it. */
  beforeEnd?: (process: Process) => void;
}

/** The ports of one process, as the remoting client offers them. */
export class Ports {
  private readonly sending: Links;
  private readonly direct: DirectPorts;

  constructor(
    private readonly site: Site,
    private readonly process: Process,
    private readonly access: Access,
  ) {
    this.sending = new Links(process);
    this.direct = new DirectPorts(site, process, access);
  }

  cluster(): Cluster {
    const { direct } = this;
    const producer = this.producer();
    const ports = {
      producer,
      reader: direct.reader(),
      topics: direct.topics(),
      groups: direct.groups(),
      brokers: direct.brokers(),
    };
    return {
      addresses: ['simulated:9876'],
      producer,
      ...(this.access !== 'proxy' && { direct: ports }),
      transport: this.access === 'proxy' ? 'grpc' : 'remoting',
      close: async () => {},
    } as Cluster;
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
        (server) =>
          server === broker &&
          !world.strikes('busy', 0.3) &&
          broker.end(half, decision, { process, excused }),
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
        site.beforeEnd?.(process);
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
        const routed = await this.direct.route(topic);
        const answers = await Promise.allSettled(
          routed.map((broker) => this.sending.to(broker).ask(() => {})),
        );
        const answering = routed.filter((_, index) => answers[index].status === 'fulfilled');
        if (answering.length === 0) throw new RmqtxError('BROKER_UNREACHABLE', 'no master answers');
        return this.direct.queuesOn(this.access === 'proxy' ? routed : answering, topic);
      },
      sendHalf: ({ event, messageId, group, queue }, done) => {
        const { topic, key: keys, body, tag, properties } = event;
        const { broker, queueId } =
          queue ?? world.random.pick(this.direct.queuesOn(this.site.brokers, topic));
        const link = this.sending.to(this.direct.named(broker));
        const half = {
          topic,
          queueId,
          messageId,
          keys,
          body,
          tag,
          properties: { ...properties },
          producerGroup: group,
          bornMs: this.process.nowMs(),
        };
        if (this.access !== 'full' && !this.process.name.startsWith('daemon'))
          this.site.auditor.halfSentBlind(half);
        link.request(
          (server) =>
            server === link.broker &&
            !world.strikes('busy') && { stored: link.broker.storeHalf(half), safe: link.broker.replicates },
          (reply) => {
            if (!reply) this.sending.leaveFormerMaster(link.broker);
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
    const members = new Map<Link, Member>();
    const join = (broker: Broker, groups: readonly string[]) => {
      const link = links.to(broker);
      const member = members.get(link) ?? {
        clientId: this.process.name,
        groups: new Set(),
        check: (half) =>
          link.push(() => {
            const handle = this.handle(link, half);
            const group = half.producerGroup as string;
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
      return link.ask((server) => {
        member.groups.clear();
        for (const group of groups) member.groups.add(group);
        if (link.alive && server === broker) broker.members.add(member);
      });
    };
    let known: readonly Broker[] = [];
    return {
      clientId: this.process.name,
      register: async (subscriptions) => {
        const joined: string[] = [];
        const failures: RmqtxError[] = [];
        const fail = (error: RmqtxError) => void failures.push(error);
        known = (await this.direct.listed().catch(fail)) ?? known;
        const groups = subscriptions.map(({ group }) => group);
        await Promise.all(
          known.map((broker) => join(broker, groups).then(() => joined.push(broker.name), fail)),
        );
        return { joined, failures };
      },
      close: async () => links.close(),
    };
  }
}
