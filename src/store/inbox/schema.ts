import type { Dialect } from '../../db/database.js';
import { addColumn, renameColumn, type Step } from '../schema-steps.js';

/** The tables of `consume`. An inbox belongs to one consumer group on one topic. */
export function inboxTables({ types, clustered }: Dialect): string[] {
  const integer = `${types.integer} NOT NULL`;
  const name = `${types.name} NOT NULL`;
  return [
    // `untraced` is 1 until the messages behind the inbox's rows of format 1 have been looked for on the topic.
    `CREATE TABLE IF NOT EXISTS rmqtx_inboxes (
  inbox ${integer} PRIMARY KEY,
  topic ${name},
  group_name ${name},
  applies ${integer} CHECK (applies IN (0, 1)),
  untraced ${integer} DEFAULT 1
)`,
    // `variant` is 0, unless other content was applied under the same key and tag. See `AppliedEvent`.
    `CREATE TABLE IF NOT EXISTS rmqtx_inbox_events (
  inbox_id ${integer},
  business_key ${name},
  tag ${name},
  variant ${integer},
  body_digest ${integer},
  id_digest ${integer},
  applied_ms ${integer},
  PRIMARY KEY (inbox_id, business_key, tag, variant)
) ${clustered}`,
    // What format 1 applied. It recorded neither tag nor body.
    `CREATE TABLE IF NOT EXISTS rmqtx_inbox_keys (
  inbox ${integer},
  business_key ${name},
  applied_ms ${integer},
  PRIMARY KEY (inbox, business_key)
) ${clustered}`,
    // A row of format 1 has its key for a name, and no `event_key`.
    `CREATE TABLE IF NOT EXISTS rmqtx_inbox_failures (
  inbox_id ${integer},
  name ${name},
  parked ${integer} CHECK (parked IN (0, 1)),
  tries ${integer},
  due_ms ${integer},
  failed_ms ${integer},
  reason ${types.text} NOT NULL,
  envelope ${types.text} NOT NULL,
  body ${types.bytes},
  event_key ${types.name},
  queue ${types.name},
  queue_offset ${types.integer},
  letter ${types.name},
  letter_state ${integer} DEFAULT 0,
  PRIMARY KEY (inbox_id, name),
  UNIQUE (inbox_id, parked, due_ms, name)
)`,
    `CREATE TABLE IF NOT EXISTS rmqtx_inbox_members (
  inbox_id ${integer},
  consumer ${name},
  lease_ms ${integer},
  PRIMARY KEY (inbox_id, consumer)
)`,
    // `source` is the broker, followed by the topic if that is one of the group's retry topics.
    `CREATE TABLE IF NOT EXISTS rmqtx_inbox_positions (
  inbox_id ${integer},
  source ${name},
  queue_id ${integer},
  consumer ${name},
  next_offset ${types.integer} CHECK (next_offset >= 0),
  last_read ${types.text},
  rewound_from ${integer} DEFAULT 0,
  PRIMARY KEY (inbox_id, source, queue_id)
)`,
  ];
}

/** From format 1. */
export function inboxUpgrade(dialect: Dialect): Step[] {
  const { types } = dialect;
  const integer = `${types.integer} NOT NULL`;
  const name = `${types.name} NOT NULL`;
  return [
    renameColumn(dialect, 'rmqtx_inbox_keys', 'inbox_id', 'inbox', integer),
    renameColumn(dialect, 'rmqtx_inboxes', 'id', 'inbox', integer),
    renameColumn(dialect, 'rmqtx_inbox_failures', 'business_key', 'name', name),
    renameColumn(dialect, 'rmqtx_inbox_members', 'member_id', 'consumer', name),
    renameColumn(dialect, 'rmqtx_inbox_positions', 'member_id', 'consumer', name),
    renameColumn(dialect, 'rmqtx_inbox_positions', 'broker', 'source', name),
    addColumn('rmqtx_inboxes', 'untraced', `${integer} DEFAULT 1`),
    addColumn('rmqtx_inbox_failures', 'event_key', types.name),
    addColumn('rmqtx_inbox_failures', 'queue', types.name),
    addColumn('rmqtx_inbox_failures', 'queue_offset', types.integer),
    addColumn('rmqtx_inbox_failures', 'letter', types.name),
    addColumn('rmqtx_inbox_failures', 'letter_state', `${integer} DEFAULT 0`),
    addColumn('rmqtx_inbox_positions', 'rewound_from', `${integer} DEFAULT 0`),
  ];
}
