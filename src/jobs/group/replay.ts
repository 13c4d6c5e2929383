import type { HandBack, Turn } from '../../broker/groups.js';
import { unlessDenied } from '../../broker/reader.js';
import {
  deadLetterQueues,
  hasPopped,
  pullRetryQueues,
  recordsSince,
  replayOf,
  wasPopped,
} from '../../broker/retries.js';
import { type DeadLetter, readDeadLetters } from '../../inspect/group-failures.js';
import type { KeyFrom } from '../../inspect/key-from.js';
import { RmqtxError } from '../../model/errors.js';
import { readableBody } from '../../store/inbox/envelope.js';
import type { Ports } from '../context.js';
import { findGroup } from './describe.js';

const BATCH = 32;
const HOUR_MS = 3_600_000;

export interface ReplayOptions {
  readonly group: string;
  /** Default: all. */
  readonly keys?: readonly string[];
  readonly topic?: string;
  readonly tags?: ReadonlySet<string | undefined>;
  readonly keyFrom: KeyFrom;
  /** Only says what it would replay. */
  readonly dryRun: boolean;
  readonly signal?: AbortSignal;
  onLetters(letters: readonly Replayed[]): Promise<void> | void;
}

export interface Replayed {
  readonly topic: string;
  readonly key: string;
  readonly tag: string | null;
  readonly messageId: string;
  /** When the group gave up on it. */
  readonly storedMs: number;
  /** `unreadable`: its body can't be decompressed. */
  readonly outcome: 'replayed' | 'to-replay' | 'already-replayed' | 'unreadable';
}

export interface ReplaySummary {
  readonly counts: Record<Replayed['outcome'], number>;
  /** Keys that no dead letter has. */
  readonly notFound: string[];
}

/**
 * Hands dead letters back to their group through its retry topic, which no other group reads. Each copy names its
 * dead letter, so the retry topic itself says what has been replayed; it is read and added to under one turn.
 */
export async function replayDeadLetters(ports: Ports, options: ReplayOptions): Promise<ReplaySummary> {
  const { reader, groups } = ports;
  const { group, keys, topic, tags, keyFrom, dryRun, signal } = options;
  const { brokers, config } = await findGroup(ports, group);
  const counts = { replayed: 0, 'to-replay': 0, 'already-replayed': 0, unreadable: 0 };
  const [wanted, notFound] = [keys && new Set(keys), new Set(keys)];
  const report = async (letters: readonly DeadLetter[], outcome: Replayed['outcome']): Promise<void> => {
    counts[outcome] += letters.length;
    await options.onLetters(
      letters.map(({ topic, message }) => {
        const { tag = null, messageId, storedMs } = message;
        return { topic, key: keyFrom(message).join(' '), tag, messageId, storedMs, outcome };
      }),
    );
  };
  const replays = new Map<string, BrokerReplay>();
  try {
    // In the order of their names, so that two runs never wait for each other.
    for (const { broker } of dryRun ? [] : await deadLetterQueues(reader, group, brokers.toSorted())) {
      const turn = await groups.takeTurn(broker, `replay ${group}`, signal);
      replays.set(
        broker,
        new BrokerReplay(ports, { broker, group, ordered: config?.ordered === true, signal }, turn),
      );
      await reader.dispatched(broker);
    }
    for await (const letter of readDeadLetters(ports, { group, brokers, signal })) {
      const found = keyFrom(letter.message).filter((key) => wanted?.has(key));
      if ((wanted && found.length === 0) || (topic ?? letter.topic) !== letter.topic) continue;
      if (tags !== undefined && !tags.has(letter.message.tag)) continue;
      for (const key of found) notFound.delete(key);
      const replay = replays.get(letter.broker);
      if (letter.replayed) await report([letter], 'already-replayed');
      else if (readableBody(letter.message) === null) await report([letter], 'unreadable');
      else if (replay === undefined) await report([letter], 'to-replay');
      else if (replay.add(letter)) await report(await replay.send(), 'replayed');
    }
    for (const replay of replays.values()) await report(await replay.send(), 'replayed');
  } finally {
    for (const { turn } of replays.values()) await turn.release();
  }
  return { counts, notFound: [...notFound] };
}

