import type { Turn } from '../broker/groups.js';
import { brokersFor, readPending } from '../inspect/halves.js';
import type { KeyFrom } from '../inspect/key-from.js';
import { findKeys, type KeySearch, type KeysFound } from '../inspect/topic/search.js';
import { RmqtxError } from '../model/errors.js';
import type { Queue } from '../model/queue.js';
import { CLAIM_USABLE_MS } from '../model/state.js';
import { type Deadline, deadlineIn } from '../util/clock.js';
import { allFinished } from '../util/collections.js';
import type { Ports } from './context.js';

const LOOK_EVERY_MS = 2000;

export interface GuardOptions {
  readonly topic: string;
  /** What is about to be delivered. */
  readonly names: readonly string[];
  readonly namesOf: KeyFrom;
  /** The caller has proved them absent from all that the topic stored before this. */
  readonly sinceMs: number;
  /** The queues that it read for that. */
  readonly known: readonly Queue[];
  readonly signal?: AbortSignal;
}

/**
 * Guards the delivery of another producer's halves, for `half resume` and an audit's repair. There is no ledger
 * to claim a key in, so runs take turns on the topic's brokers, and each looks again once it has its turn.
 */
export async function withGuard<Result>(
  ports: Ports,
  options: GuardOptions,
  work: (guard: Guard) => Promise<Result>,
): Promise<Result> {
  const { topic, signal } = options;
  const brokers = (await brokersFor(ports, topic)).sort();
  const turns: Turn[] = [];
  try {
    for (const broker of brokers)
      turns.push(await ports.groups.takeTurn(broker, `redeliver-${topic}`, signal));
    const guard = new Guard(ports, options, brokers, turns);
    await guard.look();
    return await work(guard);
  } finally {
    await Promise.allSettled(turns.map((turn) => turn.release()));
  }
}

export class Guard {
  private readonly keys: ReadonlyMap<string, number>;
  private pending = new Set<string>();
  private found: KeysFound | undefined;
  private nextLookMs = 0;

  constructor(
    private readonly ports: Ports,
    private readonly options: GuardOptions,
    private readonly brokers: readonly string[],
    private readonly turns: readonly Turn[],
  ) {
    this.keys = new Map(options.names.map((name) => [name, options.sinceMs]));
  }

  /** Why a message with any of these names must not be delivered, as of the last look. */
  obstacle(names: readonly string[]): 'delivered' | 'pending' | undefined {
    if (names.some((name) => this.found?.presence.get(name)?.kind === 'found')) return 'delivered';
    return names.some((name) => this.pending.has(name)) ? 'pending' : undefined;
  }

  /** Call it before each batch. Its requests must leave by the deadline. */
  async confirm(): Promise<Deadline> {
    const { clock } = this.ports;
    const startMs = clock.elapsedMs();
    if (startMs >= this.nextLookMs) {
      await this.look();
      // The producer may send a key again meanwhile, but looking must not take most of a long run's time.
      this.nextLookMs = clock.elapsedMs() + Math.max(LOOK_EVERY_MS, 4 * (clock.elapsedMs() - startMs));
    }
    const hasLostTurn = (): boolean => this.turns.some(({ held }) => !held);
    if (hasLostTurn()) {
      throw new RmqtxError('BROKER_UNREACHABLE', 'the connection that keeps other runs out has broken', {
        hint: 'run it again',
      });
    }
    const deadline = deadlineIn(clock, CLAIM_USABLE_MS);
    return { passed: () => hasLostTurn() || deadline.passed() };
  }

  throwIfStopped(): void {
    if (this.options.signal?.aborted)
      throw new RmqtxError('ABORTED', 'stopped part way', { hint: 'run it again' });
  }

  async look(): Promise<void> {
    const { ports, keys } = this;
    const { topic, namesOf, known, signal } = this.options;
    this.pending = await pendingNames(ports, this.brokers, { topic, keys, keyFrom: namesOf, signal });
    this.found = await (this.found?.again() ??
      findKeys(ports, { topic, keys, keyFrom: namesOf, known, signal }));
    if (this.found.error !== undefined) throw this.found.error;
  }
}

/** Call it before the search of the topic: a half that is committed in between then shows in at least one. */
export async function pendingNames(
  ports: Ports,
  brokers: readonly string[],
  { topic, keys, keyFrom, signal }: KeySearch,
): Promise<Set<string>> {
  const pending = new Set<string>();
  await allFinished(
    brokers.map(async (broker) => {
      for await (const { half } of readPending(ports, broker, { topic, signal })) {
        for (const name of keyFrom(half)) if (keys.has(name)) pending.add(name);
      }
    }),
  );
  return pending;
}
