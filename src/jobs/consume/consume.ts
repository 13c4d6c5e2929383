import { crc32 } from 'node:zlib';
import type { Cluster } from '../../broker/cluster.js';
import type { Sql } from '../../db/database.js';
import { type KeyFrom, parseKeyFrom } from '../../inspect/key-from.js';
import { OTHER_CONTENT_POLICIES } from '../../model/consume-rule.js';
import { hasCode, RmqtxError } from '../../model/errors.js';
import { validateGroup, validateTopic } from '../../model/validate.js';
import { callObserver } from '../../monitor/log.js';
import { type Monitor, withMonitor } from '../../monitor/monitor.js';
import { Inbox } from '../../store/inbox/inbox.js';
import { Positions, rewind } from '../../store/inbox/positions.js';
import { patienceOf, pollUntil, retryUntilStopped } from '../../util/retry.js';
import type { Context } from '../context.js';
import { Consumer } from './consumer.js';
import { tagsOf } from './event.js';
import { BrokerGroup, sharedGroup } from './group.js';
import { monitorNotices } from './notices.js';
import { ProxyFeed } from './proxy-feed.js';
import { QUEUE_READER, QueueFeed } from './queue-feed.js';
import { requireOwnGroup, startGroupAtOldest, traceUntaggedKeys } from './start.js';
import type { ConsumeNotice, ConsumeOptions, ConsumeSummary, Feed, Run } from './types.js';

const HEARTBEAT_MS = 1500;
const PUBLISH_MS = 1000;
/** How long a stop waits for users' code. */
const STOP_GRACE_MS = 5000;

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
  const { group, keyFrom = 'keys', onOtherContent = 'park', applyWithinMs = 1 } = options;
  validateGroup(group);
  if (!OTHER_CONTENT_POLICIES.includes(onOtherContent))
    throw new RmqtxError('USAGE', `onOtherContent is ${onOtherContent}`, {
      hint: 'give park, skip or apply',
    });
  if (!Number.isSafeInteger(applyWithinMs) || applyWithinMs < 1)
    throw new RmqtxError('USAGE', `applyWithinMs is ${applyWithinMs}`, {
      hint: 'give a whole number above 0',
    });
  const keysOf = typeof keyFrom === 'function' ? keyFrom : parseKeyFrom(String(keyFrom));
  await withMonitor(options, context.clock, (monitor) =>
    new Member(context, options, keysOf, summary, monitor).run().catch((error: unknown) => {
      if (!options.signal?.aborted || !hasCode(error, 'ABORTED')) throw error;
    }),
  );
  return summary;
}

function runOf({ clock }: Context, options: ConsumeOptions, observe: Run['observe']): Run {
  const { topic, group, signal = new AbortController().signal } = options;
  const patienceMs = patienceOf(options.untilIdleMs !== undefined);
  let outages = 0;
  const patiently: Run['patiently'] = async (work, stop = signal) => {
    let waited = false;
    const onOutage = (error: RmqtxError): void => {
      waited = true;
      outages++;
      observe({ kind: 'outage', error });
    };
    let givenUp = true;
    try {
      const result = await retryUntilStopped({ clock, signal: stop, patienceMs, onOutage }, work);
      givenUp = false;
      return result;
    } finally {
      if (waited && --outages === 0 && !givenUp && !signal.aborted) observe({ kind: 'recovered' });
    }
  };
  return { clock, signal, topic, group, observe, patiently };
}

/** One process's part in a group, from joining it to leaving it. */
class Member {
  private readonly shared: Run;
  private readonly group: BrokerGroup | undefined;
  /** Ends the id of every member with this tag filter. */
  private readonly filter: string;

  constructor(
    private readonly context: Context,
    private readonly options: ConsumeOptions,
    private readonly keyFrom: KeyFrom,
    private readonly summary: ConsumeSummary,
    private readonly monitor: Monitor,
  ) {
    const { direct, transport } = context.cluster;
    const toMonitor = monitorNotices(monitor, options, summary);
    this.shared = runOf(context, options, (notice: ConsumeNotice) => {
      if (notice.kind === 'expired') summary.expired += notice.count;
      toMonitor(notice);
      if (options.observe !== undefined) callObserver(options.observe, notice);
    });
    this.group = direct && new BrokerGroup(this.shared, direct, transport === 'grpc');
    this.filter = `/${crc32([...(tagsOf(options.tag) ?? [])].sort().join('||'))}`;
  }

