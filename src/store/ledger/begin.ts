import type { Transaction, Value } from '../../db/database.js';
import type { SendAction } from '../../model/send-rule.js';
import type { AttemptRef, EventState } from '../../model/state.js';
import { chunks, groupBy } from '../../util/collections.js';
import { codes } from '../schema.js';
import type { KnownQueue } from './catalog.js';
import type { Digested, Events } from './events.js';
import { recordHistory } from './transitions.js';

/** The wish to send an event. A batch holds each key once. */
export interface Intent extends Digested {
  readonly topicId: number;
  readonly byLibrary?: boolean;
  readonly queue: KnownQueue | undefined;
}

export type Begun =
  ({ kind: 'started' } & AttemptRef) | { kind: Exclude<SendAction, 'renew'>; existing: EventState };

export interface BeginContext {
  readonly tx: Transaction;
  readonly events: Events;
  readonly forUpdate: string;
  readonly nowMs: number;
  readonly deadlineMs: number;
  /** Intent n gets the attempt id `firstAttempt + n`. */
  readonly firstAttempt: number;
}

interface Renewal {
  readonly existing: EventState;
  readonly attempt: number;
  readonly intent: Intent;
}

/** The columns in which the renewals of one statement differ. */
const OWN_COLUMNS: Readonly<Record<string, (renewal: Renewal) => number>> = {
  attempt: ({ attempt }) => attempt,
  content_digest: ({ intent }) => intent.contentDigest,
  properties_digest: ({ intent }) => intent.propertiesDigest,
  by_library: ({ intent }) => (intent.byLibrary ? 1 : 0),
};

/** Records each event and a new attempt, unless what the ledger has for its key forbids one. */
export async function begin(context: BeginContext, intents: readonly Intent[]): Promise<Begun[]> {
  const { tx, events, firstAttempt } = context;
  const allNew = (await insertEvents(context, intents)) === intents.length;
  // Most batches are all new, so rows are read only after the insert has met an old key.
  const rows = allNew
    ? []
    : await events.find(
        intents.map(({ event }) => event),
        tx,
        context.forUpdate,
      );

  const actions = allNew ? [] : await events.actionsFor(intents, rows, tx);

  const payloads: Value[] = [];
  const renewals: Renewal[] = [];
  const results = intents.map((intent, index): Begun => {
    const attempt = firstAttempt + index;
    const existing = rows[index];
    if (existing !== undefined && existing.id !== attempt) {
      const action = actions[index] as SendAction;
      if (action !== 'renew') return { kind: action, existing };
      renewals.push({ existing, attempt, intent });
    }
    const id = existing?.id ?? attempt;
    const { tag, properties, body } = intent.event;
    payloads.push(id, tag ?? null, properties === undefined ? null : JSON.stringify(properties), body);
    return { kind: 'started', id, attempt };
  });
  if (renewals.length > 0) await renew(context, renewals);
  await tx.insert({
    table: 'rmqtx_payloads',
    columns: ['event_id', 'tag', 'properties', 'body'],
    values: payloads,
  });
  return results;
}

async function insertEvents(context: BeginContext, intents: readonly Intent[]): Promise<number> {
  const { tx, nowMs, deadlineMs, firstAttempt } = context;
  const values: Value[] = [];
  const marked = intents.some(({ byLibrary }) => byLibrary);
  let id = firstAttempt;
  for (const { event, topicId, contentDigest, propertiesDigest, queue, byLibrary } of intents) {
    values.push(id, id, topicId, event.key, contentDigest, propertiesDigest, queue?.ref ?? null);
    if (marked) values.push(byLibrary ? 1 : 0);
    id++;
  }
  return tx.insert({
    table: 'rmqtx_events',
    shared: { state: 0, claim_ms: 0, started_ms: nowMs, updated_ms: nowMs, deadline_ms: deadlineMs },
    columns: [
      'id',
      'attempt',
      'topic_id',
      'business_key',
      'content_digest',
      'properties_digest',
      'queue_ref',
      ...(marked ? ['by_library'] : []),
    ],
    values,
    skipExisting: true,
  });
}

/** The payload is always the latest attempt's, so the old one is deleted. */
async function renew({ tx, nowMs, deadlineMs }: BeginContext, renewals: readonly Renewal[]): Promise<void> {
  const live = renewals.filter(({ existing }) => existing.state === 'undecided');
  await recordHistory(
    tx,
    live.map(({ existing }) => existing.id),
    'supersede',
    nowMs,
  );
  await tx.run('DELETE FROM rmqtx_payloads WHERE event_id IN (?)', [
    renewals.map(({ existing }) => existing.id),
  ]);
  for (const [queueRef, group] of groupBy(renewals, ({ intent }) => intent.queue?.ref ?? null)) {
    for (const part of chunks(group, 64)) {
      const own = Object.entries(OWN_COLUMNS);
      const cases = own.map(
        ([column]) => `${column} = CASE id ${'WHEN ? THEN ? '.repeat(part.length)}ELSE ${column} END`,
      );
      await tx.run(
        `UPDATE rmqtx_events SET ${cases.join()},
           state = ${codes('undecided')}, queue_ref = ?, started_ms = ?, updated_ms = ?, deadline_ms = ?
         WHERE id IN (?) AND state IN (${codes('undecided', 'abandoned')})`,
        [
          ...own.flatMap(([, read]) => part.flatMap((renewal) => [renewal.existing.id, read(renewal)])),
          ...[queueRef, nowMs, nowMs, deadlineMs],
          part.map(({ existing }) => existing.id),
        ],
      );
    }
  }
}
