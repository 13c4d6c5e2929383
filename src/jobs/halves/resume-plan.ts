import type { Message } from '../../broker/message.js';
import type { HalfRecord } from '../../broker/reader.js';
import { identityOf, listDiscarded, readPending } from '../../inspect/halves.js';
import { findKeys } from '../../inspect/topic/search.js';
import { userProperties } from '../../model/validate.js';
import { allFinished } from '../../util/collections.js';
import type { Ports } from '../context.js';
import { type HalfFilter, type HalfSummary, isRecent, summarize } from './summary.js';

export interface ResumeRequest extends HalfFilter {
  readonly topic: string;
  /** Business keys or message ids. Without them, every discarded half of the topic. */
  readonly keys?: readonly string[];
  /** Halves that share a key and a tag are separate events, not attempts at one. */
  readonly eachHalf?: boolean;
  /** Also resume halves that may have been delivered and have since expired from the topic. */
  readonly unverified?: boolean;
}

export type ResumeOutcome =
  | 'to-resume'
  | 'resumed'
  | 'delivered'
  | 'key-delivered'
  | 'pending'
  | 'superseded'
  | 'unverified'
  | 'too-old'
  | 'failed';

export interface Candidate {
  readonly summary: HalfSummary;
  /** Without its payload. */
  readonly record: HalfRecord;
  /** The first name is this half's alone; a second is shared by every attempt at its event. */
  readonly names: readonly string[];
  /** Which of the request's keys it answers to. */
  readonly askedAs: readonly string[];
  outcome: ResumeOutcome;
}

export interface Discards {
  /** Oldest first. */
  readonly candidates: Candidate[];
  readonly onRocksDb: string[];
  keyCandidates?: string[];
}

export function namesOf(message: Message, { keyFrom, eachHalf }: ResumeRequest): string[] {
  const own = `half ${identityOf(message)}`;
  const keys = eachHalf ? [] : keyFrom(message).sort();
  // All the keys and the tag must match: a customer's id, or another event of one order, is shared.
  return keys.length === 0 ? [own] : [own, JSON.stringify([message.tag, keys])];
}

function withoutPayload(record: HalfRecord): HalfRecord {
  const { topic, messageId, keys, bornMs, storedMs, queueOffset, commitLogOffset } = record.half;
  const place = { storedMs, queueOffset, commitLogOffset };
  return {
    ...record,
    half: { topic, messageId, keys, bornMs, ...place, body: Buffer.alloc(0), properties: {} },
  };
}

export async function readDiscards(
  ports: Ports,
  brokers: readonly string[],
  request: ResumeRequest,
): Promise<Discards> {
  const { clock } = ports;
  const { keyFrom } = request;
  const asked = new Set(request.keys);
  const found: Discards = { candidates: [], onRocksDb: [] };
  for (const broker of brokers) {
    const settings = await ports.brokers.settings(broker);
    if (settings.rocksDbTransactions) found.onRocksDb.push(broker);
    const keep = (record: HalfRecord): Candidate | undefined => {
      const { half } = record;
      if (!isRecent(record, request, clock.nowMs())) return undefined;
      const summary = summarize(record, keyFrom, settings, clock.nowMs());
      if (summary.key === null) found.keyCandidates ??= Object.keys(userProperties(record.half.properties));
      const askedAs = [half.messageId, ...keyFrom(half)].filter((each) => asked.has(each));
      if (request.keys !== undefined && askedAs.length === 0) return undefined;
      // A resumed half keeps its born time, and the broker drops an old one without asking.
      const outcome = summary.ageMs >= settings.retentionMs ? 'too-old' : 'to-resume';
      return { summary, record: withoutPayload(record), names: namesOf(half, request), askedAs, outcome };
    };
    for (const candidate of await listDiscarded(ports, broker, request, keep))
      found.candidates.push(candidate);
  }
  found.candidates.sort((a, b) => a.record.half.bornMs - b.record.half.bornMs);
  return found;
}

/**
 * Takes out of `to-resume` what is pending, on the topic, or an earlier attempt at another candidate's event.
 * With `sinceMs` it reads only what the topic has gained since an earlier call.
 */
export async function ruleOut(
  ports: Ports,
  brokers: readonly string[],
  request: ResumeRequest,
  candidates: readonly Candidate[],
  sinceMs?: number,
): Promise<void> {
  const { topic, signal } = request;
  const keys = new Map<string, number>();
  for (const { names, record } of candidates) {
    for (const name of names) if (!keys.has(name)) keys.set(name, sinceMs ?? record.half.bornMs);
  }
  if (keys.size === 0) return;
  // Halves before the topic: one that is committed in between then shows in at least one of them.
  const pending = new Set<string>();
  await allFinished(
    brokers.map(async (broker) => {
      for await (const { half } of readPending(ports, broker, { topic, signal })) {
        for (const name of namesOf(half, request)) if (keys.has(name)) pending.add(name);
      }
    }),
  );
  const { presence, error } = await findKeys(ports, {
    topic,
    keys,
    keyFrom: (message) => namesOf(message, request),
    whole: sinceMs === undefined && candidates.some(({ names }) => names.length > 1),
    signal,
  });
  if (error !== undefined) throw error;

  const chosen = new Set<string>();
  const outcomeOf = ({ names, outcome }: Candidate): ResumeOutcome => {
    const kinds = names.map((name) => presence.get(name)?.kind);
    if (kinds.includes('found')) return kinds[0] === 'found' ? 'delivered' : 'key-delivered';
    if (names.some((name) => pending.has(name))) return 'pending';
    if (names.some((name) => chosen.has(name))) return 'superseded';
    for (const name of names) chosen.add(name);
    return outcome === 'to-resume' && kinds.includes('expired') && !request.unverified
      ? 'unverified'
      : outcome;
  };
  // The last attempt at an event is the one whose local transaction can have committed.
  for (const candidate of candidates.toReversed()) candidate.outcome = outcomeOf(candidate);
}