  async run(): Promise<void> {
    const { shared, group, options, monitor } = this;
    const { clock, signal } = shared;
    const { inbox, positions, feed } = await this.join();
    const ending = new AbortController();
    const overdue = new AbortController();
    const onStop = (): void => void clock.sleep(STOP_GRACE_MS, ending.signal).then(() => overdue.abort());
    const every = (intervalMs: number, work: () => Promise<unknown>): Promise<unknown> =>
      pollUntil(
        { clock, intervalMs, signal: ending.signal },
        async () => void (ending.signal.aborted || (await work())),
      );
    const background: Promise<unknown>[] = [];
    let members: string[] = [];
    // One member does the retries, so that no two run the same one.
    const leads = (): boolean => members[0] === positions.memberId;
    const publishParked = async (): Promise<unknown> => leads() && group?.publishParked(inbox.failures);
    signal.addEventListener('abort', onStop);
    try {
      members = await positions.attend();
      for (const state of ['parked', 'retrying'] as const)
        monitor.metric(`consume_${state}_messages`, `The group's ${state} messages.`, () =>
          inbox.failures.count(state),
        );
      background.push(
        every(PUBLISH_MS, publishParked),
        every(HEARTBEAT_MS, async () => {
          // The work meets the same failure, and reports it.
          members = await positions.attend().catch(() => []);
        }),
      );
      const drained = async (): Promise<boolean> => {
        await publishParked();
        // A retry may arrive between the two looks at the queues.
        return (await feed.drained()) && !(await group?.hasRetriesDue()) && feed.drained();
      };
      const { keyFrom, summary } = this;
      const applying = { ...shared, inbox, options, overdue: overdue.signal };
      await new Consumer(applying, { feed, keyFrom, summary, leads, drained }).run();
    } finally {
      signal.removeEventListener('abort', onStop);
      ending.abort();
      await Promise.all(background);
      if (this.summary.parked > 0 || leads()) await group?.publishParked(inbox.failures);
      await feed.close();
      // Otherwise its lease runs out.
      await positions.leave().catch(() => {});
    }
  }

  /** Refuses before it changes anything. */
  private async join(): Promise<{ inbox: Inbox; positions: Positions; feed: Feed }> {
    const { shared, group, options, keyFrom } = this;
    const { cluster, ledger, clock } = this.context;
    const { topic, handler, fromStart = false, takeOver = false } = options;
    const { db } = ledger;
    await requireTopic(cluster, topic);
    const route = await group?.queues();
    if (route?.others.length && cluster.transport === 'remoting')
      throw sharedGroup(shared.group, route.others);
    const known = await Inbox.lookUp(db, topic, shared.group);
    if (handler.kind === 'print' && !takeOver && !known?.applies)
      await requireOwnGroup(shared, cluster.direct, known);

    const goBack = async (sql: Sql, inboxId: number): Promise<void> => {
      if (cluster.transport === 'remoting') return rewind(sql, inboxId);
      const why = fromStart ? '--from-start' : 'applying what it has only printed';
      throw new RmqtxError(
        'UNSUPPORTED',
        `${why} needs group ${shared.group} to go back, which gRPC cannot do`,
        {
          hint: 'use another --group, or --namesrv without --endpoints',
        },
      );
    };
    const inbox = await Inbox.open(db, topic, shared.group, handler.kind !== 'print', goBack);
    const id = `${group ? QUEUE_READER : 'grpc-'}${Math.floor(clock.random() * 2 ** 52).toString(16)}${this.filter}`;
    const positions = new Positions(db, inbox.id, topic, id);
    if ((await positions.members()).some((each) => each.includes('/') && !each.endsWith(this.filter))) {
      throw new RmqtxError(
        'USAGE',
        `a consumer of group ${shared.group} is running with another tag filter`,
        {
          hint: 'each would pass over messages that the other wants; give them the same --tag, or a group each',
        },
      );
    }
    if (group !== undefined) await traceUntaggedKeys(shared, group.direct, { inbox, positions, keyFrom });
    if (fromStart) await goBack(db, inbox.id);

    const queues =
      group &&
      route &&
      new QueueFeed(
        { ...shared, reader: group.direct.reader, fromStart, takeOver },
        group,
        inbox,
        positions,
        route,
      );
    if (cluster.transport === 'remoting') return { inbox, positions, feed: queues as Feed };
    if (group !== undefined) await startGroupAtOldest(shared, group);
    return {
      inbox,
      positions,
      feed: new ProxyFeed(shared, await cluster.openReceiver(topic, shared.group), queues),
    };
  }
}