/** The replay of the dead letters on one broker. */
class BrokerReplay {
  private readonly waiting: DeadLetter[] = [];
  private habit: Promise<HandBack['to'] | undefined> | undefined;
  private sentAny = false;

  constructor(
    private readonly ports: Ports,
    private readonly place: {
      broker: string;
      group: string;
      ordered: boolean;
      signal: AbortSignal | undefined;
    },
    readonly turn: Turn,
  ) {}

  /** Returns whether it is time to send. The first goes alone, to see whether it arrives. */
  add(letter: DeadLetter): boolean {
    return this.waiting.push(letter) >= (this.sentAny ? BATCH : 1);
  }

  async send(): Promise<DeadLetter[]> {
    const { broker, group, ordered, signal } = this.place;
    const letters = this.waiting.splice(0);
    const [first] = letters;
    if (first === undefined) return [];
    this.habit ??= this.readHabit();
    const habit = await this.habit;
    const copies = letters.map(({ id, topic, message }): HandBack => {
      return { message, topic, letterId: id, to: habit ?? (wasPopped(message) ? 'pop' : 'pull') };
    });
    if (ordered && copies.some(({ to }) => to === 'pop')) {
      throw new RmqtxError(
        'UNSUPPORTED',
        `group ${group} pops in order, and such consumers read no retry topic`,
        {
          hint: `turn its order off for the replay, or apply the dead letters yourself`,
        },
      );
    }
    if (signal?.aborted) throw new RmqtxError('ABORTED', 'the replay was stopped; run it again for the rest');
    if (!this.turn.held)
      throw new RmqtxError('BROKER_UNREACHABLE', `the connection to ${broker} broke`, {
        hint: 'run the command again',
      });
    await this.ports.groups.handBack(broker, group, copies);
    if (!this.sentAny && copies[0]?.to === 'pull') await this.requireArrival(first);
    this.sentAny = true;
    return letters;
  }

  /** Which retry topic the group reads: by the clients that are online, or else by what it has done. */
  private async readHabit(): Promise<HandBack['to'] | undefined> {
    const { reader, groups, clock } = this.ports;
    const { broker, group, signal } = this.place;
    const online = await groups.online(broker, group);
    if (online.subscriptions.length > 0) return online.pullsRetries ? 'pull' : 'pop';
    for (const queue of await pullRetryQueues(reader, group, [broker]))
      if ((await reader.groupOffset(group, queue)) !== undefined) return undefined;
    const sinceMs = clock.nowMs() - 72 * HOUR_MS;
    return (await unlessDenied(hasPopped(reader, { broker, group, sinceMs, signal }))) ? 'pop' : undefined;
  }

  /** While a group's consumers hold locks on its queues, a broker turns each retry into a dead letter. */
  private async requireArrival({ id, message }: DeadLetter): Promise<void> {
    const { reader } = this.ports;
    const { broker, group } = this.place;
    await reader.dispatched(broker);
    const hasCopy = async (queues: Awaited<ReturnType<typeof pullRetryQueues>>): Promise<boolean> => {
      for (const queue of queues) {
        for await (const record of recordsSince(reader, queue, { sinceMs: message.storedMs }))
          if (replayOf(record)?.letterId === id) return true;
      }
      return false;
    };
    // In this order, since a consumer may already have failed on the copy.
    if (!(await hasCopy(await deadLetterQueues(reader, group, [broker])))) return;
    if (await hasCopy(await pullRetryQueues(reader, group, [broker]))) return;
    throw new RmqtxError(
      'FAILED',
      `group ${group} consumes in order, and the broker takes no retry while it runs`,
      {
        hint: 'stop its consumers, replay, and start them again',
      },
    );
  }
}
