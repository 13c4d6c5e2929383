import { REPLY, REQUEST } from '../broker/remoting/codes.js';
import { Connection } from '../broker/remoting/connection.js';
import { type Frame, jsonBody } from '../broker/remoting/frame.js';
import type { Fields } from '../broker/remoting/request.js';
import { FIRST_BROKER } from './members.js';
import type { LocalClusterOptions } from './options.js';
import { accepts } from './ports.js';

const UPDATE_BROKER_CONFIG = 25;
const SYNC_STATE_SET = 1006;
const READ_AND_WRITE = 6;

export async function expectListener(port: number): Promise<void> {
  if (!(await accepts(port))) throw new Error(`nothing listens on port ${port}`);
}

/** Throws unless the broker answers and the name server lists it. */
export async function expectRegistration(
  namesrv: string,
  broker: string,
  options: LocalClusterOptions,
): Promise<void> {
  // A new broker usually registers 10 seconds late, but at once when its permission is set.
  const permission = options.brokerSettings?.brokerPermission ?? READ_AND_WRITE;
  await ask(broker, options, UPDATE_BROKER_CONFIG, {}, `brokerPermission=${permission}`);
  const brokers = await ask(namesrv, options, REQUEST.clusterInfo);
  // By port, since a broker can be told to advertise another host.
  const port = broker.slice(broker.lastIndexOf(':'));
  if (!brokers.body.includes(`${port}"`)) throw new Error(`the name server does not list ${broker}`);
}

export interface Roles {
  readonly master: string;
  /** Those that the name server lists and that copy the master's log. */
  readonly slaves: readonly string[];
}

/** Which addresses serve the replicated broker now. Throws while it has no master. */
export async function rolesOf(
  { namesrv, controller }: { namesrv: string; controller: string | undefined },
  options: LocalClusterOptions = {},
): Promise<Roles> {
  type Listed = { brokerAddrTable: Record<string, { brokerAddrs: Record<string, string> }> };
  const { brokerAddrTable } = jsonBody<Listed>(await ask(namesrv, options, REQUEST.clusterInfo));
  const { 0: master, ...others } = brokerAddrTable[FIRST_BROKER]?.brokerAddrs ?? {};
  if (master === undefined) throw new Error(`${FIRST_BROKER} has no master`);
  const slaves = Object.values(others);
  if (controller !== undefined) {
    type Sets = { replicasInfoTable: Record<string, { inSyncReplicas: { brokerAddress: string }[] }> };
    const sets = jsonBody<Sets>(
      await ask(controller, options, SYNC_STATE_SET, {}, JSON.stringify([FIRST_BROKER])),
    );
    const inSync = sets.replicasInfoTable[FIRST_BROKER]?.inSyncReplicas.map((each) => each.brokerAddress);
    return { master, slaves: slaves.filter((slave) => inSync?.includes(slave)) };
  }
  if (options.replicas === 'dledger') return { master, slaves };
  // 4.9 doesn't tell.
  const status = await ask(master, options, REQUEST.replicaStatus);
  const connected =
    status.code !== REPLY.ok || jsonBody<{ haConnectionInfo?: object[] }>(status).haConnectionInfo?.length;
  return { master, slaves: connected ? slaves : [] };
}

export async function ask(
  address: string,
  { credentials, tls }: LocalClusterOptions,
  code: number,
  fields: Fields = {},
  body?: string,
): Promise<Frame> {
  const connection = new Connection(address, { credentials, tls });
  try {
    return await connection.request(code, fields, body);
  } finally {
    connection.close();
  }
}
