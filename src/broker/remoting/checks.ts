import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { asRmqtxError, hasCode, type RmqtxError } from '../../model/errors.js';
import type { BrokerInfo } from '../brokers.js';
import { noBrokers } from '../brokers.js';
import type { ClusterOptions } from '../options.js';
import type { Check, CheckFeed, Membership, Subscription } from '../producer.js';
import { ping } from './broker-state.js';
import { REQUEST } from './codes.js';
import type { Connection } from './connection.js';
import { type Frame, integerField } from './frame.js';
import { type EndTemplates, endTemplates, RemotingHandle } from './handle.js';
import { Masters } from './masters.js';
import type { NameServers } from './name-servers.js';
import { checksOf, decodeRecord } from './record.js';

const MAX_CACHED_TEMPLATES = 1000;

/** Has connections of its own, since a broker registers the connection and not the client. */
export class RemotingCheckFeed implements CheckFeed {
  readonly clientId: string;
  private readonly masters: Masters;
  private readonly members = new WeakMap<Connection, { broker: string; groups: Set<string> }>();
  private readonly templates = new Map<string, EndTemplates>();
  private brokers: readonly BrokerInfo[] = [];
  private topics: readonly string[] = [];

  constructor(
    private readonly nameServers: NameServers,
    private readonly options: ClusterOptions,
    onCheck: (check: Check) => void,
    role?: string,
  ) {
    this.clientId = `${hostname()}@rmqtx-${process.pid}-${randomUUID().slice(0, 8)}${role ? `-${role}` : ''}`;
    const onRequest = (request: Frame, connection: Connection): void => {
      const check = request.code === REQUEST.check ? this.read(request, connection) : undefined;
      if (check !== undefined) onCheck(check);
    };
    this.masters = new Masters(nameServers, { ...options, onRequest });
  }

  async register(subscriptions: readonly Subscription[]): Promise<Membership> {
    const groups = new Set(subscriptions.map(({ group }) => group));
    const joined: string[] = [];
    const failures: RmqtxError[] = [];
    const failed: [broker: string, RmqtxError][] = [];
    if (subscriptions.length > 0)
      this.topics = [...new Set(subscriptions.flatMap(({ topic }) => topic || []))];
    try {
      this.brokers = await this.nameServers.brokers(this.topics);
      if (this.brokers.length === 0) failures.push(noBrokers());
    } catch (error) {
      // The brokers known so far still need their heartbeat.
      failures.push(asRmqtxError(error));
    }
    await Promise.all(
      this.brokers.map(({ name }) =>
        this.join(name, groups).then(
          () => joined.push(name),
          (error) => failed.push([name, asRmqtxError(error)]),
        ),
      ),
    );
    const matters = failed.length > 0 && joined.length > 0 ? await this.relevance() : () => true;
    failures.push(...failed.flatMap(([name, error]) => (matters(name) ? error : [])));
    return { joined: joined.sort(), failures };
  }

  async close(): Promise<void> {
    this.masters.close();
  }

  /** Several clusters are listed while some topic has no route. Then only a broker that holds a topic is missed. */
  private async relevance(): Promise<(broker: string) => boolean> {
    if (new Set(this.brokers.map(({ cluster }) => cluster)).size === 1) return () => true;
    const routes = await Promise.all(
      this.topics.map((topic) => this.nameServers.routes(topic).catch(() => [])),
    );
    return (broker) => routes.flat(2).some(({ brokerName }) => brokerName === broker);
  }

  private async join(broker: string, groups: ReadonlySet<string>): Promise<void> {
    const clientID = this.clientId;
    const connection = this.masters.connection(broker);
    const member = this.members.get(connection) ?? { broker, groups: new Set() };
    this.members.set(connection, member);
    for (const group of groups) member.groups.add(group);
    const producerDataSet = [...groups].map((groupName) => ({ groupName }));
    const body = JSON.stringify({ clientID, producerDataSet, consumerDataSet: [] });
    if (groups.size > 0) await this.masters.ask(broker, REQUEST.heartbeat, {}, { body });
    // ACL 2.0 refuses a heartbeat with no group.
    else await ping(this.masters, broker);
    for (const producerGroup of [...member.groups].filter((group) => !groups.has(group))) {
      await this.masters.ask(broker, REQUEST.unregister, { clientID, producerGroup });
      member.groups.delete(producerGroup);
    }
  }

  /** A check that can't be read gets no answer, which means unknown. */
  private read(request: Frame, connection: Connection): Check | undefined {
    const broker = this.members.get(connection)?.broker;
    if (broker === undefined) return undefined;
    try {
      // A queued check would otherwise keep its whole socket chunk alive.
      const half = decodeRecord(Buffer.from(request.body));
      const group = half.properties.PGROUP ?? '';
      const handle = new RemotingHandle(
        connection,
        this.templatesFor(broker, half.topic, group),
        integerField(request, 'tranStateTableOffset'),
        integerField(request, 'commitLogOffset'),
        half.messageId,
      );
      return { half, group, broker, checks: checksOf(half), handle };
    } catch (error) {
      if (hasCode(error, 'PROTOCOL_ERROR')) return undefined;
      throw error;
    }
  }

  private templatesFor(bname: string, topic: string, producerGroup: string): EndTemplates {
    const key = `${topic} ${producerGroup} ${bname}`;
    let templates = this.templates.get(key);
    if (templates === undefined) {
      if (this.templates.size >= MAX_CACHED_TEMPLATES) this.templates.clear();
      const fields = { topic, producerGroup, bname, fromTransactionCheck: true } as const;
      templates = endTemplates(fields, this.options.credentials);
      this.templates.set(key, templates);
    }
    return templates;
  }
}
