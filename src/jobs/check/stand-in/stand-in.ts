import type { Message } from '../../../broker/message.js';
import type { Subscription } from '../../../broker/producer.js';
import { readPending } from '../../../inspect/halves.js';
import { end } from '../../settle/settle.js';
import { Checker, type CheckerOptions, type Decider, type Question, type Reply } from '../checker.js';
import { watchDiscards } from '../discards.js';
import type { CheckMonitor } from '../monitoring.js';
import { answerFor, isStuck } from '../reasons.js';
import { Judge } from './judge.js';
import { type Policy, type Service, type ServiceHalf, serviceHalf } from './service.js';
import { halvesOf, membersOf, stillOwed } from './survey.js';
import type { Ruling } from './table.js';

export interface StandInOptions extends Policy, CheckerOptions {
  /** Answer checks even while the service's producers are online. It still gives way to another stand-in. */
  readonly alongside?: boolean;
  /** Return once every pending half is ended or stuck, and throw if a server is away at the start. */
  readonly untilSettled?: boolean;
  /** With it, discarded halves are watched for too. */
  readonly monitor?: CheckMonitor;
}

interface TakenHalf extends ServiceHalf {
  readonly term: number;
}

const JITTER_MS = 500;
const ROLE = 'stand-in';
const SERVICE_ONLINE: Ruling = { keys: [], reason: 'service-online' };

/** Answers a service's checks from its table. With `untilSettled`, it returns how many halves were left pending. */
export async function runStandIn(service: Service, options: StandInOptions): Promise<number | undefined> {
  const judge = new Judge(service, options);
  await judge.learnRoute();
  const count = { pending: options.untilSettled ? (await halvesOf(service)).length : undefined };
  options.monitor?.opened(service.db.location);
  const deciderFor = (checker: Checker<TakenHalf>) =>
    new TableDecider(service, options, judge, count, checker);
  await new Checker(service, { ...options, role: ROLE }, deciderFor).run(options.untilSettled);
  return count.pending;
}

class TableDecider implements Decider<TakenHalf> {
  readonly database: Decider<TakenHalf>['database'];
  /** The message ids whose last answer only the user can change. */
  private stuck = new Set<string>();
  /** Rises whenever someone else may have answered, which voids the checks taken before. */
  private term = 0;
  private othersOnline = false;
  private inside = false;
  private readonly warnedOf = new Set<string>();

  constructor(
    private readonly service: Service,
    private readonly options: StandInOptions,
    private readonly judge: Judge,
    private readonly count: { pending: number | undefined },
    private readonly checker: Checker<TakenHalf>,
  ) {
    const { db, topic, group } = service;
    this.database = {
      kind: 'database',
      location: db.location,
      probe: () => db.nowMs().then(() => [{ topic, group }]),
    };
  }

  /** A member that won't answer would use up the service's checks, so it leaves while the service is there. */
  async choose(subscriptions: Subscription[]): Promise<Subscription[]> {
    const { clock } = this.service;
    this.warnOfShortWindows();
    // At random, so that two stand-ins that gave way to each other don't come back in step.
    if (!this.inside && this.term > 0) await clock.sleep(JITTER_MS * clock.random(), this.checker.signal);
    this.inside = false;
    try {
      this.inside = subscriptions.length > 0 && (await this.isAlone());
      return this.inside ? subscriptions : [];
    } finally {
      if (!this.inside) this.term++;
    }
  }

  keep(half: Message): TakenHalf {
    return { ...serviceHalf(half, this.service.keyFrom), term: this.term };
  }

  async answer(batch: readonly Question<TakenHalf>[], reply: Reply<TakenHalf>): Promise<void> {
    const { signal } = this.checker;
    const rulings = await this.judge.rule(batch, signal);
    if (signal.aborted) return;
    const endsAny = [...rulings.values()].some(({ reason }) => answerFor(reason) !== 'unknown');
    // The service may have come back while the table and the topic were read.
    const alone = endsAny && (await this.isAlone().catch(() => false));
    const told = batch.map(async (question) => {
      const ruling = rulings.get(question) as Ruling;
      const stands = answerFor(ruling.reason) === 'unknown' || (alone && question.term === this.term);
      const { reason, error } = stands ? await this.carryOut(question, ruling) : SERVICE_ONLINE;
      if (this.options.untilSettled && isStuck(reason)) this.stuck.add(question.messageId);
      else this.stuck.delete(question.messageId);
      reply({ ...question, key: ruling.keys.join(' ') }, reason, error);
    });
    await Promise.all(told);
  }

  tasks(): Promise<void>[] {
    const { service, options, checker } = this;
    const discards = (): Promise<void> =>
      watchDiscards(checker, {
        keep: (half) =>
          half.topic === service.topic &&
          half.producerGroup === service.group &&
          (service.tag ?? half.tag) === half.tag
            ? this.keep(half)
            : undefined,
        // A run that ends counts the earlier ones at its end.
        withinMs: async () => (options.untilSettled ? undefined : service.clock.nowMs()),
        stillOwed: (halves) => stillOwed(service, options, halves, checker.signal),
      });
    return [
      ...(options.untilSettled ? [checker.repeat('the count of halves', () => this.countPending())] : []),
      ...(options.monitor ? [discards()] : []),
    ];
  }

  private async carryOut({ handle, tag }: Question<TakenHalf>, ruling: Ruling): Promise<Ruling> {
    const answer = answerFor(ruling.reason);
    if (answer === 'unknown') return ruling;
    const result = await end(handle, answer, answer === 'commit' ? ruling.sendBy : undefined);
    if (result.kind === 'failed' && result.unsent && ruling.sendBy?.passed())
      return { ...ruling, reason: 'too-late' };
    if (answer === 'commit') this.judge.claim(ruling.keys, tag);
    return result.kind === 'failed' ? { ...ruling, error: result.error } : ruling;
  }

  private warnOfShortWindows(): void {
    for (const [broker, { transactionTimeoutMs, checkIntervalMs, checkMax }] of this.checker.schedules) {
      const windowMs = transactionTimeoutMs + (checkMax - 1) * checkIntervalMs;
      if (windowMs > this.options.minAgeMs || this.warnedOf.has(broker)) continue;
      this.warnedOf.add(broker);
      this.checker.observe({ kind: 'short-window', broker, windowMs });
    }
  }

  private async isAlone(): Promise<boolean> {
    const members = await membersOf(this.service, await this.judge.learnRoute());
    const clientIds = members.filter(
      (id) => id !== this.checker.feed.clientId && (!this.options.alongside || id.endsWith(ROLE)),
    );
    const online = clientIds.length > 0;
    const kind = online ? 'service-online' : 'service-gone';
    if (online !== this.othersOnline) this.checker.observe({ kind, group: this.service.group, clientIds });
    this.othersOnline = online;
    if (!online) return true;
    this.term++;
    this.judge.claimAll();
    return false;
  }

  private async countPending(): Promise<void> {
    await this.judge.learnRoute();
    // One that has left the route fails the count, since it may still hold halves.
    const brokers = new Set(this.judge.queuesSince().map(({ broker }) => broker));
    const ids = (await halvesOf(this.service, readPending, this.checker.signal, brokers)).map(
      ({ messageId }) => messageId,
    );
    this.count.pending = ids.length;
    this.stuck = new Set(ids.filter((id) => this.stuck.has(id)));
    if (ids.every((id) => this.stuck.has(id))) this.checker.stop();
  }
}
