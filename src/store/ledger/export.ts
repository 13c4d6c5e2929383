import { isUtf8 } from 'node:buffer';
import { RmqtxError } from '../../model/errors.js';
import type { Payload } from '../../model/event.js';
import { markerFor } from '../../model/marker.js';
import type { Decision } from '../../model/script.js';
import { decisionIn, type EventState, STATES, type State } from '../../model/state.js';
import { codes } from '../schema.js';
import type { Ledger } from './ledger.js';

export interface ExportOptions {
  readonly topic?: string;
  readonly states?: readonly State[];
  readonly payloads?: boolean;
}

export interface ExportedEvent {
  readonly topic: string;
  readonly key: string;
  readonly state: State;
  readonly decision: Decision | null;
  readonly messageId: string;
  readonly started: string;
  readonly changed: string;
  readonly tag?: string | null;
  readonly properties?: Payload['properties'] | null;
  /** Null once pruned. */
  readonly body?: string | null;
  readonly bodyEncoding?: 'utf8' | 'base64' | null;
}

const PAGE = 2000;
const PAYLOAD_BYTES = 4 * 1024 * 1024;

/** Every event once, in the order of first sending. Each page is its own short read, so senders are never held up. */
export async function* exportEvents(ledger: Ledger, options: ExportOptions): AsyncGenerator<ExportedEvent[]> {
  const { events } = ledger;
  // `+ 0` keeps other indexes out of a plan that must walk the ids.
  const filter = `state + 0 IN (${codes(...(options.states ?? STATES))})${topicFilter(ledger, options.topic)}`;
  for (let after = 0; ; ) {
    const page = await events.select(`WHERE id > ? AND ${filter} ORDER BY id LIMIT ${PAGE}`, [after]);
    const last = page.at(-1);
    if (last === undefined) return;
    after = last.id;
    if (!options.payloads) {
      yield page.map((event) => exported(ledger, event));
      continue;
    }
    for await (const part of events.withPayloads(page, PAYLOAD_BYTES)) {
      yield part.map(([event, payload]) => ({ ...exported(ledger, event), ...payloadFields(payload) }));
    }
  }
}

function topicFilter({ catalog, db }: Ledger, topic: string | undefined): string {
  if (topic === undefined) return '';
  const id = catalog.topicId(topic);
  if (id !== undefined) return ` AND topic_id + 0 = ${id}`;
  throw new RmqtxError('TOPIC_NOT_FOUND', `the ledger at ${db.location} has no topic ${topic}`, {
    hint: 'check the name and --ledger, or leave the topic out',
  });
}

function exported(
  { id }: Ledger,
  { topic, key, state, attempt, startedMs, changedMs }: EventState,
): ExportedEvent {
  return {
    topic,
    key,
    state,
    decision: decisionIn(state) ?? null,
    messageId: markerFor(id, attempt),
    started: new Date(startedMs).toISOString(),
    changed: new Date(changedMs).toISOString(),
  };
}

function payloadFields(payload: Payload | undefined): Partial<ExportedEvent> {
  if (payload === undefined) return { tag: null, properties: null, body: null, bodyEncoding: null };
  const { tag = null, properties = null, body } = payload;
  const bodyEncoding = isUtf8(body) ? 'utf8' : 'base64';
  return { tag, properties, body: body.toString(bodyEncoding), bodyEncoding };
}
