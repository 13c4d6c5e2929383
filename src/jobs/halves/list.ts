import { type Cluster, needDirect } from '../../broker/cluster.js';
import { brokersFor, listDiscarded, listPending } from '../../inspect/halves.js';
import { asRmqtxError, type RmqtxError } from '../../model/errors.js';
import { validateGroup, validateTopic } from '../../model/validate.js';
import { type Clock, systemClock } from '../../util/clock.js';
import { BlindSpots, type HalfFilter, type HalfSummary, summarizerFor } from './summary.js';

export interface HalfList {
  /** Oldest first. */
  readonly halves: readonly HalfSummary[];
  readonly brokers: readonly string[];
  readonly blindSpots: BlindSpots;
  /** From the brokers that couldn't be read. */
  readonly errors: readonly RmqtxError[];
}

/** Any producer's halves. It throws rather than return an empty list that some broker had no say in. */
export async function listHalves(
  cluster: Cluster,
  filter: HalfFilter & { readonly discarded?: boolean },
  clock: Clock = systemClock,
): Promise<HalfList> {
  const { topic, group, discarded } = filter;
  if (topic !== undefined) validateTopic(topic);
  if (group !== undefined) validateGroup(group);
  const ports = { ...needDirect(cluster, 'listing halves'), clock };
  const brokers = await brokersFor(ports, topic);
  const blindSpots = new BlindSpots();
  const list = discarded ? listDiscarded : listPending;
  const onBroker = async (broker: string): Promise<HalfSummary[]> =>
    list(ports, broker, filter, await summarizerFor(ports, broker, filter, blindSpots));

  const results = await Promise.allSettled(brokers.map(onBroker));
  const halves = results.flatMap((result) => (result.status === 'fulfilled' ? result.value : []));
  const errors = results.flatMap((result) =>
    result.status === 'rejected' ? asRmqtxError(result.reason) : [],
  );
  if (halves.length === 0 && errors.length > 0) throw errors[0];
  halves.sort((a, b) => (a.born < b.born ? -1 : Number(a.born > b.born)));
  return { halves, brokers, blindSpots, errors };
}
