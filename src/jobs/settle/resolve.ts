import { quote, RmqtxError } from '../../model/errors.js';
import type { Decision } from '../../model/script.js';
import { decisionIn, type EventState, TRANSITIONS, type Transition } from '../../model/state.js';
import type { Move } from '../../store/ledger/transitions.js';
import type { Context } from '../context.js';
import { settle } from './settle.js';

export interface Resolution {
  readonly key: string;
  readonly decision: Decision | undefined;
  /** False if the key already had this decision, or another process decided first. */
  readonly changed: boolean;
  readonly settled: boolean;
  readonly problem?: string;
}

export function resolveMoves(events: readonly EventState[], decision: Decision): Move[] {
  return events.map(({ id, attempt }) => ({ id, attempt, transition: `resolve:${decision}` }));
}

function refusal(
  topic: string,
  key: string,
  event: EventState | undefined,
  decision: Decision,
): RmqtxError | undefined {
  const refuse = (reason: string, hint: string): RmqtxError =>
    new RmqtxError('BAD_INPUT', `key ${quote(key)} on ${topic} ${reason}; no key was changed`, { hint });
  if (event === undefined) return refuse('is not in the ledger', 'check the key, the topic and --ledger');
  const earlier = decisionIn(event.state);
  const { from }: Transition = TRANSITIONS[`resolve:${decision}`];
  if (earlier === decision || from.includes(event.state)) return undefined;
  if (earlier !== undefined) return refuse(`is already decided: ${earlier}`, 'a decision is final');
  return refuse('is not held, so its local transaction has not run', 'send it again to commit it');
}

/** Decides keys that only the user can decide, and delivers those that it commits. */
export async function resolve(
  context: Context,
  topic: string,
  keys: readonly string[],
  decision: Decision,
): Promise<Resolution[]> {
  const { events, writer } = context.ledger;
  const wanted = [...new Set(keys)].map((key) => ({ topic, key }));
  const before = await events.find(wanted);
  for (const [index, { key }] of wanted.entries()) {
    const error = refusal(topic, key, before[index], decision);
    if (error !== undefined) throw error;
  }
  const { moved } = await writer.write({ moves: resolveMoves(before as EventState[], decision) });

  const after = (await events.find(wanted)) as EventState[];
  const owed = after.filter(({ state }) => state === 'committed');
  const results = await settle(
    context,
    owed.map((event) => ({ event })),
  );
  const resultOf = new Map(owed.map((event, index) => [event, results[index]]));
  return after.map((event, index) => {
    const result = resultOf.get(event);
    const decided = decisionIn(event.state);
    const failure = result?.kind === 'failed' ? result.error.message : undefined;
    return {
      key: event.key,
      decision: decided,
      changed: moved[index]?.kind === 'moved',
      settled: decided !== undefined && result?.kind !== 'failed' && result?.kind !== 'claimed',
      problem: decided === decision ? failure : 'another process changed it first',
    };
  });
}
