import type { BrokerInfo, BrokerSettings, Replication } from '../../broker/brokers.js';
import { messageOf } from '../../model/errors.js';
import { pollUntil } from '../../util/retry.js';
import { plural } from '../../util/text.js';
import type { Ports } from '../context.js';
import { type Diagnosis, fail, ok, span, warn } from './diagnosis.js';

/** A sound slave copies within milliseconds. A DLedger follower hears of a commit within a second. */
const CATCH_UP_MS = 3000;

const WAIT_FOR_SLAVE: Readonly<Record<Replication['kind'], string>> = {
  fixed: 'set brokerRole=SYNC_MASTER on the master, and on 5.x also totalReplicas=2 and inSyncReplicas=2',
  controller: 'set allAckInSyncStateSet=true on every replica',
  dledger: 'run three replicas',
};

/** What a broker's settings and its slaves let it lose. */
export async function checkReplicas(
  ports: Ports,
  broker: BrokerInfo,
  settings: BrokerSettings,
): Promise<Diagnosis[]> {
  const slaves = await Promise.all(broker.slaves.map((slave) => checkSlave(ports, broker.name, slave)));
  const copying = slaves.filter(({ status }) => status === 'ok').length;
  return [
    judgeReplication(broker, settings.replication),
    ...slaves,
    judgeFlush(broker.name, settings, copying),
  ];
}

export async function checkDrained({ brokers }: Ports, broker: string): Promise<Diagnosis[]> {
  if (!(await brokers.isDrained(broker))) return [];
  const hint =
    'once its maintenance is over, set brokerPermission=6, or run mqadmin addWritePerm if wipeWritePerm drained it';
  return [
    warn(
      'drained',
      `${broker} is drained: senders are kept away from it, while its messages can be read`,
      hint,
    ),
  ];
}

function judgeReplication(
  { name, slaves }: BrokerInfo,
  { kind, replicas, acks, leastAcks }: Replication,
): Diagnosis {
  const up = slaves.length + 1;
  if (up < replicas) {
    const missing = `${name} lacks a slave: ${up} of its ${replicas} replicas ${up === 1 ? 'is' : 'are'} listed`;
    const hint = 'start the missing slave, and check its namesrvAddr';
    if (up < leastAcks) return fail('replication', `${missing}, and a send needs ${leastAcks}`, hint);
    return warn(
      'replication',
      `${missing}, so ${up === 1 ? 'new messages are on one disk only' : 'it can spare one less'}`,
      hint,
    );
  }
  if (up === 1) {
    const detail = `${name} has no slave: its messages and halves are on one disk only`;
    return warn('replication', detail, `start a slave, and ${WAIT_FOR_SLAVE.fixed}`);
  }
  if (acks > 1) return ok('replication', `${name} acknowledges a message once ${acks} replicas hold it`);
  const detail = `${name} replicates asynchronously: losing the master loses messages that it has acknowledged`;
  return warn('replication', detail, WAIT_FOR_SLAVE[kind]);
}

async function checkSlave({ brokers, clock }: Ports, broker: string, slave: string): Promise<Diagnosis> {
  const written = await brokers.logEnd(broker);
  let behind = 0;
  try {
    await pollUntil({ clock, intervalMs: 500, timeoutMs: CATCH_UP_MS }, async () => {
      behind = written - (await brokers.logEnd(broker, slave));
      return behind <= 0;
    });
  } catch (error) {
    const hint =
      'restart it if it hangs; if only this machine cannot ask it, see --address-map and its access control';
    return warn('slave', `${messageOf(error)}; it may be behind its master`, hint);
  }
  if (behind <= 0) return ok('slave', `${slave} has copied all of ${broker}`);
  return warn(
    'slave',
    `${slave} is ${plural(behind, 'byte')} behind ${broker} after ${span(CATCH_UP_MS)}; a failover now would lose them`,
    "check the slave's disk, and that it can reach the master's brokerIP2 and haListenPort",
  );
}

function judgeFlush(
  broker: string,
  { flushDiskType, replication }: BrokerSettings,
  copying: number,
): Diagnosis {
  if (flushDiskType === 'SYNC_FLUSH')
    return ok('flush', `${broker} writes each message to disk before it answers`);
  const detail = `${broker} flushes asynchronously`;
  if (replication.acks > 1 && copying > 0) {
    return ok('flush', `${detail}, so only a power cut on all its replicas at once loses messages`);
  }
  return warn(
    'flush',
    `${detail}: a power cut loses the last messages that it acknowledged`,
    'set flushDiskType=SYNC_FLUSH, or replicate synchronously; after a crash, run rmqtx reconcile --repair',
  );
}
