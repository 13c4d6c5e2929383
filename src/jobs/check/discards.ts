import type { StoredMessage } from '../../broker/message.js';
import { DiscardFeed } from '../../inspect/halves.js';
import { asRmqtxError, hasCode } from '../../model/errors.js';
import { pollUntil } from '../../util/retry.js';
import type { Checker, Half } from './checker.js';

/** Which discards matter to a decider. */
export interface DiscardFilter<Kept> {
  /** Undefined for a half that isn't its own. */
  keep(half: StoredMessage): Kept | undefined;
  /** How far back to look at the start, if at all. */
  withinMs(): Promise<number | undefined>;
  /** Of the discards from before the start, those whose events are still unsettled. */
  stillOwed(halves: readonly Kept[]): Promise<readonly Half[]>;
}

const POLL_MS = 5000;
const DENIED_POLL_MS = 300_000;
const BATCH = 5000;

/** Reports a checker's halves as brokers discard them, and at the start those that are still owed. */
export async function watchDiscards<Kept extends Half>(
  checker: Checker<Kept>,
  filter: DiscardFilter<Kept>,
): Promise<void> {
  const { observe, signal } = checker;
  const { cluster, clock } = checker.ports;
  const { direct } = cluster;
  const blind = (reason: string): void => observe({ kind: 'blind', reason });
  if (cluster.transport === 'grpc')
    blind('a proxy does not count checks, so no alert comes as the limit nears');
  if (direct === undefined) return blind('gRPC alone does not show discarded halves; add --namesrv');
  const watches = new Map<string, { feed: DiscardFeed; earlier: Kept[]; dueMs: number }>();

  const read = async (broker: string): Promise<void> => {
    const watch = watches.get(broker) ?? {
      feed: new DiscardFeed({ ...direct, clock }, broker),
      earlier: [],
      dueMs: 0,
    };
    if (!watches.has(broker) && checker.schedules.get(broker)?.rocksDbTransactions) {
      blind(`broker ${broker} keeps transactions in RocksDB, which counts no checks and records no discards`);
    }
    watches.set(broker, watch);
    if (clock.elapsedMs() < watch.dueMs) return;
    const report = (halves: readonly Half[]): void => {
      for (const { topic, key, tag } of halves) observe({ kind: 'discarded', topic, key, tag, broker });
    };
    const reportEarlier = async (): Promise<void> => {
      if (watch.earlier.length > 0) report(await filter.stillOwed(watch.earlier));
      watch.earlier = [];
    };
    try {
      for await (const { halves, isNew } of watch.feed.read(filter.withinMs, signal)) {
        if (watch.earlier.length >= BATCH) await reportEarlier();
        const ours = halves.flatMap((half) => filter.keep(half) ?? []);
        if (isNew) report(ours);
        else watch.earlier.push(...ours);
      }
      await reportEarlier();
    } catch (error) {
      if (hasCode(error, 'PERMISSION_DENIED')) {
        watch.dueMs = clock.elapsedMs() + DENIED_POLL_MS;
        blind(`discarded halves cannot be read: ${error.message}`);
      } else if (!hasCode(error, 'BROKER_UNREACHABLE', 'ABORTED')) {
        // Registration reports the servers that are away.
        observe({ kind: 'trouble', task: `reading the discards of ${broker}`, error: asRmqtxError(error) });
      }
    }
  };
  await pollUntil({ clock, intervalMs: 100, signal }, () => checker.brokers.length);
  await checker.repeat('the watch for discards', () => Promise.all(checker.brokers.map(read)), POLL_MS);
}
