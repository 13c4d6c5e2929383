import type { Message } from '../../broker/message.js';
import { identityOf, listPending, readDiscarded, readHalfLog } from '../../inspect/halves.js';
import type { KeyFrom } from '../../inspect/key-from.js';
import { isoTime } from '../../util/clock.js';
import type { Ports } from '../context.js';
import { summarize } from '../halves/summary.js';
import type { Step, Timeline } from './timeline.js';

export interface TracedKey {
  readonly topic: string;
  readonly key: string;
  readonly keyFrom: KeyFrom;
  /** What to call a half, or the copy that it became. */
  nameOf(message: Message): string;
  readonly signal: AbortSignal | undefined;
}

/**
 * Returns the names, by identity, of the halves that the broker neither asks about nor gave up on.
 * It reads in the order that a half moves, so that one on the move is never among them.
 */
export async function traceHalves(
  ports: Ports,
  broker: string,
  traced: TracedKey,
  fromMs: number | undefined,
  timeline: Timeline,
): Promise<Map<string, string>> {
  const { keyFrom, nameOf } = traced;
  const ended = await readLog(ports, broker, traced, fromMs, timeline);
  const settings = await ports.brokers.settings(broker);
  const pending = await listPending(ports, broker, traced, (record) =>
    isOurs(record.half, traced) ? { record, name: nameOf(record.half) } : undefined,
  );
  for (const { record, name } of pending) {
    const summary = summarize(record, keyFrom, settings, ports.clock.nowMs());
    const detail =
      summary.timeLeftMs === null
        ? `${name} is unended; ${broker} can't tell whether it still asks about it`
        : `${name} has had ${summary.checks} of ${summary.checkMax} checks; ` +
          `unanswered, it is discarded in ${Math.round(summary.timeLeftMs / 1000)} s`;
    ended.delete(identityOf(record.half));
    timeline.add({ atMs: undefined, source: 'broker', step: record.state, detail });
  }
  for await (const { half, checks } of readDiscarded(ports, broker, traced)) {
    if (!isOurs(half, traced)) continue;
    ended.delete(identityOf(half));
    const detail = `${broker} gave up on ${nameOf(half)} after ${checks ?? 0} checks`;
    timeline.add({ atMs: half.storedMs, source: 'broker', step: 'discarded', detail });
  }
  return ended;
}

function isOurs(half: Message, { topic, key, keyFrom }: TracedKey): boolean {
  return half.topic === topic && keyFrom(half).includes(key);
}

/** The broker appends a half again for each check, with the count raised, and for a resume, with it at 0. */
async function readLog(
  ports: Ports,
  broker: string,
  traced: TracedKey,
  fromMs: number | undefined,
  timeline: Timeline,
): Promise<Map<string, string>> {
  const names = new Map<string, string>();
  const runs = new Map<string, { step: Step; first: number }>();
  for await (const page of readHalfLog(ports, broker, { ...traced, sinceMs: fromMs })) {
    for (const half of page.filter((each) => isOurs(each, traced))) {
      const [identity, name] = [identityOf(half), traced.nameOf(half)];
      const add = (step: string, detail: string): Step =>
        timeline.add({ atMs: half.storedMs, source: 'broker', step, detail });
      const checks = half.checks ?? Number.NaN;
      const run = runs.get(identity);
      names.set(identity, name);
      if (!(checks > 0)) {
        runs.delete(identity);
        add(checks === 0 ? 'resumed' : 'half', `${name} stored on ${broker} for group ${half.producerGroup}`);
      } else if (run === undefined) {
        runs.set(identity, { step: add('check', `check ${checks} of ${name}`), first: checks });
      } else {
        run.step.detail = `checks ${run.first} to ${checks} of ${name}, the last at ${isoTime(half.storedMs)}`;
      }
    }
  }
  return names;
}
