import { type Cluster, needDirect } from '../../broker/cluster.js';
import type { Message } from '../../broker/message.js';
import { brokersFor, identityOf } from '../../inspect/halves.js';
import type { KeyFrom } from '../../inspect/key-from.js';
import type { Gap } from '../../inspect/reading.js';
import { findKeys } from '../../inspect/topic/search.js';
import { hasCode, RmqtxError } from '../../model/errors.js';
import { queueName } from '../../model/queue.js';
import type { State } from '../../model/state.js';
import { validateGroup, validateTopic } from '../../model/validate.js';
import type { Ledger } from '../../store/ledger/ledger.js';
import type { Clock } from '../../util/clock.js';
import { bindCluster } from '../bind-cluster.js';
import { type Copy, traceGroups, traceInbox } from './from-consumers.js';
import { type TracedKey, traceHalves } from './from-halves.js';
import { type Recorded, traceLedger } from './from-ledger.js';
import { type Step, Timeline } from './timeline.js';

export interface TraceContext {
  readonly cluster: Cluster;
  readonly ledger: Ledger | undefined;
  readonly clock: Clock;
}

export interface TraceOptions {
  readonly topic: string;
  readonly key: string;
  readonly keyFrom: KeyFrom;
  readonly consumerGroup?: string;
  /** Reads only what the brokers stored in this long. Default: all that they keep. */
  readonly withinMs?: number;
  readonly signal?: AbortSignal;
}

export interface Trace {
  /** Absent if no ledger has the key. */
  readonly state: State | undefined;
  /** Those found. They are all there are only if `counted`. */
  readonly copies: number;
  readonly counted: boolean;
  /** None was found, but one could have expired from the topic. */
  readonly expired: boolean;
  readonly steps: readonly Step[];
  readonly omittedSteps: number;
  readonly gaps: readonly Gap[];
}

type Count = Pick<Trace, 'counted' | 'expired'>;

/** All that ledger, brokers and consumers recorded about one key. It throws only if none of them could tell. */
export async function trace(context: TraceContext, options: TraceOptions): Promise<Trace> {
  const { ledger } = context;
  validateTopic(options.topic);
  if (options.key === '') throw new RmqtxError('USAGE', 'the key is empty', { hint: 'give a business key' });
  if (options.consumerGroup !== undefined) validateGroup(options.consumerGroup);
  const timeline = new Timeline();
  const recorded = ledger && (await traceLedger(ledger, options, timeline));
  const count = await traceBrokers(context, options, recorded, timeline).catch((error: unknown) => {
    if (recorded === undefined || hasCode(error, 'ABORTED')) throw error;
    timeline.reading.addGap('the brokers', error);
    return undefined;
  });
  if (ledger !== undefined) await traceInbox(ledger, options, timeline);
  const {
    reading: { gaps },
    omitted,
  } = timeline;
  const steps = timeline.inOrder();
  const [gap] = gaps;
  if (steps.length === 0 && gap !== undefined) throw new RmqtxError(gap.code, gap.message, gap);
  const copies = timeline.count('copy');
  const { counted = false, expired = false } = count ?? {};
  return { state: recorded?.event.state, copies, counted, expired, steps, omittedSteps: omitted, gaps };
}

async function traceBrokers(
  { cluster, ledger, clock }: TraceContext,
  { topic, key, keyFrom, consumerGroup, withinMs, signal }: TraceOptions,
  recorded: Recorded | undefined,
  timeline: Timeline,
): Promise<Count> {
  const ports = { ...needDirect(cluster, 'reading the halves and the topic'), clock };
  if (ledger !== undefined && recorded !== undefined) await bindCluster({ cluster, ledger, clock }, false);
  const nameOf = (message: Message): string =>
    recorded?.attempts.get(message.messageId) ?? `message ${identityOf(message)}`;
  const traced: TracedKey = { topic, key, keyFrom, nameOf, signal };
  const sinceMs = withinMs === undefined ? undefined : clock.nowMs() - withinMs;
  const halves = await Promise.all(
    (await brokersFor(ports, topic)).map((broker) =>
      timeline.reading.orGap(`the halves on ${broker}`, () =>
        traceHalves(ports, broker, traced, sinceMs ?? recorded?.firstStartedMs, timeline),
      ),
    ),
  );
  const ended = new Map(halves.flatMap((each) => [...(each ?? [])]));

  const firstCopies = new Map<string, Copy>();
  const { presence, error } = await findKeys(ports, {
    topic,
    keys: new Map([[key, sinceMs ?? recorded?.firstStartedMs ?? timeline.inOrder()[0]?.atMs ?? 0]]),
    keyFrom,
    known: ledger?.catalog.queuesOf(topic),
    whole: sinceMs === undefined,
    signal,
    onCopy(_, message, queue) {
      const { storedMs: atMs, queueOffset: offset } = message;
      const place = queueName(queue);
      ended.delete(identityOf(message));
      if (!firstCopies.has(place)) firstCopies.set(place, { queue, offset });
      timeline.add({
        atMs,
        source: 'broker',
        step: 'copy',
        detail: `${nameOf(message)} visible at ${place} offset ${offset}`,
      });
    },
  });
  if (error !== undefined) timeline.reading.addGap(`topic ${topic}`, error);
  // The broker records a commit and a rollback alike, so only a whole scan tells them apart.
  for (const name of error === undefined ? ended.values() : []) {
    const detail = `${name} was ended and left no copy, as a rollback does`;
    timeline.add({ atMs: undefined, source: 'broker', step: 'ended', detail });
  }
  if (consumerGroup !== undefined) {
    await traceGroups({ ports, ledger }, [consumerGroup], traced, [...firstCopies.values()], timeline);
  }
  return { counted: error === undefined, expired: presence.get(key)?.kind === 'expired' };
}
