import type { BrokerInfo, BrokerSettings } from '../../broker/brokers.js';
import { discardAfterMs } from '../../inspect/check-schedule.js';
import { MAX_BODY_BYTES } from '../../model/validate.js';
import type { Ports } from '../context.js';
import { checkSkew, type Diagnosis, examine, fail, ok, passed, span, warn } from './diagnosis.js';
import { checkHalves, type HalfScope } from './halves.js';
import { checkDrained, checkReplicas } from './replicas.js';

/** A restart or a deployment can take this long. */
const SHORT_OUTAGE_MS = 120_000;

/** The first diagnosis says whether the master can be asked at all. */
export async function checkBroker(ports: Ports, broker: BrokerInfo, scope: HalfScope): Promise<Diagnosis[]> {
  const { brokers, clock } = ports;
  const { name, address } = broker;
  const reached = await examine('broker', async () => {
    await brokers.ping(name);
    return ok('broker', `${name}, advertised as ${address}, answers and lets us in`);
  });
  if (!passed(reached)) {
    return reached.map((each) =>
      each.code === 'PERMISSION_DENIED' ? { ...each, name: 'credentials' } : each,
    );
  }
  // One at a time: a request that times out takes the others on its connection with it.
  return [
    ...reached,
    ...(await examine('drained', () => checkDrained(ports, name))),
    ...(await examine(
      'outage',
      () => checkSettings(ports, broker),
      'its timers are unknown, as are its size limit and what it can lose',
    )),
    ...(await examine(
      'clock',
      () => checkSkew(name, () => brokers.nowMs(name), clock),
      'its clock is unknown',
    )),
    ...(await examine(
      'halves',
      () => checkHalves(ports, name, scope),
      'half list and reconcile cannot read halves',
    )),
  ];
}

async function checkSettings(ports: Ports, broker: BrokerInfo): Promise<Diagnosis[]> {
  const settings = await ports.brokers.settings(broker.name);
  const replicas = await examine('replication', () => checkReplicas(ports, broker, settings));
  return [...judgeSettings(broker.name, settings), ...replicas];
}

function judgeSize(broker: string, { maxMessageBytes }: BrokerSettings): Diagnosis {
  const detail = `${broker} takes messages of up to maxMessageSize=${maxMessageBytes} bytes`;
  if (maxMessageBytes >= MAX_BODY_BYTES) return ok('size', detail);
  return warn(
    'size',
    `${detail}, less than the usual 4 MiB`,
    'keep bodies below it, or raise maxMessageSize',
  );
}

function judgeSettings(broker: string, settings: BrokerSettings): Diagnosis[] {
  const { transactionTimeoutMs, checkIntervalMs, checkMax, retentionMs } = settings;
  const discardMs = Math.min(discardAfterMs(settings), retentionMs);
  const outageMs = checkMax < 1 ? 0 : Math.max(0, discardMs - checkIntervalMs);
  const detail =
    `checkers may be away for ${span(outageMs)}; ${broker} discards a half after ${span(discardMs)}, with ` +
    `transactionTimeOut=${transactionTimeoutMs}, transactionCheckInterval=${checkIntervalMs} ` +
    `and transactionCheckMax=${checkMax}`;
  const hint = 'raise transactionCheckMax in broker.conf, so that a checker has time to restart';
  return [
    judgeMode(broker, settings),
    judgeSize(broker, settings),
    outageMs < SHORT_OUTAGE_MS ? warn('outage', detail, hint) : ok('outage', detail),
  ];
}

function judgeMode(broker: string, settings: BrokerSettings): Diagnosis {
  const { rejectsTransactions, rocksDbTransactions, version, retentionMs } = settings;
  if (rejectsTransactions) {
    const hint = 'set rejectTransactionMessage=false in its broker.conf';
    return fail('transactions', `${broker} refuses transactional messages`, hint);
  }
  if (rocksDbTransactions) {
    return warn(
      'transactions',
      `${broker} is in RocksDB mode, where a half that runs out of checks leaves no discard record`,
      'reconcile regularly, or set transWriteOriginTransHalfEnable=true',
    );
  }
  const kept = `keeps messages for ${retentionMs / 3_600_000} hours`;
  return ok('transactions', `${broker} runs ${version} and ${kept}`);
}
