import type { EventKey } from '../../model/event.js';
import { markerFor } from '../../model/marker.js';
import type { EventState, State } from '../../model/state.js';
import type { Ledger } from '../../store/ledger/ledger.js';
import type { Timeline } from './timeline.js';

export interface Recorded {
  readonly event: EventState;
  readonly firstStartedMs: number;
  /** "attempt 2" and so on, by message id. */
  readonly attempts: ReadonlyMap<string, string>;
}

const ENDED_BY: Readonly<Record<string, string>> = {
  abandon: 'given up by its sender',
  fence: 'fenced by a checker after its deadline',
  supersede: 'superseded by a newer attempt',
};

/** The ledger keeps no time for an acknowledgement or a sighting, so the decision tells of them. */
const STANDING: Readonly<Partial<Record<State, readonly [step: string, detail: string]>>> = {
  held: ['held', 'scripted unknown; waits for rmqtx resolve'],
  working: ['held', '--exec work started, and its outcome is unknown'],
  committed: ['decision', 'commit; the broker has not acknowledged it'],
  acknowledged: ['decision', 'commit; acknowledged'],
  seen: ['decision', 'commit; since read back from the topic'],
  'rolled-back': ['decision', 'rollback'],
};

export async function traceLedger(
  { id, events }: Ledger,
  eventKey: EventKey,
  timeline: Timeline,
): Promise<Recorded | undefined> {
  const [event] = await events.find([eventKey]);
  if (event === undefined) return undefined;
  const add = (atMs: number, step: string, detail: string): unknown =>
    timeline.add({ atMs, source: 'ledger', step, detail });
  const history = await events.history([event.id]);
  const all = history.some(({ attempt }) => attempt === event.attempt) ? history : [...history, event];
  const attempts = new Map<string, string>();
  for (const each of all) {
    const name = `attempt ${attempts.size + 1}`;
    const messageId = markerFor(id, each.attempt);
    attempts.set(messageId, name);
    add(each.startedMs, 'attempt', `${name} started, as message ${messageId}`);
    if ('endedMs' in each) add(each.endedMs, 'abandoned', `${name} ${ENDED_BY[each.reason] ?? each.reason}`);
  }
  const standing = STANDING[event.state];
  if (standing !== undefined) add(event.changedMs, ...standing);
  return { event, firstStartedMs: all[0]?.startedMs ?? event.startedMs, attempts };
}
