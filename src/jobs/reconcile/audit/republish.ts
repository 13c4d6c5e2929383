import type { HalfResult, Handle } from '../../../broker/producer.js';
import { REPAIR_GROUP } from '../../../inspect/halves.js';
import type { KeyFrom } from '../../../inspect/key-from.js';
import { messageOf } from '../../../model/errors.js';
import type { Queue } from '../../../model/queue.js';
import { userProperties } from '../../../model/validate.js';
import { chunks, groupBy } from '../../../util/collections.js';
import type { Ports } from '../../context.js';
import { type Guard, type GuardOptions, withGuard } from '../../redeliver.js';
import { end } from '../../settle/settle.js';
import type { Repair, RepairAction } from '../ledger/repair.js';
import type { Original } from './originals.js';

/** Stays on the message, and says when it was sent again. */
const REPAIR_PROPERTY = 'RMQTX_REPAIR';
/** Bodies of the largest size must fit in memory. */
const BATCH = 32;

export type Republished = Omit<Repair, 'action'> & {
  readonly action: RepairAction | 'no-half' | 'ambiguous';
};

export interface RepublishOptions extends Omit<GuardOptions, 'names' | 'namesOf'> {
  readonly keyFrom: KeyFrom;
  readonly keysAreAliases: boolean;
  /** Otherwise it only says what it would send. */
  readonly confirmed: boolean;
  onRepairs(repairs: readonly Republished[]): void;
}

/** One half, and the lost keys that it holds. */
interface Resend extends Original {
  readonly keys: readonly string[];
}

/** Sends lost keys again from their halves. */
export async function republish(
  ports: Ports,
  options: RepublishOptions,
  lost: ReadonlySet<string>,
  originals: ReadonlyMap<string, Original>,
): Promise<void> {
  const { topic, keyFrom, keysAreAliases, confirmed, onRepairs } = options;
  const actions = new Map<string, Republished['action']>();
  for (const key of lost) actions.set(key, originals.has(key) ? 'ambiguous' : 'no-half');
  const resends: Resend[] = [];
  for (const same of groupBy(originals, ([, { log, offset }]) => `${log.broker} ${offset}`).values()) {
    const [[, original]] = same as [[string, Original]];
    // The other keys of a batch would be delivered twice, or without a row.
    const isWhole = keysAreAliases || same.length === original.keyCount;
    if (!isWhole || same.every(([, { ambiguous }]) => ambiguous)) continue;
    resends.push({ ...original, keys: same.map(([key]) => key) });
    for (const [key] of same) actions.set(key, 'would-resend');
  }
  onRepairs(
    [...actions].flatMap(([key, action]) =>
      confirmed && action === 'would-resend' ? [] : { topic, key, action },
    ),
  );
  if (!confirmed || resends.length === 0) return;

  const queues = await ports.producer.queues(topic);
  const names = resends.flatMap(({ keys }) => keys);
  await withGuard(ports, { ...options, names, namesOf: keyFrom }, async (guard) => {
    for (const batch of chunks(resends, BATCH)) {
      guard.throwIfStopped();
      const results = await sendBatch(ports, guard, batch, queues);
      onRepairs(
        batch.flatMap(({ keys }, index) =>
          keys.map((key) => ({ topic, key, ...(results[index] as Result) })),
        ),
      );
    }
  });
}

type Result = Pick<Republished, 'action' | 'problem'>;

const ACTION_FOR = { delivered: 'already-delivered', pending: 'in-progress' } as const;

/** As halves, so that the last look comes after the broker has shown that it stores and replicates. */
async function sendBatch(
  ports: Ports,
  guard: Guard,
  batch: readonly Resend[],
  queues: readonly Queue[],
): Promise<Result[]> {
  const halves = await Promise.allSettled(
    batch.map((each) => (guard.obstacle(each.keys) ? undefined : sendHalf(ports, each, queues))),
  );
  const sendBy = await guard.confirm();
  return Promise.all(
    halves.map(async (half, index): Promise<Result> => {
      if (half.status === 'rejected') return { action: 'failed', problem: messageOf(half.reason) };
      const obstacle = guard.obstacle((batch[index] as Resend).keys);
      const ended = half.value && (await end(half.value, obstacle ? 'rollback' : 'commit', sendBy));
      if (obstacle) return { action: ACTION_FOR[obstacle] };
      return ended?.kind === 'failed'
        ? { action: 'failed', problem: ended.error.message }
        : { action: 'resent' };
    }),
  );
}

async function sendHalf(
  { reader, producer, clock }: Ports,
  { log, offset }: Original,
  queues: readonly Queue[],
): Promise<Handle> {
  const [half] = (await reader.pull(log, offset, 1)).messages;
  if (half === undefined) throw new Error('its half has just expired');
  const { keys: key, body, tag, messageId, compressed, boundQueueId } = half;
  const onBroker = queues.filter(({ broker }) => broker === log.broker);
  const queue =
    onBroker.find(({ queueId }) => queueId === boundQueueId) ?? onBroker[0] ?? (queues[0] as Queue);
  const properties = { ...userProperties(half.properties), [REPAIR_PROPERTY]: String(clock.nowMs()) };
  const event = { topic: queue.topic, key, body, tag, properties };
  const result = await new Promise<HalfResult>((resolve) =>
    producer.sendHalf({ event, messageId, compressed, group: REPAIR_GROUP, queue }, resolve),
  );
  if (result.kind === 'stored') return result.handle;
  if (result.kind === 'unsafe') await end(result.handle, 'rollback');
  throw result.error;
}
