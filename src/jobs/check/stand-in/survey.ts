import type { HalfRecord } from '../../../broker/reader.js';
import { Judge } from './judge.js';
import { type Question, questionAbout } from './question.js';
import type { Reason, Ruling } from './rule.js';
import { brokersOf, type Policy, type Service } from './service.js';

type Listing = 'pendingHalves' | 'discardedHalves';

/** The service's halves on its topic. */
export async function* halvesOf(service: Service, list: Listing): AsyncIterable<HalfRecord> {
  for (const broker of await brokersOf(service)) {
    for await (const record of service.reader[list](broker, service.topic)) {
      if (record.group === service.group) yield record;
    }
  }
}

/** The answers that those halves would get now. */
export async function previewAnswers(
  service: Service,
  policy: Policy,
  list: Listing,
  signal?: AbortSignal,
): Promise<Map<Question, Ruling>> {
  const questions: Question[] = [];
  for await (const { half } of halvesOf(service, list)) {
    if (signal?.aborted) break;
    questions.push(questionAbout(half, service.keyFrom));
  }
  return new Judge(service, policy).rule(questions, signal);
}

const MAY_BE_OWED: readonly Reason[] = ['committed', 'database-down', 'topic-unreadable'];

/** Keys that the broker gave up on, and that may still be owed. No check comes for them until a resume. */
export async function owedDiscards(
  service: Service,
  policy: Policy,
  signal?: AbortSignal,
): Promise<string[]> {
  const rulings = await previewAnswers(service, { ...policy, minAgeMs: 0 }, 'discardedHalves', signal);
  const owed = [...rulings.values()].filter(({ reason }) => MAY_BE_OWED.includes(reason));
  return [...new Set(owed.map(({ key }) => key))];
}
