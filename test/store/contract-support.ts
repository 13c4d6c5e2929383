import { contentDigest, type Payload, propertiesDigest } from '../../src/model/event.js';
import type { AttemptRef, TransitionName } from '../../src/model/state.js';
import type { Intent } from '../../src/store/ledger/begin.js';
import type { Ledger } from '../../src/store/ledger/ledger.js';
import type { Move, Work } from '../../src/store/ledger/transitions.js';
import type { Scope } from '../support/cluster.js';
import { type DatabaseKind, freshDatabase } from '../support/databases.js';

export const TOPIC = 'Orders';

export function numbered(prefix: string, count: number): string[] {
  return Array.from({ length: count }, (_, index) => `${prefix}${index}`);
}

export function moveOf({ id, attempt }: AttemptRef, transition: TransitionName, work?: Work): Move {
  return { id, attempt, transition, work, claimMs: 0 };
}

/** One process's use of a ledger, on a topic with two queues. */
export async function user(ledger: Ledger) {
  const queues = await ledger.catalog.remember(
    TOPIC,
    [0, 1].map((queueId) => ({ topic: TOPIC, broker: 'broker-a', queueId })),
  );
  const topicId = ledger.catalog.topicId(TOPIC) as number;
  const starts = (keys: readonly string[], payload?: Payload) => ({
    decideWithinMs: 30_000,
    intents: keys.map((key): Intent => {
      const event = { topic: TOPIC, key, body: Buffer.from(key), ...payload };
      const digests = { contentDigest: contentDigest(event), propertiesDigest: propertiesDigest(event) };
      return { event, topicId, queue: queues[0], ...digests };
    }),
  });
  const find = (keys: readonly string[]) => ledger.events.find(keys.map((key) => ({ topic: TOPIC, key })));
  return {
    ...ledger,
    ledger,
    queues,
    topicId,
    starts,
    find,
    begin: async (keys: readonly string[], payload?: Payload) =>
      (await ledger.writer.write({ begin: starts(keys, payload) })).begun,
    move: async (moves: readonly Move[]) =>
      (await ledger.writer.write({ moves })).moved.map(({ kind }) => kind),
    states: async (keys: readonly string[]) => (await find(keys)).map((event) => event?.state),
  };
}

export async function freshLedger(scope: Scope, kind: DatabaseKind) {
  const database = await freshDatabase(scope, kind);
  const another = async () => user(await database.ledger());
  return { ...(await another()), another, query: database.query, location: database.location };
}
