import type { Direct } from '../../broker/cluster.js';
import { scanQueue } from '../../broker/scan.js';
import type { KeyFrom } from '../../inspect/key-from.js';
import { CLOCK_MARGIN_MS } from '../../inspect/topic/times.js';
import { RmqtxError } from '../../model/errors.js';
import type { Queue } from '../../model/queue.js';
import type { Inbox, KeyedEvent } from '../../store/inbox/inbox.js';
import { Positions } from '../../store/inbox/positions.js';
import { Incoming } from './event.js';
import type { BrokerGroup } from './group.js';
import type { Run } from './types.js';

const TRACE_BATCH = 2048;

/** Printing moves a group on, so it must be a group that nothing but this ledger has moved. */
export async function requireOwnGroup(
  { topic, group }: Run,
  direct: Direct | undefined,
  inbox: Inbox | undefined,
): Promise<void> {
  const refuse = (reason: string, hint: string): never => {
    throw new RmqtxError('USAGE', `${reason}; printing would take messages from the service that uses it`, {
      hint: `${hint}, or use a new --group; if nothing else uses this one, add --take-over`,
    });
  };
  if (direct === undefined) {
    if (inbox !== undefined) return;
    return refuse(`gRPC cannot tell whether group ${group} is in use`, 'add --namesrv');
  }
  const queues = await direct.reader.queues(topic);
  const positions = inbox ? await new Positions(inbox.db, inbox.id, topic, '').known(queues) : [];
  // Over gRPC the broker has moved the group for this ledger.
  if (inbox !== undefined && positions.every((position) => position?.furthest == null)) return;
  const offsets = await Promise.all(queues.map((queue) => direct.reader.groupOffset(group, queue)));
  if (offsets.some((offset, index) => offset !== undefined && offset > (positions[index]?.furthest ?? -1)))
    refuse(
      `group ${group} has offsets on ${topic} that this ledger did not put there`,
      'to look, leave out --group',
    );
}

/** Left to itself, a broker may start a new group that pops at the end of each queue. */
export async function startGroupAtOldest({ group }: Run, brokerGroup: BrokerGroup): Promise<void> {
  const { reader, groups } = brokerGroup.direct;
  for (const queue of await brokerGroup.topicQueues()) {
    if ((await reader.groupOffset(group, queue)) !== undefined) continue;
    if (queue.queueId === 0) await brokerGroup.introduce(queue.broker);
    await groups.commitOffset(group, queue, (await reader.range(queue)).min);
  }
}

/**
 * Format 1 recorded only the key of what it applied. The messages that it had read tell which event that was, for
 * as long as the topic keeps them, so they are read once more before the group moves.
 */
export async function traceUntaggedKeys(
  { topic, group, signal }: Run,
  { reader }: Direct,
  { inbox, positions, keyFrom }: { inbox: Inbox; positions: Positions; keyFrom: KeyFrom },
): Promise<void> {
  const queues = await reader.queues(topic);
  const known = await positions.known(queues);
  // Asked second, since another member that has done this goes on to move the positions.
  if (!(await inbox.isUntraced())) return;
  const record = async (read: readonly (KeyedEvent & { storedMs: number })[]): Promise<void> => {
    if (read.length === 0) return;
    const appliedMs = await inbox.untaggedAmong(
      inbox.db,
      read.map(({ storedKey }) => storedKey),
    );
    const early = read.filter(
      ({ storedKey, storedMs }) => storedMs - CLOCK_MARGIN_MS <= (appliedMs.get(storedKey) ?? 0),
    );
    await inbox.recordApplied(inbox.db, early, true);
  };
  const trace = async (queue: Queue, end: number): Promise<void> => {
    const { min, max } = await reader.range(queue);
    const read: (KeyedEvent & { storedMs: number })[] = [];
    for await (const page of scanQueue(reader, queue, min, Math.min(max, end), signal)) {
      for (const message of page) {
        const { storedKey, storedTag, bodyDigest, idDigest, storedMs } = new Incoming(
          topic,
          { message, lane: queue },
          keyFrom,
        );
        read.push({ storedKey, storedTag, bodyDigest, idDigest, storedMs, variant: -1 - bodyDigest });
      }
      if (read.length >= TRACE_BATCH) await record(read.splice(0));
    }
    await record(read);
  };
  for (const [index, queue] of queues.entries())
    await trace(queue, known[index]?.furthest ?? (await reader.groupOffset(group, queue)) ?? 0);
  await inbox.markTraced();
}
