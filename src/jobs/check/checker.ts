import type { BrokerSettings } from '../../broker/brokers.js';
import type { Cluster } from '../../broker/cluster.js';
import type { Message } from '../../broker/message.js';
import type { Check, CheckFeed, Handle, Subscription } from '../../broker/producer.js';
import { checkSchedules, slowestOf } from '../../inspect/check-schedule.js';
import { asRmqtxError, hasCode, RmqtxError } from '../../model/errors.js';
import { callObserver } from '../../monitor/log.js';
import type { Clock } from '../../util/clock.js';
import { allFinished } from '../../util/collections.js';
import { withDeadline } from '../../util/deadline.js';
import type { Observer } from './notices.js';
import { type AnswerReason, answerFor } from './reasons.js';

/** What a decider keeps of a half. A long queue couldn't afford the body. */
export interface Half {
  readonly topic: string;
  readonly key: string;
  readonly tag: string | undefined;
}

export type Question<Kept> = Kept & {
  readonly broker: string | undefined;
  readonly handle: Handle;
  readonly checksLeft: number | undefined;
  readonly arrivedMs: number;
};

export type Reply<Kept> = (question: Question<Kept>, reason: AnswerReason, error?: RmqtxError) => void;

/** What differs between checkers: one decides by a ledger, the other by a service's table. */
export interface Decider<Kept extends Half> {
  /** Where its decisions are. `probe` throws unless checks can be answered from there. */
  readonly database: { kind: 'ledger' | 'database'; location: string; probe(): Promise<Subscription[]> };
  /** Which of the subscriptions that `probe` gave to register for now. Default: all. */
  choose?(subscriptions: Subscription[]): Promise<Subscription[]>;
  keep(half: Message): Kept;
  /** Ends the halves that it can, and replies once to each question. It never throws. */
  answer(batch: readonly Question<Kept>[], reply: Reply<Kept>): Promise<void>;
  /** Starts its background work, which ends with the checker's signal. */
  tasks(): Promise<void>[];
}

export interface CheckerOptions {
  /** How many checks are worked on at once. */
  readonly maxConcurrent?: number;
  /** How many may wait. Further ones go unanswered, and the broker asks again. */
  readonly maxQueued?: number;
  readonly observe?: Observer;
  readonly signal?: AbortSignal;
}

const TICK_MS = 500;
const HEARTBEAT_MS = 5000;
const SCHEDULE_LIFE_MS = 60_000;
const DATABASE_PATIENCE_MS = 5000;

/** Stays registered, queues the checks for a decider, and runs its background work. */
export class Checker<Kept extends Half = Half> {
  readonly signal: AbortSignal;
  readonly feed: CheckFeed;
  /** The masters that can hold this checker's halves, as far as they are known, and how each one checks. */
  brokers: readonly string[] = [];
  schedules = new Map<string, BrokerSettings>();
  private readonly decider: Decider<Kept>;
  private readonly finished = new AbortController();
  private readonly waiting: Question<Kept>[] = [];
  private answering: Promise<void> | undefined;
  private dropped = 0;
  private databaseError: RmqtxError | undefined;
  private schedulesDueMs = 0;
  private listeningSinceMs: number | undefined;
  private joined = '';
  private started = false;
  private observerFailed = false;

  constructor(
    readonly ports: { readonly cluster: Cluster; readonly clock: Clock },
    private readonly options: CheckerOptions & {
      readonly monitor?: { observe: Observer };
      readonly role?: string;
    },
    deciderFor: (checker: Checker<Kept>) => Decider<Kept>,
  ) {
    this.signal = AbortSignal.any([this.finished.signal, ...(options.signal ? [options.signal] : [])]);
    this.feed = ports.cluster.producer.openChecks((check) => this.take(check), options.role);
    this.decider = deciderFor(this);
  }

  /** Only a refusal at the start is thrown, and with `failFast` a server that is away then. */
  async run(failFast = false): Promise<void> {
    const loops = [this.stayRegistered(failFast), ...this.decider.tasks()];
    try {
      await allFinished(loops.map((loop) => loop.catch((error) => this.fail(error))));
    } finally {
      await this.answering;
      await this.feed.close();
    }
  }

  /** Finishes the batch in hand and forgets the rest. */
  stop(): void {
    this.finished.abort();
  }

  /** How long this checker has been able to get checks. */
  get listeningMs(): number {
    return this.listeningSinceMs === undefined ? 0 : this.ports.clock.elapsedMs() - this.listeningSinceMs;
  }

  readonly observe: Observer = (notice) => {
    this.options.monitor?.observe(notice);
    if (this.options.observe) callObserver(this.options.observe, notice, this.observerThrew);
  };

  /** Runs the work again and again until the checker stops. A failure is reported, and is never the end. */
  async repeat(task: string, work: () => Promise<unknown>, pauseMs = TICK_MS): Promise<void> {
    const { clock } = this.ports;
    while (!this.signal.aborted) {
      const startMs = clock.elapsedMs();
      await work().catch((error: unknown) => {
        if (this.databaseError !== undefined || this.signal.aborted) return;
        this.observe({ kind: 'trouble', task, error: asRmqtxError(error) });
      });
      // A long backlog makes a round slow, and it mustn't crowd out the checks.
      await clock.sleep(Math.min(HEARTBEAT_MS, pauseMs + 2 * (clock.elapsedMs() - startMs)), this.signal);
    }
  }

  private readonly observerThrew = (error: unknown): void => {
    if (this.observerFailed) return;
    this.observerFailed = true;
    this.observe({ kind: 'trouble', task: 'the observer', error: asRmqtxError(error) });
  };

  private fail(error: unknown): never {
    this.stop();
    throw error;
  }

