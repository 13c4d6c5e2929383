import type { Transaction, Value } from '../../db/database.js';
import type { BusinessEvent } from '../../model/event.js';
import { actionForSend, type SendAction } from '../../model/send-rule.js';
import type { AttemptRef, EventState } from '../../model/state.js';
import { chunks, groupBy } from '../../util/collections.js';
import { codes } from '../schema.js';
import type { KnownQueue } from './catalog.js';
import type { Events } from './events.js';
import { recordHistory } from './transitions.js';

/** The wish to send an event. A batch holds each key once. */
export interface Intent {
  readonly event: BusinessEvent;
  readonly topicId: number;
  readonly contentDigest: number;
  readonly propertiesDigest: number;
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
  readonly queueRef: number | null;
}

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

  const payloads: Value[] = [];
  const renewals: Renewal[] = [];
  const results = intents.map((intent, index): Begun => {
    const attempt = firstAttempt + index;
    const existing = rows[index];
    if (existing === undefined || existing.id === attempt) {
      const { tag, properties, body } = intent.event;
      payloads.push(attempt, tag ?? null, properties === undefined ? null : JSON.stringify(properties), body);
      return { kind: 'started', id: attempt, attempt };
    }
    const action = actionForSend(existing, intent);
    if (action !== 'renew') return { kind: action, existing };
    renewals.push({ existing, attempt, queueRef: intent.queue?.ref ?? null });
    return { kind: 'started', id: existing.id, attempt };
  });
  await tx.insert({
    table: 'rmqtx_payloads',
    columns: ['event_id', 'tag', 'properties', 'body'],
    values: payloads,
  });
  if (renewals.length > 0) await renew(context, renewals);
  return results;
}

async function insertEvents(context: BeginContext, intents: readonly Intent[]): Promise<number> {
  const { tx, nowMs, deadlineMs, firstAttempt } = context;
  const values: Value[] = [];
  let id = firstAttempt;
  for (const { event, topicId, contentDigest, propertiesDigest, queue } of intents) {
    values.push(id, id, topicId, event.key, contentDigest, propertiesDigest, queue?.ref ?? null);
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
    ],
    values,
    skipExisting: true,
  });
}

async function renew({ tx, nowMs, deadlineMs }: BeginContext, renewals: readonly Renewal[]): Promise<void> {
  const live = renewals.filter(({ existing }) => existing.state === 'undecided');
  await recordHistory(
    tx,
    live.map(({ existing }) => existing.id),
    'supersede',
    nowMs,
  );
  for (const [queueRef, group] of groupBy(renewals, (renewal) => renewal.queueRef)) {
    for (const part of chunks(group, 64)) {
      await tx.run(
        `UPDATE rmqtx_events SET attempt = CASE id ${'WHEN ? THEN ? '.repeat(part.length)}ELSE attempt END,
           state = ${codes('undecided')}, queue_ref = ?, started_ms = ?, updated_ms = ?, deadline_ms = ?
         WHERE id IN (?) AND state IN (${codes('undecided', 'abandoned')})`,
        [
          ...part.flatMap(({ existing, attempt }) => [existing.id, attempt]),
          ...[queueRef, nowMs, nowMs, deadlineMs],
          part.map(({ existing }) => existing.id),
        ],
      );
    }
  }
}
