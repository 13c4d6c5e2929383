import { type Cluster, needDirect } from '../../broker/cluster.js';
import type { Message } from '../../broker/message.js';
import { brokersFor, identityOf } from '../../inspect/halves.js';
import { fromKeys, type KeyFrom, withTag } from '../../inspect/key-from.js';
import type { Gap } from '../../inspect/reading.js';
import { hasCode, RmqtxError } from '../../model/errors.js';
import type { State } from '../../model/state.js';
import { validateGroup, validateTopic } from '../../model/validate.js';
import type { Ledger } from '../../store/ledger/ledger.js';
import type { Clock } from '../../util/clock.js';
import { bindCluster } from '../bind-cluster.js';
import { traceGroups, traceInbox } from './from-consumers.js';
import { traceHalves } from './from-halves.js';
import { type Recorded, traceLedger } from './from-ledger.js';
import { Copies, findPlace, lookUpCopies, scanCopies } from './from-topic.js';
import { type Step, Timeline, type TracedKey } from './timeline.js';

export interface TraceContext {
  readonly cluster: Cluster;
  readonly ledger: Ledger | undefined;
  readonly clock: Clock;
}

export interface TraceOptions extends Omit<TracedKey, 'nameOf'> {
  readonly consumerGroups?: readonly string[];
  /** Scans the topic and the halves even where the key index could answer. */
  readonly full?: boolean;
}

export interface Trace
  extends Partial<Pick<Copies, 'byTag' | 'otherTags'>>,
    Pick<Copies, 'counted' | 'expired'> {
  /** Absent if no ledger has the key. */
  readonly state: State | undefined;
  /** Those found of its most frequent tag. */
  readonly copies: number;
  /** The copies came from the key index, and the topic was not scanned. */
  readonly indexed: boolean;
  /** If nothing knows the key: the `--key-from` with which something does. */
  readonly rightPlace?: string;
  readonly steps: readonly Step[];
  readonly omittedSteps: number;
  readonly gaps: readonly Gap[];
}

/** All that ledger, brokers and consumers recorded about one key. It throws only if none of them could tell. */
export async function trace(context: TraceContext, options: TraceOptions): Promise<Trace> {
  const { ledger } = context;
  validateTopic(options.topic);
  if (options.key === '') throw new RmqtxError('USAGE', 'the key is empty', { hint: 'give a business key' });
  options.consumerGroups?.forEach(validateGroup);
  const timeline = new Timeline();
  const recorded = ledger && (await traceLedger(ledger, options, timeline));
  const found = await traceBrokers(context, options, recorded, timeline).catch((error: unknown) => {
    if (recorded === undefined || hasCode(error, 'ABORTED')) throw error;
    timeline.reading.addGap('the brokers', error);
    return undefined;
  });
  if (ledger !== undefined) await traceInbox(ledger, options, timeline);
  const { gaps } = timeline.reading;
  const steps = timeline.inOrder();
  const { byTag, otherTags, counted = false, expired = false } = found?.copies ?? {};
  const [gap] = gaps;
  if (steps.length === 0 && gap !== undefined && gap.code !== 'FAILED')
    throw new RmqtxError(gap.code, gap.message, gap);
  return {
    ...{ byTag, otherTags, counted, expired, steps, gaps },
    state: recorded?.event.state,
    copies: [...(byTag?.values() ?? [])].reduce((most, each) => Math.max(most, each), 0),
    indexed: found?.indexed ?? false,
    rightPlace: found?.rightPlace,
    omittedSteps: timeline.omitted,
  };
}

async function traceBrokers(
  { cluster, ledger, clock }: TraceContext,
  options: TraceOptions,
  recorded: Recorded | undefined,
  timeline: Timeline,
): Promise<{ copies: Copies } & Pick<Trace, 'indexed' | 'rightPlace'>> {
  const { topic, tag, sinceMs, consumerGroups = [] } = options;
  const { reading } = timeline;
  const ports = { ...needDirect(cluster, 'reading the halves and the topic'), clock };
  if (ledger !== undefined && recorded !== undefined) await bindCluster({ cluster, ledger, clock }, false);
  const nameOf = (message: Message): string =>
    recorded?.attempts.get(message.messageId) ?? `message ${identityOf(message)}`;
  const traced: TracedKey = { ...options, nameOf };
  const brokers = await brokersFor(ports, topic);
  const known = ledger?.catalog.queuesOf(topic);
  const mayUseIndex =
    options.keyFrom === fromKeys &&
    !options.full &&
    (known ?? []).every(({ broker }) => brokers.includes(broker));
  const listed = (mayUseIndex && (await lookUpCopies(ports, brokers, traced))) || [];
  const useIndex = listed.some(({ message }) => message.tag === (tag ?? message.tag));

  const search = { useIndex, fromMs: sinceMs ?? recorded?.firstStartedMs };
  const halves = await Promise.all(
    brokers.map((broker) =>
      reading.orGap(`the halves on ${broker}`, () => traceHalves(ports, broker, traced, search, timeline)),
    ),
  );
  const ended = new Map(halves.flatMap((each) => [...(each ?? [])]));

  const copies = new Copies(traced, timeline);
  // The index can show a copy. Only a scan can show that a half left none.
  const indexed =
    useIndex &&
    [...ended.keys()].every((identity) => listed.some(({ message }) => identityOf(message) === identity));
  if (indexed) {
    for (const { message, queue } of listed) copies.add(message, queue);
  } else {
    const fromMs = search.fromMs ?? timeline.inOrder()[0]?.atMs ?? 0;
    await scanCopies(ports, { brokers, known, fromMs }, traced, copies, timeline);
  }
  // The broker records a commit and a rollback alike.
  for (const [identity, { name, tag }] of copies.counted ? ended : []) {
    if (copies.identities.has(identity)) continue;
    const detail = `${name} was ended and left no copy, as a rollback does`;
    timeline.add({ atMs: undefined, source: 'broker', step: 'ended', detail, tag });
  }
  const isUnknown = timeline.inOrder().length + copies.otherTags.size === 0;
  const keyFrom: KeyFrom = withTag(options.keyFrom, tag);
  await traceGroups(
    { ports, ledger },
    consumerGroups,
    { ...traced, keyFrom },
    [...copies.places.values()],
    timeline,
  );
  const rightPlace = isUnknown
    ? await reading.orGap('the halves', () => findPlace(ports, brokers, traced))
    : undefined;
  return { copies, indexed, rightPlace };
}
