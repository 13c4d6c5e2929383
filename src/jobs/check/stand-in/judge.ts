import { findKeys, type KeyPresence } from '../../../inspect/find-keys.js';
import { asRmqtxError, RmqtxError } from '../../../model/errors.js';
import { CLAIM_MS } from '../../../model/state.js';
import { groupBy } from '../../../util/collections.js';
import { contentOf, type Question } from './question.js';
import { type Reason, type Ruling, rulingAmong } from './rule.js';
import { brokersOf, type Policy, type Service } from './service.js';

type Rulings = Map<Question, Ruling>;

/** Works out the answers to halves from the table and the topic. It tells the broker nothing. */
export class Judge {
  /** When each recently committed key may be committed again, oldest first. */
  private readonly claims = new Map<string, number>();
  private readonly knownBrokers = new Set<string>();

  constructor(
    private readonly service: Service,
    private readonly policy: Policy,
  ) {}

  /** Rules `committed` for at most one question a key. It never throws. Run one batch at a time. */
  async rule(questions: readonly Question[], signal?: AbortSignal): Promise<Rulings> {
    const rulings = await this.byTable(questions, signal);
    const owed = questions.filter((question) => rulings.get(question)?.reason === 'committed');
    const byKey = groupBy(owed, (question) => (rulings.get(question) as Ruling).key);
    if (owed.length === 0) return rulings;
    try {
      await this.byTopic(byKey, rulings, signal);
    } catch (cause) {
      const error = asRmqtxError(cause);
      for (const [key, same] of byKey) {
        for (const question of same) rulings.set(question, { key, reason: 'topic-unreadable', error });
      }
    }
    return rulings;
  }

  /** Call it once a commit has been answered or has failed: either way its copy may be yet to show. */
  claim(key: string): void {
    this.claims.delete(key);
    this.claims.set(key, this.service.clock.elapsedMs() + CLAIM_MS);
  }

  /** Throws if a broker that held the topic has left its route, since a copy there would look absent. */
  async requireWholeRoute(): Promise<string[]> {
    const brokers = await brokersOf(this.service);
    for (const broker of brokers) this.knownBrokers.add(broker);
    const gone = [...this.knownBrokers].filter((broker) => !brokers.includes(broker));
    if (gone.length === 0) return brokers;
    throw new RmqtxError('BROKER_UNREACHABLE', `${gone.join(', ')} left the route of ${this.service.topic}`, {
      hint: 'bring the broker back; if it is gone for good, start this command again',
    });
  }

  private async byTable(questions: readonly Question[], signal?: AbortSignal): Promise<Rulings> {
    const { topic, clock, askTable } = this.service;
    const { minAgeMs, rollbackAfterMs } = this.policy;
    const nowMs = clock.nowMs();
    const ageOf = ({ bornMs }: Question): number => Math.max(0, nowMs - bornMs);
    const excuse = (question: Question): Reason | undefined => {
      if (question.topic !== topic) return 'other-topic';
      return ageOf(question) < minAgeMs ? 'too-young' : undefined;
    };
    const rows = await askTable(
      questions.flatMap((question) => (excuse(question) ? [] : question.keys)),
      signal,
    );
    const rulingOn = (question: Question): Ruling => {
      const reason = excuse(question);
      if (reason !== undefined) return { key: question.keys.join(' '), reason };
      const ruling = rulingAmong(question.keys.map((key) => rows.get(key) as Ruling));
      if (ruling.reason !== 'no-row' || rollbackAfterMs === undefined) return ruling;
      return { ...ruling, reason: ageOf(question) < rollbackAfterMs ? 'no-row-yet' : 'no-row-in-time' };
    };
    return new Map(questions.map((question) => [question, rulingOn(question)]));
  }

  private async byTopic(
    byKey: Map<string, Question[]>,
    rulings: Rulings,
    signal?: AbortSignal,
  ): Promise<void> {
    const { topic, keyFrom, clock } = this.service;
    const { lookBackMs, retireOtherContent } = this.policy;
    // Before the look: a claim that ends during a long scan may have its copy behind the scan's end.
    this.dropOldClaims();
    await this.requireWholeRoute();
    const copied = new Set<Question>();
    const firstBornMs = (same: Question[]): number =>
      same.reduce((least, { bornMs }) => Math.min(least, bornMs), clock.nowMs());
    const { presence } = await findKeys(this.service, {
      topic,
      keys: new Map([...byKey].map(([key, same]) => [key, firstBornMs(same) - (lookBackMs ?? 0)])),
      keyFrom,
      whole: lookBackMs === undefined,
      signal,
      onCopy(key, copy) {
        const content = contentOf(copy);
        for (const question of byKey.get(key) ?? []) {
          const sameId = question.messageId !== '' && question.messageId === copy.messageId;
          if (sameId || (content !== undefined && content === question.content)) copied.add(question);
        }
      },
    });
    await this.requireWholeRoute();

    for (const [key, same] of byKey) {
      const seen = presence.get(key) as KeyPresence;
      const reasonFor = (question: Question): Reason => {
        // One key can name several events, such as "created" and "paid", and a rollback would lose the second.
        if (seen.kind === 'found')
          return copied.has(question) || retireOtherContent ? 'already-delivered' : 'other-content';
        if (seen.kind === 'error') return 'topic-unreadable';
        if (seen.kind === 'expired') return 'topic-expired';
        // The latest check has the handle that is least likely to leave a spare copy pending.
        return this.claims.has(key) || question !== same.at(-1) ? 'claimed' : 'committed';
      };
      const error = seen.kind === 'error' ? seen.error : undefined;
      for (const question of same) rulings.set(question, { key, reason: reasonFor(question), error });
    }
  }

  private dropOldClaims(): void {
    const nowMs = this.service.clock.elapsedMs();
    for (const [key, untilMs] of this.claims) {
      if (untilMs > nowMs) return;
      this.claims.delete(key);
    }
  }
}
