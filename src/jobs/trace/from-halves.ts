import { halfLogOf } from '../../broker/half-log.js';
import type { Message } from '../../broker/message.js';
import type { HalfRecord } from '../../broker/reader.js';
import { scanQueue } from '../../broker/scan.js';
import type { KeyFrom } from '../../inspect/key-from.js';
import { offsetSince } from '../../inspect/queue-search.js';
import { isoTime } from '../../util/clock.js';
import type { Ports } from '../context.js';
import { gather, gatherPending } from '../halves/gather.js';
import { identityOf, summarize } from '../halves/summary.js';
import type { Step, Timeline } from './timeline.js';

export interface Quarry {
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
  quarry: Quarry,
  fromMs: number | undefined,
  timeline: Timeline,
): Promise<Map<string, string>> {
  const { topic, keyFrom, nameOf, signal } = quarry;
  const ended = await readLog(ports, broker, quarry, fromMs, timeline);
  const settings = await ports.brokers.settings(broker);
  const pending = await gatherPending(ports, { broker, topic, settings, signal }, (record) =>
    isOurs(record.half, quarry) ? { record, name: nameOf(record.half) } : undefined,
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
  const noteDiscard = ({ half, checks }: HalfRecord): undefined => {
    if (!isOurs(half, quarry)) return;
    ended.delete(identityOf(half));
    const detail = `${broker} gave up on ${nameOf(half)} after ${checks ?? 0} checks`;
    timeline.add({ atMs: half.storedMs, source: 'broker', step: 'discarded', detail });
  };
  await gather(ports.reader.discardedHalves(broker, topic), noteDiscard, signal);
  return ended;
}

function isOurs(half: Message, { topic, key, keyFrom }: Quarry): boolean {
  return half.topic === topic && keyFrom(half).includes(key);
}

/** The broker appends a half again for each check, with the count raised, and for a resume, with it at 0. */
async function readLog(
  { reader, brokers, clock }: Ports,
  broker: string,
  quarry: Quarry,
  fromMs: number | undefined,
  timeline: Timeline,
): Promise<Map<string, string>> {
  const log = await halfLogOf(brokers, broker);
  const range = await reader.range(log);
  const from =
    fromMs === undefined ? range.min : await offsetSince(reader, log, range, fromMs, clock.nowMs());
  const names = new Map<string, string>();
  const runs = new Map<string, { step: Step; first: number }>();
  for await (const page of scanQueue(reader, log, from, range.max, quarry.signal)) {
    for (const half of page.filter((each) => isOurs(each, quarry))) {
      const [identity, name] = [identityOf(half), quarry.nameOf(half)];
      const add = (step: string, detail: string): Step =>
        timeline.add({ atMs: half.storedMs, source: 'broker', step, detail });
      const checks = Number(half.properties.TRANSACTION_CHECK_TIMES);
      const run = runs.get(identity);
      names.set(identity, name);
      if (!(checks > 0)) {
        runs.delete(identity);
        add(
          checks === 0 ? 'resumed' : 'half',
          `${name} stored on ${broker} for group ${half.properties.PGROUP}`,
        );
      } else if (run === undefined) {
        runs.set(identity, { step: add('check', `check ${checks} of ${name}`), first: checks });
      } else {
        run.step.detail = `checks ${run.first} to ${checks} of ${name}, the last at ${isoTime(half.storedMs)}`;
      }
    }
  }
  return names;
}