  /** Takes checks as fast as the socket brings them, since a broker drops those that a client reads slowly. */
  private take({ half, broker, handle, checks }: Check): void {
    if (this.signal.aborted) return;
    if (this.waiting.length >= (this.options.maxQueued ?? 100_000)) this.dropped++;
    else {
      const { checkMax } = this.schedules.get(broker ?? '') ?? slowestOf(this.schedules.values());
      const checksLeft = checks === undefined ? undefined : Math.max(0, checkMax - checks);
      const arrivedMs = this.ports.clock.elapsedMs();
      this.waiting.push(Object.assign(this.decider.keep(half), { broker, handle, checksLeft, arrivedMs }));
    }
    this.answering ??= this.answerWaiting();
  }

  private async answerWaiting(): Promise<void> {
    const { clock } = this.ports;
    const reply: Reply<Kept> = ({ topic, key, tag, checksLeft, arrivedMs }, reason, error) => {
      const [answer, latencyMs] = [answerFor(reason), clock.elapsedMs() - arrivedMs];
      this.observe({ kind: 'answer', topic, key, answer, reason, tag, checksLeft, latencyMs, error });
    };
    await clock.turn();
    while (this.waiting.length > 0 && !this.signal.aborted) {
      await this.decider.answer(this.waiting.splice(0, this.options.maxConcurrent ?? 5000), reply);
      if (this.dropped > 0) this.observe({ kind: 'dropped', count: this.dropped });
      this.dropped = 0;
      await clock.turn();
    }
    this.answering = undefined;
  }

  private async stayRegistered(failFast: boolean): Promise<void> {
    const { clock } = this.ports;
    const probe = this.watchDatabase();
    let registered: string | undefined;
    let dueMs = 0;
    while (!this.signal.aborted) {
      const failures: RmqtxError[] = [];
      // None while the database is down, so that the checks go to members that can answer them.
      const wanted = await probe().catch((error) => (failFast && !this.started ? this.fail(error) : []));
      if (wanted.length > 0) await this.learnBrokers(wanted);
      const subscriptions = await (this.decider.choose?.(wanted) ?? Promise.resolve(wanted)).catch(
        (error) => {
          failures.push(asRmqtxError(error));
          return [];
        },
      );
      const state = JSON.stringify([subscriptions, failures.length]);
      if (state !== registered || clock.elapsedMs() >= dueMs) {
        const healthy = await this.register(subscriptions, failures, failFast);
        registered = state;
        dueMs = clock.elapsedMs() + (healthy ? HEARTBEAT_MS : 2 * TICK_MS);
      }
      await clock.sleep(TICK_MS, this.signal);
    }
  }

  /** The decider's probe, with a deadline, and with a notice whenever its outcome changes. */
  private watchDatabase(): () => Promise<Subscription[]> {
    const { kind, location, probe } = this.decider.database;
    const stalled = new RmqtxError(
      'DATABASE_UNREACHABLE',
      `${location} has not answered for ${DATABASE_PATIENCE_MS / 1000}s`,
      { hint: 'look for a long transaction that holds its lock, or a lost connection' },
    );
    const ask = withDeadline(this.ports.clock, DATABASE_PATIENCE_MS, () => stalled, probe);
    const note = (error: RmqtxError | undefined): void => {
      if (error?.message !== this.databaseError?.message) this.observe({ kind, error });
      this.databaseError = error;
    };
    return async () => {
      try {
        const subscriptions = await ask();
        note(undefined);
        return subscriptions;
      } catch (error) {
        // A stall says less than the database's own error, so it never replaces one.
        if (this.databaseError === undefined || error !== stalled) note(asRmqtxError(error));
        throw error;
      }
    };
  }

  private async register(
    subscriptions: readonly Subscription[],
    failures: RmqtxError[],
    failFast: boolean,
  ): Promise<boolean> {
    const { clock, cluster } = this.ports;
    const membership = await this.feed.register(subscriptions);
    const joined = subscriptions.length > 0 ? membership.joined : [];
    failures.push(...membership.failures);
    const fatal = failures.find((failure) => failFast || hasCode(failure, 'PERMISSION_DENIED'));
    if (fatal !== undefined && !this.started && joined.length === 0) throw fatal;
    this.started ||= joined.length > 0 || failures.length === 0;
    this.listeningSinceMs = joined.length > 0 ? (this.listeningSinceMs ?? clock.elapsedMs()) : undefined;
    // A new or restarted master may have other settings.
    if (membership.joined.join() !== this.joined) this.schedulesDueMs = 0;
    this.joined = membership.joined.join();
    const groups = new Set(subscriptions.map(({ topic, group }) => cluster.producer.groupFor(topic, group)));
    this.observe({ kind: 'membership', groups: [...groups], joined, failures });
    return failures.length === 0;
  }

  /** Before the first check arrives, or it would be measured against the wrong limit. */
  private async learnBrokers(subscriptions: readonly Subscription[]): Promise<void> {
    const { clock, cluster } = this.ports;
    const { direct } = cluster;
    if (direct === undefined || clock.elapsedMs() < this.schedulesDueMs) return;
    // Registration reports the servers that are away.
    const listed = await direct.brokers
      .list(subscriptions.flatMap(({ topic }) => topic || []))
      .catch(() => []);
    const brokers = listed.map(({ name }) => name);
    this.schedules = new Map([...this.schedules, ...(await checkSchedules(direct, brokers))]);
    if (brokers.length > 0) this.brokers = brokers;
    this.schedulesDueMs = clock.elapsedMs() + (this.schedules.size > 0 ? SCHEDULE_LIFE_MS : HEARTBEAT_MS);
  }
}
