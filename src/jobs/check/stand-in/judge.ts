import { findKeys, type KeyPresence } from '../../../inspect/topic/search.js';
import { CLOCK_MARGIN_MS } from '../../../inspect/topic/times.js';
import { asRmqtxError } from '../../../model/errors.js';
import { type Queue, queueName } from '../../../model/queue.js';
import { CLAIM_MS, CLAIM_USABLE_MS } from '../../../model/state.js';
import { type Clock, type Deadline, deadlineIn } from '../../../util/clock.js';
import { groupBy } from '../../../util/collections.js';
import { pollUntil } from '../../../util/retry.js';
import type { AnswerReason } from '../reasons.js';
import { contentOf, type Policy, type Service, type ServiceHalf } from './service.js';
import { eventName, type Ruling, rulingAmong } from './table.js';

type Rulings = Map<ServiceHalf, Ruling>;

/** Works out the answers to halves from the table and the topic. It tells the broker nothing. */
export class Judge {
  /** When each recently committed event may be committed again, oldest first. */
  private readonly claims = new Map<string, number>();
  private allClaimedUntilMs = 0;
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

  /** Rules `committed` for at most one half an event. It never throws. Run one batch at a time. */
  async rule(halves: readonly ServiceHalf[], signal?: AbortSignal): Promise<Rulings> {
    const rulings = await this.byTable(halves, signal);
    const owed = new Map([...rulings].filter(([, { reason }]) => reason === 'committed'));
    if (owed.size === 0) return rulings;
    try {
      return new Map([...rulings, ...(await this.byTopic(owed, signal))]);
    } catch (cause) {
      const error = asRmqtxError(cause);
      for (const [half, { keys }] of owed) rulings.set(half, { keys, reason: 'topic-unreadable', error });
      return rulings;
    }
  }

  /** Call it once a commit has been answered or has failed: either way its copy may be yet to show. */
  claim(keys: readonly string[], tag: string | undefined): void {
    for (const name of keys.map((key) => eventName(key, tag))) {
      this.claims.delete(name);
      this.claims.set(name, this.service.clock.elapsedMs() + CLAIM_MS);
    }
  }

  /** Call it while another producer is in the group: a commit of any event may be on its way from there. */
  claimAll(): void {
    this.allClaimedUntilMs = this.service.clock.elapsedMs() + CLAIM_MS;
  }

  private async byTable(halves: readonly ServiceHalf[], signal?: AbortSignal): Promise<Rulings> {
    const { topic, tag, clock, askTable } = this.service;
    const { minAgeMs, rollbackAfterMs } = this.policy;
    const nowMs = clock.nowMs();
    const ageOf = ({ bornMs }: ServiceHalf): number => Math.max(0, nowMs - bornMs);
    const excuse = (half: ServiceHalf): AnswerReason | undefined => {
      if (half.topic !== topic) return 'other-topic';
      if (tag !== undefined && half.tag !== tag) return 'other-tag';
      if (half.keys.unreadable !== undefined) return 'unparsable';
      return ageOf(half) < minAgeMs ? 'too-young' : undefined;
    };
    const events = halves.flatMap((half) =>
      excuse(half) ? [] : half.keys.map((key) => ({ key, tag: half.tag })),
    );
    const rows = await askTable(events, signal);
    const rulingOn = (half: ServiceHalf): Ruling => {
      const reason = excuse(half);
      if (reason !== undefined) return { keys: half.keys, reason };
      const ruling = rulingAmong(half.keys.map((key) => rows.get(eventName(key, half.tag)) as Ruling));
      if (ruling.reason !== 'no-row' || rollbackAfterMs === undefined) return ruling;
      return { ...ruling, reason: ageOf(half) < rollbackAfterMs ? 'no-row-yet' : 'no-row-in-time' };
    };
    return new Map(halves.map((half) => [half, rulingOn(half)]));
  }

