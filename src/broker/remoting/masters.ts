import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { RmqtxError } from '../../model/errors.js';
import { systemClock } from '../../util/clock.js';
import { mapAddress } from '../address.js';
import type { ClusterOptions } from '../options.js';
import { REPLY, REQUEST } from './codes.js';
import { Connection, type ConnectionOptions } from './connection.js';
import type { Frame } from './frame.js';
import type { NameServers } from './name-servers.js';
import { isDenial, refusal } from './refusal.js';
import type { Fields } from './request.js';
import type { Target } from './socket.js';

interface AskOptions {
  readonly body?: string;
  /** Reply codes besides success that the caller handles. */
  readonly accept?: readonly number[];
  /** Some answers come as a general error, and only the start of the remark tells them from a real one. */
  readonly acceptRemark?: string;
  readonly timeoutMs?: number;
}

const RETRY_PAUSES_MS = [50, 200, 500, 1000, 2000];

/** A shed request never ran. Runtime info fails until a broker that has just started takes its first sample. */
function isTooEarly(code: number, reply: Frame): boolean {
  return (
    reply.code === REPLY.busy || (code === REQUEST.runtimeInfo && reply.remark.includes('NoSuchElement'))
  );
}

function isAccepted(reply: Frame, { accept, acceptRemark }: AskOptions): boolean {
  if (acceptRemark !== undefined && reply.remark.startsWith(acceptRemark)) return true;
  return accept?.includes(reply.code) === true && !isDenial(reply);
}

/** One connection to each broker's master, opened on first use and replaced when it dies. */
export class Masters {
  private readonly connections = new Map<string, Connection>();
  private readonly shared = new Map<string, { reply: Promise<Frame>; sent: boolean }>();
  private readonly closing = new AbortController();

  constructor(
    private readonly nameServers: NameServers,
    private readonly options: ConnectionOptions & ClusterOptions,
  ) {
    // Every pull of a scan may be waiting to retry.
    setMaxListeners(0, this.closing.signal);
  }

  connection(broker: string): Connection {
    const held = this.connections.get(broker);
    if (held?.alive && !this.moved(broker, held)) return held;
    held?.close();
    const connection = new Connection(this.locate(broker, held !== undefined), this.options);
    this.connections.set(broker, connection);
    if (this.closing.signal.aborted) connection.close();
    return connection;
  }

  /** Throws unless the reply is a success or accepted. */
  ask(broker: string, code: number, fields: Fields = {}, options: AskOptions = {}): Promise<Frame> {
    return this.askOn(() => this.connection(broker), code, fields, options);
  }

  /** On a connection of its own, which lasts for this request. */
  async askSlave(broker: string, advertised: string, code: number): Promise<Frame> {
    const connection = new Connection(this.targetOf(`a slave of ${broker}`, advertised), this.options);
    return this.askOn(() => connection, code, {}, {}).finally(() => connection.close());
  }

  /** For a request that costs the broker much. One is out at a time, and all who ask meanwhile share the next. */
  askShared(broker: string, code: number): Promise<Frame> {
    const name = `${code} ${broker}`;
    const last = this.shared.get(name);
    if (last?.sent === false) return last.reply;
    const send = (): Promise<Frame> => {
      next.sent = true;
      return this.ask(broker, code);
    };
    const next = { reply: Promise.resolve(last?.reply).then(send, send), sent: false };
    this.shared.set(name, next);
    return next.reply;
  }

  close(): void {
    this.closing.abort();
    for (const connection of this.connections.values()) connection.close();
  }

  private async askOn(
    connect: () => Connection,
    code: number,
    fields: Fields,
    options: AskOptions,
  ): Promise<Frame> {
    for (let tries = 0; ; tries++) {
      const connection = connect();
      const reply = await connection.request(code, fields, options.body, options.timeoutMs);
      if (reply.code === REPLY.ok || isAccepted(reply, options)) return reply;
      const pauseMs = isTooEarly(code, reply) ? RETRY_PAUSES_MS[tries] : undefined;
      if (pauseMs === undefined) throw refusal(connection.target, { code, fields }, reply);
      await systemClock.sleep(pauseMs, this.closing.signal);
    }
  }

  /** After a failover the old master may stay connected, as a slave. */
  private moved(broker: string, { target }: Connection): boolean {
    const known = this.nameServers.knownMaster(broker);
    return target.advertised !== undefined && known !== undefined && known !== target.advertised;
  }

  private async locate(broker: string, afresh: boolean): Promise<Target> {
    const names = this.nameServers;
    if (names.knownMaster(broker) === undefined) {
      await names.brokers();
    } else if (afresh) {
      // Brokers outlive their name servers, so the last known address is still worth a try.
      const lookup = names.brokers().catch(() => {});
      await Promise.race([lookup, sleep(1000, undefined, { ref: false })]);
    }
    const advertised = names.knownMaster(broker);
    if (advertised === undefined) {
      throw new RmqtxError('BROKER_UNREACHABLE', `the name servers list no master for broker ${broker}`, {
        hint: 'start its master, and check its namesrvAddr',
      });
    }
    return this.targetOf(`broker ${broker}`, advertised);
  }

  private targetOf(name: string, advertised: string): Target {
    const address = mapAddress(advertised, this.options.addressMap);
    return {
      address,
      advertised,
      label: `${name} at ${address}${address === advertised ? '' : ` (advertised as ${advertised})`}`,
      hint: `check that it is running. Behind Docker or NAT, set its brokerIP1 to an address that this machine can reach, or add --address-map ${advertised}=HOST:PORT`,
    };
  }
}
