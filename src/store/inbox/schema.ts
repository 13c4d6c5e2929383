import type { Dialect } from '../../db/database.js';

/** The tables of `consume`. An inbox belongs to one consumer group on one topic. MySQL can't index two names together. */
export function inboxTables({ types, clustered }: Dialect): string[] {
  const integer = `${types.integer} NOT NULL`;
  const name = `${types.name} NOT NULL`;
  return [
    `CREATE TABLE IF NOT EXISTS rmqtx_inboxes (
  id ${integer} PRIMARY KEY,
  topic ${name},
  group_name ${name},
  applies ${integer} CHECK (applies IN (0, 1))
)`,
    `CREATE TABLE IF NOT EXISTS rmqtx_inbox_keys (
  inbox_id ${integer},
  business_key ${name},
  applied_ms ${integer},
  PRIMARY KEY (inbox_id, business_key)
) ${clustered}`,
    `CREATE TABLE IF NOT EXISTS rmqtx_inbox_failures (
  inbox_id ${integer},
  business_key ${name},
  parked ${integer} CHECK (parked IN (0, 1)),
  tries ${integer},
  due_ms ${integer},
  failed_ms ${integer},
  reason ${types.text} NOT NULL,
  envelope ${types.text} NOT NULL,
  body ${types.bytes},
  PRIMARY KEY (inbox_id, business_key),
  UNIQUE (inbox_id, parked, due_ms, business_key)
)`,
    `CREATE TABLE IF NOT EXISTS rmqtx_inbox_members (
  inbox_id ${integer},
  member_id ${name},
  lease_ms ${integer},
  PRIMARY KEY (inbox_id, member_id)
)`,
    `CREATE TABLE IF NOT EXISTS rmqtx_inbox_positions (
  inbox_id ${integer},
  broker ${name},
  queue_id ${integer},
  member_id ${name},
  next_offset ${types.integer} CHECK (next_offset >= 0),
  last_read ${types.text},
  PRIMARY KEY (inbox_id, broker, queue_id)
)`,
  ].map((statement) => statement.trim());
}
