import type { Brokers } from '../../src/broker/brokers.js';
import type { Groups } from '../../src/broker/groups.js';
import { REQUEST_TIMEOUT_MS } from '../../src/broker/options.js';
import type { Reader } from '../../src/broker/reader.js';
import { discardedHalves, inOneLife, pendingHalves } from '../../src/broker/remoting/halves.js';
import { type LogSource, untilReadable } from '../../src/broker/remoting/readable.js';
import type { Topics } from '../../src/broker/topics.js';
import { RmqtxError } from '../../src/model/errors.js';
import type { Queue } from '../../src/model/queue.js';
import { HALF, OP_LAG_MS } from './broker.js';
import { Links } from './link.js';
import type { Access, Site } from './ports.js';
import type { Process } from './process.js';
import type { Entry, Replica } from './replica.js';

const CONFIGS = {
  none: {},
  disk: { flushDiskType: 'SYNC_FLUSH' },
  quorum: { enableDLegerCommitLog: 'true' },
  slave: { enableControllerMode: 'true', allAckInSyncStateSet: 'true' },
};

/** One process's way to the name servers, and its ports for all but sending. */
export class DirectPorts {
  private readonly links: Links;

  constructor(
    private readonly site: Site,
    private readonly process: Process,
    private readonly access: Access,
  ) {
    this.links = new Links(process);
  }

  named(name: string | undefined) {
    return this.site.brokers.find((broker) => broker.name === name) as Site['brokers'][number];
  }

  async listed(): Promise<Site['brokers']> {
    const { process } = this;
    await new Promise<void>((resolve) => process.step() && process.after(2, resolve));
    if (process.world.strikes('name-server-down'))
      throw new RmqtxError('BROKER_UNREACHABLE', 'no name server');
    const listed = this.site.brokers.filter(({ inRoute }) => inRoute);
    for (const broker of listed) process.brokersListed.add(broker);
    return listed;
  }

  async route(topic: string): Promise<Site['brokers']> {
    const brokers = await this.listed();
    if (brokers.length > 0 && !topic.startsWith('%')) return brokers;
    throw new RmqtxError('TOPIC_NOT_FOUND', `${topic} has no route`);
  }

  queuesOn(brokers: Site['brokers'], topic: string): Queue[] {
    const length = this.site.queuesPerBroker;
    return brokers.flatMap(({ name }) =>
      Array.from({ length }, (_, queueId) => ({ topic, broker: name, queueId })),
    );
  }

  reader(): Reader {
    const { process, site } = this;
    const inQueue = <Reply>(
      { broker, topic, queueId }: Queue,
      serve: (server: Replica, queue: Entry[]) => Reply,
    ) => this.read(broker, (server) => serve(server, server.queue(topic, queueId)));
    const connection = (broker: string) => () => this.links.to(this.named(broker));
    const reader: Reader = {
      dispatched: (broker) => untilReadable(this.logSource(broker), process),
      queues: (topic) => this.route(topic).then((brokers) => this.queuesOn(brokers, topic)),
      range: (at) => inQueue(at, (server, queue) => server.range(queue)),
      offsetAt: (at, sinceMs) =>
        inQueue(at, (server, queue) => {
          const { min, max } = server.range(queue);
          return min + queue.slice(min, max).filter(({ storedMs }) => storedMs < sinceMs).length;
        }),
      pull: async (at, offset, count, waitMs = 0) => {
        const source = connection(at.broker)();
        const page = await inQueue(at, (server, queue) => {
          const { min, max } = server.range(queue);
          const size = Math.min(count, at.topic === HALF ? 32 : site.pageSize);
          const messages = offset < min ? [] : queue.slice(offset, Math.min(max, offset + size));
          for (const message of messages) message.read = true;
          return { min, max, messages: messages as never[], source };
        });
        if (waitMs > 0 && page.messages.length === 0) await process.sleep(Math.min(waitMs, 1500));
        return page;
      },
      keptSinceMs: (at) =>
        inQueue(at, (server, queue) =>
          server.range(queue).min === 0 ? 0 : server.log[server.keptFrom].storedMs + 1,
        ),
      findByKey: (broker, topic, key) =>
        this.read(broker, (server) => {
          const matches = (entry: Entry) =>
            (entry.messageId === key || entry.keys === key) &&
            server.queue(topic, entry.queueId)[entry.queueOffset] === entry &&
            entry.visibleAtMs <= process.world.nowMs;
          return (site.indexed ? server.log.slice(server.keptFrom).filter(matches) : []) as never;
        }),
      pendingHalves: (broker, topic) => pendingHalves(reader, connection(broker), broker, topic),
      discardedHalves: (broker, topic) =>
        inOneLife(connection(broker), broker, discardedHalves(reader, broker, topic)),
      groupOffset: (group, at) =>
        inQueue(at, (server) =>
          at.topic === HALF ? server.cursor : this.named(at.broker).offsets.get(placeOf(group, at)),
        ),
    };
    return reader;
  }

