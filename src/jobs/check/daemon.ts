import type { CheckFeed, Subscription } from '../../broker/producer.js';
import { type CheckSchedule, checkSchedules, slowestOf } from '../../inspect/check-schedule.js';
import { asRmqtxError, hasCode } from '../../model/errors.js';
import type { Decision } from '../../model/script.js';
import type { Context } from '../context.js';
import { answerChecks, type Question, questionFrom } from './answer.js';
import { CheckQueue, type QueueLimits } from './check-queue.js';
import { LedgerWatch } from './ledger-watch.js';
import type { Observer } from './notices.js';
import { Sweep } from './sweep.js';

export interface DaemonOptions extends QueueLimits {
  /** Decides this ledger's scripted `unknown` keys, which otherwise stay held. */
  readonly onUnknown?: Decision;
  readonly observe?: Observer;
  /** Asked after each sweep; the daemon returns once it says true. */
  readonly until?: () => Promise<boolean>;
  /** Throw if the first try reaches no broker or no ledger, rather than wait for them. */
  readonly failFast?: boolean;
  readonly signal?: AbortSignal;
}

const TICK_MS = 500;
const HEARTBEAT_MS = 5000;
const SCHEDULE_LIFE_MS = 60_000;

/** Answers checks and sweeps the ledger until stopped. Only a refusal at the start is thrown: it rides out the rest. */
export function runDaemon(context: Context, options: DaemonOptions = {}): Promise<void> {
  return new Daemon(context, options).run();
}

class Daemon {
  private readonly stopping = new AbortController();
  private readonly observe: Observer;
  private readonly queue: CheckQueue<Question>;
  private readonly feed: CheckFeed;
  private readonly ledgerWatch: LedgerWatch;
  private schedules = new Map<string, CheckSchedule>();
  private schedulesDueMs = 0;
  private listeningSinceMs: number | undefined;
  private joined = '';
  private everJoined = false;

  constructor(
    private readonly context: Context,
    private readonly options: DaemonOptions,
  ) {
    const { clock, cluster } = context;
    this.observe = options.observe ?? (() => {});
    this.ledgerWatch = new LedgerWatch(context, this.observe);
    this.queue = new CheckQueue(
      clock,
      options,
      (batch) => answerChecks(context, batch, this.observe),
      (count) => this.observe({ kind: 'dropped', count }),
    );
    this.feed = cluster.producer.openChecks((check) => {
      const { checkMax } = this.schedules.get(check.broker ?? '') ?? slowestOf(this.schedules.values());
      this.queue.push(questionFrom(check, checkMax, clock.elapsedMs()));
    });
  }

  async run(): Promise<void> {
    const { signal } = this.options;
    const stop = (): void => this.stopping.abort();
    if (signal?.aborted) stop();
    signal?.addEventListener('abort', stop);
    const loops = [this.stayRegistered(), this.keepSweeping()].map((loop) => loop.finally(stop));
    await Promise.allSettled(loops);
    signal?.removeEventListener('abort', stop);
    await this.queue.close();
    await this.feed.close();
    await Promise.all(loops);
  }

  private async stayRegistered(): Promise<void> {
    const { clock } = this.context;
    const { signal } = this.stopping;
    let registered: string | undefined;
    let dueMs = 0;
    while (!signal.aborted) {
      const subscriptions = await this.subscriptions();
      const wanted = JSON.stringify(subscriptions);
      if (wanted !== registered || clock.elapsedMs() >= dueMs) {
        const healthy = await this.register(subscriptions);
        registered = wanted;
        dueMs = clock.elapsedMs() + (healthy ? HEARTBEAT_MS : 2 * TICK_MS);
      }
      await clock.sleep(TICK_MS, signal);
    }
  }

  /** None while the ledger is down, so that the checks go to members that can answer them. */
  private async subscriptions(): Promise<Subscription[]> {
    const { ledger, cluster } = this.context;
    try {
      const used = await this.ledgerWatch.groups();
      // Remoting registers a group with no topic, so the daemon is online before the first send.
      const ownGroup = cluster.producer.groupFor('', ledger.group) === ledger.group;
      return used.length === 0 && ownGroup ? [{ topic: '', group: ledger.group }] : used;
    } catch (error) {
      if (this.options.failFast && !this.everJoined) throw error;
      return [];
    }
  }

  private async register(subscriptions: readonly Subscription[]): Promise<boolean> {
    const { clock, cluster } = this.context;
    // Before the first check arrives, or it would be measured against the wrong limit.
    if (subscriptions.length > 0) await this.learnSchedules();
    const { joined, failures } = await this.feed.register(subscriptions);
    const fatal = failures.find((failure) => this.options.failFast || hasCode(failure, 'PERMISSION_DENIED'));
    if (fatal !== undefined && !this.everJoined && joined.length === 0) throw fatal;
    const listening = subscriptions.length > 0 && joined.length > 0;
    this.everJoined ||= listening;
    this.listeningSinceMs = listening ? (this.listeningSinceMs ?? clock.elapsedMs()) : undefined;
    // A new or restarted master may have other settings.
    if (joined.join() !== this.joined) this.schedulesDueMs = 0;
    this.joined = joined.join();
    const groups = [
      ...new Set(subscriptions.map(({ topic, group }) => cluster.producer.groupFor(topic, group))),
    ];
    this.observe({ kind: 'membership', groups, joined: listening ? joined : [], failures });
    return failures.length === 0;
  }

  private async learnSchedules(): Promise<void> {
    const { clock, cluster } = this.context;
    if (this.schedules.size > 0 && clock.elapsedMs() < this.schedulesDueMs) return;
    const brokers = (await cluster.direct?.brokers.list().catch(() => []))?.map(({ name }) => name) ?? [];
    this.schedules = new Map([...this.schedules, ...(await checkSchedules(cluster.direct, brokers))]);
    this.schedulesDueMs = clock.elapsedMs() + SCHEDULE_LIFE_MS;
  }

  private async keepSweeping(): Promise<void> {
    const { clock } = this.context;
    const { signal } = this.stopping;
    const sweep = new Sweep(this.context, this.observe, this.options.onUnknown);
    while (!signal.aborted) {
      const startMs = clock.elapsedMs();
      try {
        await sweep.run(
          slowestOf(this.schedules.values()),
          startMs - (this.listeningSinceMs ?? startMs),
          signal,
        );
        if (await this.options.until?.()) return;
      } catch (error) {
        if (this.ledgerWatch.up)
          this.observe({ kind: 'trouble', task: 'the sweep', error: asRmqtxError(error) });
      }
      // A long backlog makes a sweep slow, and it mustn't crowd out the checks.
      await clock.sleep(Math.min(HEARTBEAT_MS, TICK_MS + 2 * (clock.elapsedMs() - startMs)), signal);
    }
  }
}
