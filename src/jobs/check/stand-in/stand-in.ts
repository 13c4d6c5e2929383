import type { Check, CheckFeed, Handle } from '../../../broker/producer.js';
import { type CheckSchedule, checkSchedules } from '../../../inspect/check-schedule.js';
import { findCheckers } from '../../../inspect/checkers.js';
import { asRmqtxError, hasCode, type RmqtxError } from '../../../model/errors.js';
import { allFinished } from '../../../util/collections.js';
import { end } from '../../settle/settle.js';
import { CheckQueue, type QueueLimits } from '../check-queue.js';
import type { Notice } from '../notices.js';
import { Judge } from './judge.js';
import { type Question, questionAbout } from './question.js';
import { answerFor, isStuck, type Ruling } from './rule.js';
import type { Policy, Service } from './service.js';
import { halvesOf } from './survey.js';

export type StandInNotice =
  | ({ kind: 'ruling'; topic: string; checksLeft: number | undefined } & Ruling)
  /** The other members of the group, after each look at it. */
  | { kind: 'others'; clientIds: readonly string[] }
  /** The broker discards a half before it reaches the minimum age. */
  | { kind: 'short-window'; broker: string; windowMs: number }
  | Extract<Notice, { kind: 'membership' | 'dropped' | 'trouble' }>;

export interface StandInOptions extends Policy, QueueLimits {
  /** Answer checks even while the group has other producers. */
  readonly alongside?: boolean;
  /** Return once every pending half is ended or stuck. */
  readonly untilSettled?: boolean;
  readonly observe: (notice: StandInNotice) => void;
  readonly signal: AbortSignal;
}

interface Asked extends Question {
  readonly handle: Handle;
  readonly checksLeft: number | undefined;
  readonly term: number;
}

const TICK_MS = 500;

/**
 * Answers a service's checks from its table. Only a failure at the start is thrown: it rides out the rest.
 * With `untilSettled`, it returns how many halves were pending at its last look.
 */
export function runStandIn(service: Service, options: StandInOptions): Promise<number | undefined> {
  return new StandIn(service, options).run();
}

class StandIn {
  private readonly finished = new AbortController();
  private readonly signal: AbortSignal;
  private readonly judge: Judge;
  private readonly queue: CheckQueue<Asked>;
  private readonly feed: CheckFeed;
  private schedules = new Map<string, CheckSchedule>();
  /** The message ids whose last answer only the user can change. */
  private stuck = new Set<string>();
  private pending: number | undefined;
  /** Rises whenever someone else may have answered, which voids the checks taken before. */
  private term = 0;

  constructor(
    private readonly service: Service,
    private readonly options: StandInOptions,
  ) {
    this.signal = AbortSignal.any([options.signal, this.finished.signal]);
    this.judge = new Judge(service, options);
    this.queue = new CheckQueue(
      service.clock,
      options,
      (batch) => this.answer(batch),
      (count) => options.observe({ kind: 'dropped', count }),
    );
    this.feed = service.producer.openChecks((check) => this.take(check));
  }

  async run(): Promise<number | undefined> {
    try {
      await this.learnSchedules();
      const refusal = (await this.takeSeat()).find((failure) => hasCode(failure, 'PERMISSION_DENIED'));
      if (refusal !== undefined) throw refusal;
      if (this.options.untilSettled) await this.countPending();
      await allFinished([
        this.repeat('the look at the group', () => this.takeSeat()),
        ...(this.options.untilSettled ? [this.repeat('the count of halves', () => this.countPending())] : []),
      ]);
      return this.pending;
    } finally {
      await this.queue.close();
      await this.feed.close();
    }
  }

  private async repeat(task: string, work: () => Promise<unknown>): Promise<void> {
    const { clock } = this.service;
    for (let tookMs = 0; ; ) {
      // At random, so that two stand-ins that gave way to each other don't come back in step.
      await clock.sleep(TICK_MS * (1 + Math.random()) + tookMs, this.signal);
      if (this.signal.aborted) return;
      const startMs = clock.elapsedMs();
      await work().catch((error) =>
        this.options.observe({ kind: 'trouble', task, error: asRmqtxError(error) }),
      );
      tookMs = clock.elapsedMs() - startMs;
    }
  }

