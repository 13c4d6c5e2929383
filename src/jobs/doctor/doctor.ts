import { parseAddress } from '../../broker/address.js';
import { type Cluster, needDirect } from '../../broker/cluster.js';
import { DEFAULT_NAMESRV, openCluster } from '../../broker/open.js';
import type { ClusterOptions } from '../../broker/options.js';
import { groupsOf } from '../../inspect/checkers.js';
import { hasCode } from '../../model/errors.js';
import { validateGroup, validateTopic } from '../../model/validate.js';
import { type Ledger, openLedger } from '../../store/ledger/ledger.js';
import { type Clock, systemClock } from '../../util/clock.js';
import { bindCluster } from '../bind-cluster.js';
import { checkBroker } from './broker.js';
import { type Diagnosis, examine, failure, ok, passed, warn } from './diagnosis.js';
import { checkNameServers, checkProxy, type OpenCluster } from './entry.js';
import { checkCheckers, checkLedger } from './ledger.js';
import { checkTopic } from './topic.js';

export interface DoctorOptions extends ClusterOptions {
  readonly ledger: string;
  readonly ledgerSchema?: string;
  /** Whether the user named the ledger, so that its absence may be a slip. */
  readonly ledgerNamed?: boolean;
  /** Default: every topic that the ledger has sent to. */
  readonly topic?: string;
  /** The producer group that should have a checker. Default: the ledger's. */
  readonly group?: string;
}

/** What the ledger adds to the look at the cluster. */
interface Subject {
  ledger?: Ledger;
  topics: string[];
  groups: string[];
  overdue: boolean;
}

/** Tests each hop, and goes on past a failure wherever that can tell more. Only bad usage is thrown. */
export async function diagnose(
  options: DoctorOptions,
  connect: OpenCluster = openCluster,
  clock: Clock = systemClock,
): Promise<Diagnosis[]> {
  const { topic, group, endpoints } = options;
  if (topic !== undefined) validateTopic(topic);
  if (group !== undefined) validateGroup(group);
  const namesrv = options.namesrv ?? (endpoints === undefined ? [DEFAULT_NAMESRV] : []);
  namesrv.forEach(parseAddress);
  const subject: Subject = { topics: topic ? [topic] : [], groups: group ? [group] : [], overdue: false };
  const cluster = await connect(options);
  try {
    // An integrity check blocks the event loop, so it runs before any request can time out behind it.
    const ofLedger = await examineLedger(options, subject, clock);
    const [entry, proxy] = await Promise.all([
      checkNameServers(connect, options, namesrv),
      endpoints === undefined ? [] : checkProxy(cluster, endpoints, subject.topics),
    ]);
    const isReached = entry.some(({ status }) => status !== 'fail');
    const beyond = isReached ? await examine('namesrv', () => checkCluster(cluster, subject, clock)) : [];
    const hint = 'add --namesrv if you can reach one';
    const unseen = warn('namesrv', 'gRPC alone shows no timers, clocks, halves or checkers', hint);
    return [...(namesrv.length === 0 ? [unseen] : entry), ...proxy, ...beyond, ...ofLedger];
  } finally {
    await Promise.all([cluster.close(), subject.ledger?.db.close()]);
  }
}

async function examineLedger(options: DoctorOptions, subject: Subject, clock: Clock): Promise<Diagnosis[]> {
  try {
    const ledger = await openLedger(options, false, clock);
    subject.ledger = ledger;
    const { diagnoses, overdue } = await checkLedger(ledger, clock);
    subject.overdue = overdue;
    if (options.group === undefined) subject.groups = await groupsOf(ledger, options.topic);
    if (options.topic === undefined) {
      subject.topics = [...new Set((await ledger.catalog.groups()).map(({ topic }) => topic))];
    }
    return diagnoses;
  } catch (error) {
    const failed = failure('ledger', error);
    if (!hasCode(error, 'LEDGER_NOT_FOUND')) return [failed];
    const detail = `${failed.detail}; send creates one`;
    return [options.ledgerNamed ? warn('ledger', detail, failed.hint) : ok('ledger', detail)];
  }
}

async function checkCluster(cluster: Cluster, subject: Subject, clock: Clock): Promise<Diagnosis[]> {
  const { ledger, topics, groups, overdue } = subject;
  const ports = { ...needDirect(cluster, 'doctor'), clock };
  const brokers = await ports.brokers.list(topics);
  const ofBrokers = await Promise.all(
    brokers.map((broker) => checkBroker(ports, broker, { topics, ledgerId: ledger?.id })),
  );
  const reached = brokers.filter((_, index) => passed(ofBrokers[index]?.slice(0, 1) ?? []));
  const names = reached.map(({ name }) => name);
  const diagnoses = ofBrokers.flat();
  if (ledger !== undefined) {
    const bind = (): Promise<Diagnosis[]> => bindCluster({ cluster, ledger, clock }, false).then(() => []);
    diagnoses.push(...(await examine('ledger', bind)));
  }
  if (names.length === 0) return diagnoses;
  for (const topic of topics) diagnoses.push(...(await checkTopic(ports, names, topic)));
  if (groups.length > 0) return [...diagnoses, ...(await checkCheckers(ports, names, groups, overdue))];
  return [
    ...diagnoses,
    ok('checker', "not looked for: there is no ledger's group; name a service's with --group"),
  ];
}
