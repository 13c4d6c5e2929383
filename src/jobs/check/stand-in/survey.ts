import { findCheckers } from '../../../inspect/checkers.js';
import { brokersFor, readDiscarded, readPending } from '../../../inspect/halves.js';
import type { AnswerReason } from '../reasons.js';
import { Judge } from './judge.js';
import { type Policy, type Service, type ServiceHalf, serviceHalf } from './service.js';
import { eventName, type Ruling, type TaggedKey } from './table.js';

const MAY_BE_OWED: readonly AnswerReason[] = [
  'committed',
  'database-down',
  'topic-unreadable',
  'topic-unparsable',
];

/** The service's pending or discarded halves on its topic. */
export async function halvesOf(
  service: Service,
  read = readPending,
  signal?: AbortSignal,
  brokers?: Iterable<string>,
) {
  const { topic, group, tag, keyFrom } = service;
  const halves: ServiceHalf[] = [];
  for (const broker of brokers ?? (await brokersFor(service, topic))) {
    for await (const { half } of read(service, broker, { topic, group, tag, signal })) {
      halves.push(serviceHalf(half, keyFrom));
    }
  }
  return halves;
}

/** The client ids of the group's producers. */
export async function membersOf(service: Service, brokers: readonly string[]): Promise<string[]> {
  const { checkers } = await findCheckers(service, brokers, [service.group]);
  return checkers.map(({ clientId }) => clientId).sort();
}

/** Of halves that the broker gave up on, those that may still be owed. No check comes for them until a resume. */
export async function stillOwed(
  service: Service,
  policy: Policy,
  halves: readonly ServiceHalf[],
  signal?: AbortSignal,
) {
  const rulings = await new Judge(service, { ...policy, minAgeMs: 0 }).rule(halves, signal);
  const owed = ruled(rulings).filter(({ reason }) => MAY_BE_OWED.includes(reason));
  return [...new Map(owed.map((half) => [nameOf(half), half])).values()];
}

export async function owedDiscards(service: Service, policy: Policy, signal?: AbortSignal) {
  return stillOwed(service, policy, await halvesOf(service, readDiscarded, signal), signal);
}

/** What a stand-in would find and answer now. */
export async function previewAnswers(service: Service, policy: Policy) {
  const online = await membersOf(service, await brokersFor(service, service.topic));
  const rulings = await new Judge(service, policy).rule(await halvesOf(service));
  const answers = ruled(rulings);
  const pending = new Set(answers.map(nameOf));
  const discarded = (await owedDiscards(service, policy)).filter((half) => !pending.has(nameOf(half)));
  return { online, answers, discarded };
}

function ruled(rulings: ReadonlyMap<ServiceHalf, Ruling>) {
  return [...rulings].map(([half, ruling]) => ({ ...half, ...ruling, key: ruling.keys.join(' ') }));
}

function nameOf({ key, tag }: TaggedKey): string {
  return eventName(key, tag);
}
