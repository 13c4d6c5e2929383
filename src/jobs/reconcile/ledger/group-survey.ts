import { RmqtxError } from '../../../model/errors.js';
import { validateGroup } from '../../../model/validate.js';
import { SIGHTING_COLUMNS, Sightings, UNPLACED } from '../../../store/sightings/sightings.js';
import { chunks } from '../../../util/collections.js';
import type { Context } from '../../context.js';
import type { Report } from '../report.js';
import { SightingBatch } from './sighting-batch.js';

const RECEIVE_COUNT = 32;
/** One receive asks one broker, so a single empty reply proves little. */
const EMPTY_REPLIES = 2;

/** Reads a topic through a consumer group until it falls quiet. That proves presence, and nothing else. */
export async function surveyThroughGroup(
  { cluster, ledger }: Context,
  topic: string,
  group: string,
  report: Report,
  signal: AbortSignal | undefined,
): Promise<void> {
  validateGroup(group);
  if (cluster.transport === 'remoting') {
    throw new RmqtxError('USAGE', '--audit-group reads over gRPC', {
      hint: 'add --endpoints, or leave it out: with a name server, reconcile reads the whole topic',
    });
  }
  const sightings = new Sightings(ledger.db);
  const startMs = await ledger.db.nowMs();
  const receiver = await cluster.openReceiver(topic, group);
  try {
    for (let empty = 0; empty < EMPTY_REPLIES && !signal?.aborted; ) {
      const deliveries = await receiver.receive(RECEIVE_COUNT, signal);
      // On a busy topic the run ends once it has reached its own start.
      empty = deliveries.some(({ message }) => message.storedMs <= startMs) ? 0 : empty + 1;
      const batch = new SightingBatch(ledger, topic, ledger.catalog.topicId(topic) as number);
      for (const { message } of deliveries) if (!batch.add(message, UNPLACED, 0)) report.counts.foreign++;
      const rows = [...chunks(batch.sightings, SIGHTING_COLUMNS.length)];
      // A second delivery may be the same record again, so it never counts as a second copy.
      const known = await sightings.of(rows.map(([attempt]) => attempt as number));
      const fresh = rows.filter(([attempt]) => !known.has(attempt as number));
      await sightings.record(fresh.flat(), [], await batch.foreign());
      await Promise.all(deliveries.map((delivery) => delivery.acknowledge()));
      report.recordsRead += deliveries.length;
    }
  } finally {
    await receiver.close();
  }
}