  private async learnSchedules(): Promise<void> {
    this.schedules = await checkSchedules(this.service, await this.judge.requireWholeRoute());
    for (const [broker, { transactionTimeoutMs, checkIntervalMs, checkMax }] of this.schedules) {
      const windowMs = transactionTimeoutMs + (checkMax - 1) * checkIntervalMs;
      if (windowMs <= this.options.minAgeMs) this.options.observe({ kind: 'short-window', broker, windowMs });
    }
  }

  /** Joins the group, or leaves it: a member that won't answer would use up the service's checks. */
  private async takeSeat(): Promise<readonly RmqtxError[]> {
    const { topic, group } = this.service;
    let inside = false;
    let failures: readonly RmqtxError[];
    try {
      inside = await this.mayAnswer();
    } finally {
      const membership = await this.feed.register(inside ? [{ topic, group }] : []);
      failures = membership.failures;
      if (inside) this.options.observe({ kind: 'membership', groups: [group], ...membership });
      else this.term++;
    }
    return failures;
  }

  private async mayAnswer(): Promise<boolean> {
    if (this.options.alongside) return true;
    const { group } = this.service;
    const { checkers } = await findCheckers(this.service, await this.judge.requireWholeRoute(), [group]);
    const clientIds = checkers.map(({ clientId }) => clientId).filter((id) => id !== this.feed.clientId);
    this.options.observe({ kind: 'others', clientIds: clientIds.sort() });
    if (clientIds.length > 0) this.term++;
    return clientIds.length === 0;
  }

  private take({ half, handle, broker, checks }: Check): void {
    const checkMax = this.schedules.get(broker ?? '')?.checkMax;
    const checksLeft =
      checkMax === undefined || checks === undefined ? undefined : Math.max(0, checkMax - checks);
    this.queue.push({ ...questionAbout(half, this.service.keyFrom), handle, checksLeft, term: this.term });
  }

  private async answer(batch: readonly Asked[]): Promise<void> {
    const rulings = await this.judge.rule(batch, this.signal);
    if (this.signal.aborted) return;
    const endsAny = [...rulings.values()].some(({ reason }) => answerFor(reason) !== 'unknown');
    // The service may have come back while the table and the topic were read.
    const alone = endsAny && (await this.mayAnswer().catch(() => false));
    await Promise.all(
      batch.map((asked) => {
        const ruling = rulings.get(asked) as Ruling;
        const stands = answerFor(ruling.reason) === 'unknown' || (alone && asked.term === this.term);
        return this.tell(asked, stands ? ruling : { key: ruling.key, reason: 'service-online' });
      }),
    );
  }

  private async tell({ topic, messageId, handle, checksLeft }: Asked, ruling: Ruling): Promise<void> {
    let { error } = ruling;
    const answer = answerFor(ruling.reason);
    if (answer !== 'unknown') {
      const result = await end(handle, answer);
      if (answer === 'commit') this.judge.claim(ruling.key);
      if (result.kind === 'failed') error = result.error;
    }
    if (this.options.untilSettled && isStuck(ruling.reason)) this.stuck.add(messageId);
    else this.stuck.delete(messageId);
    this.options.observe({ kind: 'ruling', topic, checksLeft, ...ruling, error });
  }

  private async countPending(): Promise<void> {
    const ids: string[] = [];
    for await (const { half } of halvesOf(this.service, 'pendingHalves')) ids.push(half.messageId);
    await this.judge.requireWholeRoute();
    this.pending = ids.length;
    this.stuck = new Set(ids.filter((id) => this.stuck.has(id)));
    if (ids.every((id) => this.stuck.has(id))) this.finished.abort();
  }
}
