import { findKeys, type KeyPresence } from '../../../inspect/topic/search.js';
import { asRmqtxError } from '../../../model/errors.js';
import { type Queue, queueName } from '../../../model/queue.js';
import { CLAIM_MS } from '../../../model/state.js';
import { groupBy } from '../../../util/collections.js';
import type { AnswerReason } from '../reasons.js';
import { contentOf, type Policy, type Service, type ServiceHalf } from './service.js';
import { type Ruling, rulingAmong } from './table.js';

type Rulings = Map<ServiceHalf, Ruling>;

/** Works out the answers to halves from the table and the topic. It tells the broker nothing. */
export class Judge {
  /** When each recently committed key may be committed again, oldest first. */
  private readonly claims = new Map<string, number>();
  private readonly known = new Map<string, { queue: Queue; listedMs: number }>();

  constructor(
    private readonly service: Service,
    private readonly policy: Policy,
  ) {}

  /** Looks the route up, and remembers it: a copy on a queue that has left it would look absent. */
  async learnRoute(): Promise<string[]> {
    const { reader, topic, clock } = this.service;
    const queues = await reader.queues(topic);
    for (const queue of queues) this.known.set(queueName(queue), { queue, listedMs: clock.nowMs() });
    return [...new Set(queues.map(({ broker }) => broker))];
  }

  /** The queues that the route has listed since that time. */
  queuesSince(sinceMs = 0): Queue[] {
    return [...this.known.values()].flatMap(({ queue, listedMs }) => (listedMs >= sinceMs ? queue : []));
  }

  /** Rules `committed` for at most one half a key. It never throws. Run one batch at a time. */
  async rule(halves: readonly ServiceHalf[], signal?: AbortSignal): Promise<Rulings> {
    const rulings = await this.byTable(halves, signal);
    const owed = halves.filter((half) => rulings.get(half)?.reason === 'committed');
    const byKey = groupBy(owed, (half) => (rulings.get(half) as Ruling).key);
    if (owed.length === 0) return rulings;
    try {
      await this.byTopic(byKey, rulings, signal);
    } catch (cause) {
      const error = asRmqtxError(cause);
      for (const [key, same] of byKey) {
        for (const half of same) rulings.set(half, { key, reason: 'topic-unreadable', error });
      }
    }
    return rulings;
  }

  /** Call it once a commit has been answered or has failed: either way its copy may be yet to show. */
  claim(key: string): void {
    this.claims.delete(key);
    this.claims.set(key, this.service.clock.elapsedMs() + CLAIM_MS);
  }

  private async byTable(halves: readonly ServiceHalf[], signal?: AbortSignal): Promise<Rulings> {
    const { topic, clock, askTable } = this.service;
    const { minAgeMs, rollbackAfterMs } = this.policy;
    const nowMs = clock.nowMs();
    const ageOf = ({ bornMs }: ServiceHalf): number => Math.max(0, nowMs - bornMs);
    const excuse = (half: ServiceHalf): AnswerReason | undefined => {
      if (half.topic !== topic) return 'other-topic';
      return ageOf(half) < minAgeMs ? 'too-young' : undefined;
    };
    const rows = await askTable(
      halves.flatMap((half) => (excuse(half) ? [] : half.keys)),
      signal,
    );
    const rulingOn = (half: ServiceHalf): Ruling => {
      const reason = excuse(half);
      if (reason !== undefined) return { key: half.key, reason };
      const ruling = rulingAmong(half.keys.map((key) => rows.get(key) as Ruling));
      if (ruling.reason !== 'no-row' || rollbackAfterMs === undefined) return ruling;
      return { ...ruling, reason: ageOf(half) < rollbackAfterMs ? 'no-row-yet' : 'no-row-in-time' };
    };
    return new Map(halves.map((half) => [half, rulingOn(half)]));
  }

  private async byTopic(
    byKey: Map<string, ServiceHalf[]>,
    rulings: Rulings,
    signal?: AbortSignal,
  ): Promise<void> {
    const { topic, keyFrom, clock } = this.service;
    const { lookBackMs, retireOtherContent } = this.policy;
    // Before the look: a claim that ends during a long scan may have its copy behind the scan's end.
    this.dropOldClaims();
    await this.learnRoute();
    const copied = new Set<ServiceHalf>();
    const firstBornMs = (same: ServiceHalf[]): number =>
      same.reduce((least, { bornMs }) => Math.min(least, bornMs), clock.nowMs());
    const { presence } = await findKeys(this.service, {
      topic,
      keys: new Map([...byKey].map(([key, same]) => [key, firstBornMs(same) - (lookBackMs ?? 0)])),
      keyFrom,
      known: this.queuesSince(),
      whole: lookBackMs === undefined,
      signal,
      onCopy(key, copy) {
        const content = contentOf(copy);
        for (const half of byKey.get(key) ?? []) {
          const sameId = half.messageId !== '' && half.messageId === copy.messageId;
          if (sameId || (content !== undefined && content === half.content)) copied.add(half);
        }
      },
    });

    for (const [key, same] of byKey) {
      const seen = presence.get(key) as KeyPresence;
      const reasonFor = (half: ServiceHalf): AnswerReason => {
        // One key can name several events, such as "created" and "paid", and a rollback would lose the second.
        if (seen.kind === 'found')
          return copied.has(half) || retireOtherContent ? 'already-delivered' : 'other-content';
        if (seen.kind === 'error') return 'topic-unreadable';
        if (seen.kind === 'expired') return 'topic-expired';
        // The latest check has the handle that is least likely to leave a spare copy pending.
        return this.claims.has(key) || half !== same.at(-1) ? 'claimed' : 'committed';
      };
      const error = seen.kind === 'error' ? seen.error : undefined;
      for (const half of same) rulings.set(half, { key, reason: reasonFor(half), error });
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
