import { replayOf } from '../../broker/retries.js';
import { type Copy, readConsumers } from '../../inspect/consumers.js';
import type { DeadLetter, Retry } from '../../inspect/group-failures.js';
import type { KeyFrom } from '../../inspect/key-from.js';
import type { EventKey } from '../../model/event.js';
import type { Finding } from '../../model/verdict.js';
import { inboxTrail } from '../../store/inbox/trail.js';
import type { Ledger } from '../../store/ledger/ledger.js';
import type { Ports } from '../context.js';
import type { Step, Timeline } from './timeline.js';

export type { Copy };

const HISTORY_MARGIN_MS = 60_000;

const RETRY_STAGES: Readonly<Record<Retry['stage'], string>> = {
  received: 'has it, and has not acknowledged it',
  delayed: 'sent it back; it waits out its delay',
  queued: 'has yet to read it from its retry topic',
  passed: 'read it again from its retry topic',
};

const tagged = ({ tag }: { tag?: string }): string => (tag === undefined ? '' : ` (tag ${tag})`);

function stepOf(group: string, failure: Retry | DeadLetter): Step {
  const { message } = failure;
  const base = { atMs: message.storedMs, source: 'consumer' } as const;
  if ('replayed' in failure) {
    const since = failure.replayed ? ', and has had it back since' : '';
    return { ...base, step: 'dead-letter', detail: `group ${group} gave up on it${tagged(message)}${since}` };
  }
  const step = replayOf(message) === undefined ? 'retry' : 'replay';
  const atMs = failure.stage === 'received' ? undefined : message.storedMs;
  return { ...base, atMs, step, detail: `group ${group} ${RETRY_STAGES[failure.stage]}${tagged(message)}` };
}

/** Each group's retries and dead letters of the key, and how it stands with the key now. */
export async function traceGroups(
  { ports, ledger }: { ports: Ports; ledger: Ledger | undefined },
  groups: readonly string[],
  { topic, key, keyFrom, signal }: EventKey & { keyFrom: KeyFrom; signal?: AbortSignal },
  copies: readonly Copy[],
  timeline: Timeline,
): Promise<void> {
  const visit = (group: string, failure: Retry | DeadLetter): void => {
    if (keyFrom(failure.message).includes(key)) timeline.add(stepOf(group, failure));
  };
  const history = { sinceMs: (timeline.inOrder()[0]?.atMs ?? 0) - HISTORY_MARGIN_MS, visit };
  const delivered: Finding = { topic, key, verdict: 'delivered', copies: copies.length, detail: '' };
  for (const group of groups) {
    const gapsBefore = timeline.reading.gaps.length;
    const query = { topics: [topic], groups: [group], keyFrom, ledger, signal, history };
    const consumers = await readConsumers(ports, query, timeline.reading);
    if (timeline.reading.gaps.length > gapsBefore || copies.length === 0) continue;
    // With several tags each copy is an event of its own, so the group must have passed them all.
    const reached = copies.every(({ queue, offset }) => offset < consumers.offsetOn(queue));
    const { verdict, detail } = consumers.follow(delivered, reached);
    const step = verdict === 'delivered' ? 'consumed' : verdict;
    timeline.add({
      atMs: undefined,
      source: 'consumer',
      step,
      detail: detail || `group ${group} has moved past it`,
    });
  }
}

/** What each group that consumes through this ledger has done with the key. */
export async function traceInbox(
  { db }: Ledger,
  event: EventKey & { tag?: string },
  timeline: Timeline,
): Promise<void> {
  for (const entry of await inboxTrail(db, event)) {
    if (event.tag !== undefined && (entry.tag ?? event.tag) !== event.tag) continue;
    const outcome = entry.kind === 'applied' ? 'applied it' : `failed on try ${entry.tries}: ${entry.reason}`;
    timeline.add({
      atMs: entry.atMs,
      source: 'consumer',
      step: entry.kind,
      detail: `group ${entry.group} ${outcome}${tagged(entry)}`,
    });
  }
}
