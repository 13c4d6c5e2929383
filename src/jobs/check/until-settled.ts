import type { State } from '../../model/state.js';
import type { Backlog } from '../../store/ledger/events.js';
import type { Ledger } from '../../store/ledger/ledger.js';
import type { Context } from '../context.js';
import { runDaemon } from './daemon.js';

export interface Remainder {
  /** Events that a checker will settle in time. */
  readonly open: number;
  /** Events that wait for the user. */
  readonly held: number;
}

/** What is left to settle. `deciding` lists the held states that this checker decides by itself. */
export async function remainder({ events }: Ledger, deciding: readonly State[] = []): Promise<Remainder> {
  const left = { open: 0, held: 0 };
  for (const [state, { count }] of await events.backlog()) {
    const waitsForUser = (state === 'held' || state === 'working') && !deciding.includes(state);
    left[waitsForUser ? 'held' : 'open'] += count;
  }
  return left;
}

export function oldestStartedMs(backlog: ReadonlyMap<State, Backlog>): number | undefined {
  const times = [...backlog.values()].flatMap((each) => each.oldestStartedMs ?? []);
  return times.length === 0 ? undefined : Math.min(...times);
}

/** Answers checks until these committed events are settled. Returns how many still aren't. */
export async function waitForCommits(
  context: Context,
  ids: ReadonlySet<number>,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<number> {
  const giveUpMs = context.clock.elapsedMs() + timeoutMs;
  let owed = ids.size;
  const until = async (): Promise<boolean> => {
    let count = 0;
    for await (const page of context.ledger.events.unsettled(['committed'])) {
      count += page.filter(({ id }) => ids.has(id)).length;
    }
    owed = count;
    return owed === 0 || context.clock.elapsedMs() >= giveUpMs;
  };
  await runDaemon(context, { until, signal });
  return owed;
}
