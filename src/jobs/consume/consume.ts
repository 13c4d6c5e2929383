import { randomBytes } from 'node:crypto';
import { type Cluster, needDirect } from '../../broker/cluster.js';
import type { Sql } from '../../db/database.js';
import { RmqtxError } from '../../model/errors.js';
import { validateGroup, validateTopic } from '../../model/validate.js';
import { Inbox } from '../../store/inbox/inbox.js';
import { Positions, rewind } from '../../store/inbox/positions.js';
import { patienceOf, type ServiceRetrying } from '../../util/retry.js';
import type { Context } from '../context.js';
import { Consumer } from './consumer.js';
import { ProxyFeed, startGroupAtOldest } from './proxy-feed.js';
import { QUEUE_READER, QueueFeed, sortedQueues } from './queue-feed.js';
import type { ConsumeNotice, ConsumeOptions, ConsumeSummary, Feed } from './types.js';

const HEARTBEAT_MS = 1500;

export function emptySummary(): ConsumeSummary {
  return { received: 0, applied: 0, duplicates: 0, parked: 0, retrying: 0, expired: 0 };
}

/** Throws TOPIC_NOT_FOUND. */
export async function requireTopic(cluster: Cluster, topic: string): Promise<void> {
  validateTopic(topic);
  await (cluster.direct?.reader ?? cluster.producer).queues(topic);
}

/** Consumes a topic as one member of a group. Pass `summary` to watch the counts grow. */
export async function consume(
  context: Context,
  options: ConsumeOptions,
  summary = emptySummary(),
): Promise<ConsumeSummary> {
  const { cluster, ledger, clock } = context;
  const { topic, group, handler, fromStart, untilIdleMs } = options;
  const byOffset = cluster.transport === 'remoting';
  validateGroup(group);
  const goBack = async (sql: Sql, inboxId: number): Promise<void> => {
    if (byOffset) return rewind(sql, inboxId);
    const why = fromStart ? '--from-start' : 'applying what it has only printed';
    throw new RmqtxError('UNSUPPORTED', `${why} needs group ${group} to go back, which gRPC cannot do`, {
      hint: 'use another --group, or --namesrv without --endpoints',
    });
  };
  await requireTopic(cluster, topic);
  const inbox = await Inbox.open(ledger.db, topic, group, handler.kind !== 'print', goBack);
  if (fromStart) await goBack(ledger.db, inbox.id);

  const observe = (notice: ConsumeNotice): void => {
    if (notice.kind === 'expired') summary.expired += notice.count;
    options.observe?.(notice);
  };
  const retrying: ServiceRetrying = {
    clock,
    signal: options.signal ?? new AbortController().signal,
    patienceMs: patienceOf(untilIdleMs !== undefined),
    onOutage: (error) => observe({ kind: 'outage', error }),
  };
  const positions = new Positions(
    ledger.db,
    inbox.id,
    (byOffset ? QUEUE_READER : 'grpc-') + randomBytes(8).toString('hex'),
  );
  const feed = await openFeed(context, options, positions, retrying, observe);
  const ending = new AbortController();
  let heartbeat: Promise<void> | undefined;
  try {
    let members = await positions.attend();
    heartbeat = (async () => {
      for (;;) {
        await clock.sleep(HEARTBEAT_MS, ending.signal);
        if (ending.signal.aborted) return;
        // The work meets the same failure, and reports it.
        members = await positions.attend().catch(() => []);
      }
    })();
    // One member does the retries, so that no two run the same one.
    const retries = (): boolean => members[0] === positions.memberId;
    await new Consumer({ ...options, observe }, { inbox, feed, retrying, summary, retries }).run();
    return summary;
  } finally {
    ending.abort();
    await Promise.all([heartbeat, feed.close()]);
    // Otherwise its lease runs out.
    await positions.leave().catch(() => {});
  }
}

async function openFeed(
  { cluster, ledger, clock }: Context,
  { topic, group, fromStart = false }: ConsumeOptions,
  positions: Positions,
  retrying: ServiceRetrying,
  observe: (notice: ConsumeNotice) => void,
): Promise<Feed> {
  if (cluster.transport === 'grpc') {
    await startGroupAtOldest(cluster, topic, group);
    const receiver = await cluster.openReceiver(topic, group);
    return new ProxyFeed(receiver, clock, (error) => observe({ kind: 'unreported', error }));
  }
  const direct = needDirect(cluster, 'consume');
  const { reader } = direct;
  const tailing = { reader, group, fromStart, retrying, observe };
  return new QueueFeed(tailing, direct, ledger.db, positions, topic, await sortedQueues(reader, topic));
}
