import { type Cluster, needDirect } from '../../broker/cluster.js';
import type { HalfRecord } from '../../broker/reader.js';
import { brokerNames } from '../../inspect/broker-names.js';
import { asRmqtxError, type RmqtxError } from '../../model/errors.js';
import { userProperties, validateGroup, validateTopic } from '../../model/validate.js';
import { type Clock, systemClock } from '../../util/clock.js';
import { gather, gatherPending } from './gather.js';
import { type HalfFilter, type HalfSummary, passes, summarize } from './summary.js';

export interface HalfList {
  /** Oldest first. */
  readonly halves: readonly HalfSummary[];
  readonly brokers: readonly string[];
  /** In RocksDB mode, so they count no checks and keep no trace of a half that they gave up on. */
  readonly forgetful: readonly string[];
  /** From the brokers that couldn't be read. */
  readonly errors: readonly RmqtxError[];
  /** The user properties of one half without a key: they may hold it. */
  readonly keyCandidates: readonly string[];
}

/** Any producer's halves. It throws rather than return an empty list that some broker had no say in. */
export async function listHalves(
  cluster: Cluster,
  filter: HalfFilter & { readonly discarded?: boolean },
  clock: Clock = systemClock,
): Promise<HalfList> {
  const { topic, group, keyFrom, discarded, signal } = filter;
  if (topic !== undefined) validateTopic(topic);
  if (group !== undefined) validateGroup(group);
  const direct = needDirect(cluster, 'listing halves');
  const { reader } = direct;
  const brokers = await brokerNames(direct);
  const forgetful: string[] = [];
  let keyCandidates: string[] | undefined;

  const onBroker = async (broker: string): Promise<HalfSummary[]> => {
    const settings = await direct.brokers.settings(broker).catch(async (error: unknown) => {
      // If the halves are out of bounds too, theirs is the grant to name.
      await reader.pendingHalves(broker, topic)[Symbol.asyncIterator]().next();
      throw error;
    });
    if (settings.rocksDbTransactions) forgetful.push(broker);
    const keep = (record: HalfRecord): HalfSummary | undefined => {
      if (!passes(record, filter, clock.nowMs())) return undefined;
      const summary = summarize(record, keyFrom, settings, clock.nowMs());
      if (summary.key === null) keyCandidates ??= Object.keys(userProperties(record.half.properties));
      return summary;
    };
    if (discarded) return [...(await gather(reader.discardedHalves(broker, topic), keep, signal)).values()];
    return gatherPending({ ...direct, clock }, { broker, topic, settings, signal }, keep);
  };

  const results = await Promise.allSettled(brokers.map(onBroker));
  const halves = results.flatMap((result) => (result.status === 'fulfilled' ? result.value : []));
  const errors = results.flatMap((result) =>
    result.status === 'rejected' ? asRmqtxError(result.reason) : [],
  );
  if (halves.length === 0 && errors.length > 0) throw errors[0];
  // A mistyped topic has no halves either.
  if (halves.length === 0 && topic !== undefined) await reader.queues(topic);
  halves.sort((a, b) => (a.born < b.born ? -1 : Number(a.born > b.born)));
  return { halves, brokers, forgetful, errors, keyCandidates: keyCandidates ?? [] };
}