  private async byTopic(owed: Rulings, signal?: AbortSignal): Promise<Rulings> {
    const { topic, keyFrom, clock } = this.service;
    const { lookBackMs, retireOtherContent } = this.policy;
    const namesOf = (half: ServiceHalf): string[] =>
      (owed.get(half) as Ruling).keys.map((key) => eventName(key, half.tag));
    const pairs = [...owed.keys()].flatMap((half) => namesOf(half).map((name) => ({ name, half })));
    const byEvent = groupBy(pairs, ({ name }) => name);
    const fromMs = (same: typeof pairs): number =>
      same.reduce((least, { half }) => Math.min(least, half.bornMs), clock.nowMs()) - (lookBackMs ?? 0);
    // Before the look: a claim that ends during a long scan may have its copy behind the scan's end.
    this.dropOldClaims();
    const allClaimed = clock.elapsedMs() < this.allClaimedUntilMs;
    await this.learnRoute();

    const copied = new Set<ServiceHalf>();
    const tags = new Set(pairs.map(({ half }) => half.tag));
    const unparsableTags = new Set<string | undefined>();
    const looked = new AbortController();
    const sendBy = untilPaused(clock, looked.signal);
    const found = await findKeys(this.service, {
      topic,
      keys: new Map([...byEvent].map(([name, same]) => [name, fromMs(same)])),
      keyFrom(message) {
        if (!tags.has(message.tag)) return [];
        const keys = keyFrom(message);
        if (keys.unreadable !== undefined) unparsableTags.add(message.tag);
        return keys.map((key) => eventName(key, message.tag));
      },
      known: this.queuesSince(lookBackMs === undefined ? 0 : fromMs(pairs) - CLOCK_MARGIN_MS),
      whole: lookBackMs === undefined,
      signal,
      onCopy(name, copy) {
        const content = contentOf(copy);
        for (const { half } of byEvent.get(name) ?? []) {
          const sameId = half.messageId !== '' && half.messageId === copy.messageId;
          if (sameId || (content !== undefined && content === half.content)) copied.add(half);
        }
      },
    }).finally(() => looked.abort());

    const committing = new Set<string>();
    const reasonFor = (half: ServiceHalf): AnswerReason => {
      const names = namesOf(half);
      const kinds = names.map((name) => (found.presence.get(name) as KeyPresence).kind);
      const allFound = kinds.every((kind) => kind === 'found');
      if (copied.has(half) || (retireOtherContent && allFound)) return 'already-delivered';
      // It may be a retry with a new timestamp, or a second event, which a rollback would lose.
      if (kinds.includes('found')) return 'other-content';
      if (kinds.includes('error')) return 'topic-unreadable';
      if (kinds.includes('expired')) return 'topic-expired';
      if (unparsableTags.has(half.tag)) return 'topic-unparsable';
      if (allClaimed || names.some((name) => this.claims.has(name) || committing.has(name))) return 'claimed';
      for (const name of names) committing.add(name);
      return 'committed';
    };
    // The latest check has the handle that is least likely to leave a spare copy pending.
    const latestFirst = [...owed].reverse().map(([half, { keys }]): [ServiceHalf, Ruling] => {
      const reason = reasonFor(half);
      return [half, { keys, reason, sendBy, error: reason === 'topic-unreadable' ? found.error : undefined }];
    });
    return new Map(latestFirst);
  }

  private dropOldClaims(): void {
    const nowMs = this.service.clock.elapsedMs();
    for (const [name, untilMs] of this.claims) {
      if (untilMs > nowMs) return;
      this.claims.delete(name);
    }
  }
}

/**
 * A deadline that moves on while this process runs, until the signal aborts. A slow look at the topic does no harm,
 * since the group is watched meanwhile. During a pause, someone else can commit unseen.
 */
function untilPaused(clock: Clock, signal: AbortSignal): Deadline {
  let deadline = deadlineIn(clock, CLAIM_USABLE_MS);
  void pollUntil({ clock, intervalMs: 250, signal }, () => {
    if (deadline.passed()) return true;
    deadline = deadlineIn(clock, CLAIM_USABLE_MS);
    return false;
  });
  return { passed: () => deadline.passed() };
}
