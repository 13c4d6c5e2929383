import type { BrokerInfo, BrokerSettings, Brokers, ProducerConnection } from '../brokers.js';
import type { HalfRecord } from '../reader.js';
import { ping, readRuntime, readSettings } from './broker-state.js';
import { PERMISSION, REPLY, REQUEST } from './codes.js';
import { jsonBody } from './frame.js';
import type { Masters } from './masters.js';
import type { NameServers } from './name-servers.js';

export class RemotingBrokers implements Brokers {
  constructor(
    private readonly nameServers: NameServers,
    private readonly masters: Masters,
  ) {}

  list(topics?: readonly string[]): Promise<readonly BrokerInfo[]> {
    return this.nameServers.brokers(topics);
  }

  ping(broker: string): Promise<void> {
    return ping(this.masters, broker);
  }

  settings(broker: string): Promise<BrokerSettings> {
    return readSettings(this.masters, broker);
  }

  /** Its start time plus its uptime, which it gives in whole seconds. */
  async nowMs(broker: string): Promise<number | undefined> {
    const { bootTimestamp, runtime } = await readRuntime(this.masters, broker);
    const parts =
      runtime
        ?.replace(/(?<=\d),(?=\d)/g, '')
        .match(/\d+/g)
        ?.map(Number) ?? [];
    const [days = 0, hours = 0, minutes = 0, seconds = Number.NaN] = parts;
    const nowMs = Number(bootTimestamp) + (((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 1000 + 500;
    return Number.isNaN(nowMs) ? undefined : nowMs;
  }

  async logEnd(broker: string, slave?: string): Promise<number> {
    return Number((await readRuntime(this.masters, broker, slave)).commitLogMaxOffset);
  }

  /** Every broker has a topic of its own name, whose route shows the broker's permission. */
  async isDrained(broker: string): Promise<boolean> {
    const { read, write } = PERMISSION;
    return (await this.nameServers.routes(broker))
      .flat()
      .some(({ perm }) => (perm & (read | write)) === read);
  }

  async producers(broker: string, producerGroup: string): Promise<readonly ProducerConnection[]> {
    // A group with no member is reported as a general error.
    const acceptRemark = 'the producer group[';
    const reply = await this.masters.ask(broker, REQUEST.producers, { producerGroup }, { acceptRemark });
    if (reply.code !== REPLY.ok) return [];
    type Member = { clientId: string; clientAddr: string; language: string };
    const { connectionSet = [] } = jsonBody<{ connectionSet?: Member[] }>(reply);
    return connectionSet.map(({ clientId, clientAddr, language }) => ({
      clientId,
      address: clientAddr,
      language,
    }));
  }

  async resumeHalf({ broker, half }: HalfRecord): Promise<void> {
    // An offset id is a store host, which the broker ignores, and then the commit-log offset.
    const msgId = half.commitLogOffset.toString(16).toUpperCase().padStart(32, '0');
    await this.masters.ask(broker, REQUEST.resumeHalf, { msgId, topic: half.topic });
  }
}
