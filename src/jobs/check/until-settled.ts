import type { Context } from '../context.js';
import { runDaemon } from './daemon.js';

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
