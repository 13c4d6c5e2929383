import { hash } from 'node:crypto';
import type { StoredMessage } from '../../broker/message.js';
import { RmqtxError } from '../../model/errors.js';
import type { BusinessEvent } from '../../model/event.js';
import { MAX_BODY_BYTES, validateEvent } from '../../model/validate.js';
import type { OutboxRow } from '../../store/outbox/outbox.js';

const EMPTY = Buffer.alloc(0);

/** A consumer applies each key once, so two rows of one business id must not share a key. */
function keyOf({ bizId, id }: OutboxRow): string {
  return (bizId ? `${bizId}:${id}` : id).replace(/[\s\p{Cc}]/gu, encodeURIComponent);
}

/** Throws BAD_INPUT for a row that no broker would take. */
export function eventOf(row: OutboxRow): BusinessEvent {
  const { id, bizId, topic, key, tag, body, bodyBytes } = row;
  if (bodyBytes > MAX_BODY_BYTES) {
    throw new RmqtxError('BAD_INPUT', `the content is ${bodyBytes} bytes; the limit is ${MAX_BODY_BYTES}`);
  }
  const properties: Record<string, string> = { OUTBOX_ID: id };
  if (bizId?.trim()) properties.BIZ_ID = bizId;
  const event = { topic, key: key ?? keyOf(row), body: body ?? EMPTY, tag: tag || undefined, properties };
  validateEvent(event);
  return event;
}

/** The same for every copy of a row, and never taken for a ledger's marker. */
export function messageIdOf(outbox: string, { id, bizId }: Pick<OutboxRow, 'id' | 'bizId'>): string {
  return `F8${hash('sha256', `${outbox}\0${id}\0${bizId?.trim() ? bizId : null}`, 'hex')
    .slice(0, 30)
    .toUpperCase()}`;
}

/** The id of the row that a stored message was made from, if it is one of this outbox's. */
export function rowIdIn(outbox: string, { messageId, properties }: StoredMessage): string | undefined {
  const { OUTBOX_ID: id, BIZ_ID: bizId = null } = properties;
  return id !== undefined && messageId === messageIdOf(outbox, { id, bizId }) ? id : undefined;
}

/** FNV-1a, then mixed so that ids with a common pattern spread. Changing it would move ids to other queues. */
export function slotOf(orderKey: string, slots: number): number {
  let code = 0x811c9dc5;
  for (let at = 0; at < orderKey.length; at++) code = Math.imul(code ^ orderKey.charCodeAt(at), 0x01000193);
  code = Math.imul(code ^ (code >>> 16), 0x85ebca6b);
  return ((code ^ (code >>> 13)) >>> 0) % slots;
}
