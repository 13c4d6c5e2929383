import type { StoredMessage } from '../../broker/message.js';
import {
  halfLogOf,
  identityOf,
  listPending,
  readDiscarded,
  readHalfLog,
  settingsOf,
} from '../../inspect/halves.js';
import { isoTime } from '../../util/clock.js';
import type { Ports } from '../context.js';
import { type HalfSummary, summarize } from '../halves/summary.js';
import { isTraced, type Step, type Timeline, type TracedKey } from './timeline.js';

/** By identity, the halves that the broker neither asks about nor gave up on. */
export type EndedHalves = Map<string, { name: string; tag: string | undefined }>;

/** Where the key's halves are looked for: in the key index if that can list them, else in the log from that time. */
export interface HalfSearch {
  readonly useIndex: boolean;
  readonly fromMs: number | undefined;
}

/** It reads in the order that a half moves, so that one on the move is never among those that it returns. */
export async function traceHalves(
  ports: Ports,
  broker: string,
  traced: TracedKey,
  search: HalfSearch,
  timeline: Timeline,
): Promise<EndedHalves> {
  const { keyFrom, nameOf } = traced;
  const ended = await traceLog(recordsOf(ports, broker, traced, search), broker, traced, timeline);
  const settings = await settingsOf(ports, broker);
  const pending = await listPending(ports, broker, traced, (record) => {
    const { half } = record;
    if (!isTraced(half, traced)) return undefined;
    const detail = `${nameOf(half)} ${standingOf(summarize(record, keyFrom, settings, ports.clock.nowMs()))}`;
    return { identity: identityOf(half), step: record.state, detail, tag: half.tag };
  });
  for (const { identity, ...step } of pending) {
    ended.delete(identity);
    timeline.add({ atMs: undefined, source: 'broker', ...step });
  }
  for await (const { half, checks } of readDiscarded(ports, broker, traced)) {
    if (!isTraced(half, traced)) continue;
    ended.delete(identityOf(half));
    const detail = `${broker} gave up on ${nameOf(half)} after ${checks ?? 0} checks`;
    timeline.add({ atMs: half.storedMs, source: 'broker', step: 'discarded', detail, tag: half.tag });
  }
  return ended;
}

function standingOf({ broker, checks, checkMax, timeLeftMs }: HalfSummary): string {
  if (checks === null) return `is unended; ${broker} can't tell whether it still asks about it`;
  if (timeLeftMs === null) return `has had ${checks} checks; the limit is unknown without Get on the cluster`;
  return `has had ${checks} of ${checkMax} checks; unanswered, it is discarded in ${Math.round(timeLeftMs / 1000)} s`;
}

async function* recordsOf(
  ports: Ports,
  broker: string,
  traced: TracedKey,
  { useIndex, fromMs }: HalfSearch,
): AsyncIterable<readonly StoredMessage[]> {
  const { key, sinceMs = 0 } = traced;
  const listed = useIndex && (await ports.reader.lookUp(broker, (await halfLogOf(ports, broker)).topic, key));
  if (listed)
    yield listed.filter(({ storedMs }) => storedMs >= sinceMs).sort((a, b) => a.queueOffset - b.queueOffset);
  else yield* readHalfLog(ports, broker, { ...traced, sinceMs: fromMs });
}

async function traceLog(
  records: AsyncIterable<readonly StoredMessage[]>,
  broker: string,
  traced: TracedKey,
  timeline: Timeline,
): Promise<EndedHalves> {
  const halves: EndedHalves = new Map();
  const runs = new Map<string, { step: Step; first: number }>();
  for await (const page of records) {
    for (const half of page.filter((each) => isTraced(each, traced))) {
      const { checks, tag, storedMs: atMs } = half;
      const [identity, name] = [identityOf(half), traced.nameOf(half)];
      const add = (step: string, detail: string): Step =>
        timeline.add({ atMs, source: 'broker', step, detail, tag });
      const run = runs.get(identity);
      halves.set(identity, { name, tag });
      if (!checks) {
        runs.delete(identity);
        add(checks === 0 ? 'resumed' : 'half', `${name} stored on ${broker} for group ${half.producerGroup}`);
      } else if (run === undefined) {
        runs.set(identity, { step: add('check', `check ${checks} of ${name}`), first: checks });
      } else {
        run.step.detail = `checks ${run.first} to ${checks} of ${name}, the last at ${isoTime(atMs)}`;
      }
    }
  }
  return halves;
}
