import type { Message } from '../../broker/message.js';
import type { HalfRecord } from '../../broker/reader.js';
import { identityOf, listDiscarded, settingsOf } from '../../inspect/halves.js';
import type { KeyFrom } from '../../inspect/key-from.js';
import { findKeys } from '../../inspect/topic/search.js';
import type { Queue } from '../../model/queue.js';
import type { Ports } from '../context.js';
import { pendingNames } from '../redeliver.js';
import { type BlindSpots, type HalfFilter, type HalfSummary, summarizerFor } from './summary.js';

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

const DEFAULT_RETENTION_MS = 72 * 3_600_000;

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

/** Oldest first. */
export async function readDiscards(
  ports: Ports,
  brokers: readonly string[],
  request: ResumeRequest,
  blindSpots: BlindSpots,
): Promise<Candidate[]> {
  const asked = new Set(request.keys);
  const lists: Candidate[][] = [];
  for (const broker of brokers) {
    const summaryOf = await summarizerFor(ports, broker, request, blindSpots);
    const retentionMs = (await settingsOf(ports, broker))?.retentionMs ?? DEFAULT_RETENTION_MS;
    const keep = (record: HalfRecord): Candidate | undefined => {
      const { half } = record;
      const summary = summaryOf(record);
      const askedAs = [half.messageId, ...request.keyFrom(half)].filter((each) => asked.has(each));
      if (summary === undefined || (request.keys !== undefined && askedAs.length === 0)) return undefined;
      // A resumed half keeps its born time, and the broker drops an old one without asking.
      const outcome = summary.ageMs >= retentionMs ? 'too-old' : 'to-resume';
      return { summary, record: withoutPayload(record), names: namesOf(half, request), askedAs, outcome };
    };
    lists.push(await listDiscarded(ports, broker, request, keep));
  }
  return lists.flat().sort((a, b) => a.record.half.bornMs - b.record.half.bornMs);
}

/**
 * Takes out of `to-resume` what is pending, on the topic, or an earlier attempt at another candidate's event.
 * Returns the queues that it read.
 */
export async function ruleOut(
  ports: Ports,
  brokers: readonly string[],
  request: ResumeRequest,
  candidates: readonly Candidate[],
): Promise<readonly Queue[]> {
  const { topic, signal } = request;
  const keys = new Map<string, number>();
  for (const { names, record } of candidates) {
    for (const name of names) if (!keys.has(name)) keys.set(name, record.half.bornMs);
  }
  if (keys.size === 0) return [];
  // A message that can't be parsed may be another attempt at any event with its tag.
  const unparsedTags = new Set<string | null>();
  const keyFrom: KeyFrom = (message) => {
    const names = namesOf(message, request);
    if (
      names.length === 1 &&
      !request.eachHalf &&
      request.keyFrom(message).unreadable &&
      !keys.has(names[0] as string)
    )
      unparsedTags.add(message.tag ?? null);
    return names;
  };
  const search = { topic, keys, keyFrom, whole: candidates.some(({ names }) => names.length > 1), signal };
  const pending = await pendingNames(ports, brokers, search);
  const { presence, error, queues } = await findKeys(ports, search);
  if (error !== undefined) throw error;

  const chosen = new Set<string>();
  const outcomeOf = ({ names, outcome, summary }: Candidate): ResumeOutcome => {
    const kinds = names.map((name) => presence.get(name)?.kind);
    if (kinds.includes('found')) return kinds[0] === 'found' ? 'delivered' : 'key-delivered';
    if (names.some((name) => pending.has(name))) return 'pending';
    if (names.some((name) => chosen.has(name))) return 'superseded';
    for (const name of names) chosen.add(name);
    const isUnproven = kinds.includes('expired') || (names.length > 1 && unparsedTags.has(summary.tag));
    return outcome === 'to-resume' && isUnproven && !request.unverified ? 'unverified' : outcome;
  };
  // The last attempt at an event is the one whose local transaction can have committed.
  for (const candidate of candidates.toReversed()) candidate.outcome = outcomeOf(candidate);
  return queues;
}