  topics(): Partial<Topics> {
    const config = { type: 'TRANSACTION', readQueues: 1, writeQueues: 1, readable: true, writable: true };
    return { config: (broker) => this.ask(broker, () => config) };
  }

  brokers(): Partial<Brokers> {
    const settings = { endLagMs: OP_LAG_MS, retentionMs: 72 * 3_600_000, delayLevels: '1s' };
    return {
      list: async () =>
        (await this.listed()).map(({ name }) => ({ name, cluster: 'simulated', address: name, slaves: [] })),
      settings: (name) => this.ask(name, () => ({ ...this.named(name).schedule, ...settings }) as never),
      nowMs: (name) => this.ask(name, ({ nowMs }) => nowMs),
      producers: (name, group) =>
        this.ask(
          name,
          () => [...this.named(name).members].filter(({ groups }) => groups.has(group)) as never,
        ),
      resumeHalf: ({ broker, half }) => {
        const master = this.named(broker);
        return this.write(broker, () => master.resume(half.commitLogOffset, this.process));
      },
    };
  }

  groups(): Partial<Groups> {
    return {
      ensure: (broker) => this.ask(broker, () => {}),
      online: (broker) =>
        this.ask(broker, () => ({ clients: [], subscriptions: [], pops: false, pullsRetries: false })),
      hidesUnacknowledged: async () => false,
      handBack: (broker) => this.write(broker, () => true),
      commitOffset: (group, at, offset) =>
        this.write(at.broker, () => this.named(at.broker).offsets.set(placeOf(group, at), offset)),
      takeTurn: (broker, name, signal) => this.takeTurn(broker, name, signal),
    };
  }

  private async takeTurn(broker: string, name: string, signal: AbortSignal | undefined) {
    const { process } = this;
    const { turns } = this.named(broker);
    const link = this.links.to(this.named(broker));
    const free = () => void (turns.get(name) === link && turns.delete(name));
    // A connection ends at the broker only after the requests that were sent on it.
    link.onClose.push(() => process.world.after(REQUEST_TIMEOUT_MS, free));
    const take = () => link.alive && (turns.get(name) ?? turns.set(name, link).get(name)) === link;
    while (!(await link.ask(take))) {
      if (signal?.aborted) throw new RmqtxError('ABORTED', 'stopped while another process had the turn');
      await process.sleep(200);
    }
    let released = false;
    return {
      get held() {
        return link.alive && !released;
      },
      release: async () => {
        released = true;
        await link.ask(free).catch(() => {});
      },
    };
  }

  /** With one byte a record. As on a real broker, the backlog counts only what is confirmed. */
  private logSource(broker: string): LogSource {
    const master = this.named(broker);
    return {
      broker,
      config: () =>
        this.ask(broker, (server) => ({
          ...CONFIGS[master.waitsFor],
          brokerRole: server === master ? 'SYNC_MASTER' : 'SLAVE',
        })),
      runtime: () =>
        this.ask(broker, (server) => ({
          // DLedger counts only what its quorum has.
          commitLogMaxOffset: String(
            master.waitsFor === 'quorum' ? server.offset('confirmedAtMs') : server.log.length,
          ),
          dispatchBehindBytes: String(server.offset('confirmedAtMs') - server.offset('visibleAtMs')),
          remainHowManyDataToFlush: `${server.log.length - server.offset('confirmedAtMs')} B`,
        })),
      replicas: () =>
        this.ask(broker, (server) => ({
          inSyncSlaveNums: 1,
          haConnectionInfo: [{ inSync: true, slaveAckOffset: server.offset('confirmedAtMs') }],
        })),
      relocate: () =>
        this.listed().then(
          () => this.links.leaveFormerMaster(master),
          () => {},
        ),
    };
  }

  private ask<Reply>(broker: string, serve: (server: Replica) => Reply): Promise<Reply> {
    return this.links.to(this.named(broker)).ask(serve);
  }

  private async read<Reply>(broker: string, serve: (server: Replica) => Reply): Promise<Reply> {
    if (this.access === 'full') return this.ask(broker, serve);
    await this.ask(broker, () => {});
    throw new RmqtxError('PERMISSION_DENIED', 'reading is denied');
  }

  private async write(broker: string, accept: () => unknown): Promise<void> {
    const master = this.named(broker);
    if (!(await this.ask(broker, (server) => server === master && accept())))
      throw new RmqtxError('BROKER_ERROR', `${broker} refused the request`);
  }
}

function placeOf(group: string, { topic, queueId }: Queue): string {
  return `${group} ${topic}/${queueId}`;
}
