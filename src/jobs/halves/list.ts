import { type Cluster, needDirect } from '../../broker/cluster.js';
import type { HalfRecord } from '../../broker/reader.js';
import { brokersFor, listDiscarded, listPending } from '../../inspect/halves.js';
import { asRmqtxError, type RmqtxError } from '../../model/errors.js';
import { userProperties, validateGroup, validateTopic } from '../../model/validate.js';
import { type Clock, systemClock } from '../../util/clock.js';
import { type HalfFilter, type HalfSummary, isRecent, summarize } from './summary.js';

export interface HalfList {
  /** Oldest first. */
  readonly halves: readonly HalfSummary[];
  readonly brokers: readonly string[];
  /** In RocksDB mode, so they count no checks and keep no trace of a half that they gave up on. */
  readonly onRocksDb: readonly string[];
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
  const { topic, group, keyFrom, discarded } = filter;
  if (topic !== undefined) validateTopic(topic);
  if (group !== undefined) validateGroup(group);
  const ports = { ...needDirect(cluster, 'listing halves'), clock };
  const { reader } = ports;
  const brokers = await brokersFor(ports, topic);
  const onRocksDb: string[] = [];
  let keyCandidates: string[] | undefined;

  const onBroker = async (broker: string): Promise<HalfSummary[]> => {
    const settings = await ports.brokers.settings(broker).catch(async (error: unknown) => {
      // If the halves are out of bounds too, theirs is the grant to name.
      await reader.pendingHalves(broker, topic)[Symbol.asyncIterator]().next();
      throw error;
    });
    if (settings.rocksDbTransactions) onRocksDb.push(broker);
    const keep = (record: HalfRecord): HalfSummary | undefined => {
      if (!isRecent(record, filter, clock.nowMs())) return undefined;
      const summary = summarize(record, keyFrom, settings, clock.nowMs());
      if (summary.key === null) keyCandidates ??= Object.keys(userProperties(record.half.properties));
      return summary;
    };
    return (discarded ? listDiscarded : listPending)(ports, broker, filter, keep);
  };

  const results = await Promise.allSettled(brokers.map(onBroker));
  const halves = results.flatMap((result) => (result.status === 'fulfilled' ? result.value : []));
  const errors = results.flatMap((result) =>
    result.status === 'rejected' ? asRmqtxError(result.reason) : [],
  );
  if (halves.length === 0 && errors.length > 0) throw errors[0];
  halves.sort((a, b) => (a.born < b.born ? -1 : Number(a.born > b.born)));
  return { halves, brokers, onRocksDb, errors, keyCandidates: keyCandidates ?? [] };
}
