import type { Dialect } from '../../db/database.js';
import { STATES, type State, UNSETTLED } from '../../model/state.js';
import { addColumn, renameColumn, type Step } from '../schema-steps.js';

/** States as an SQL list of their stored codes. */
export function codes(...states: readonly State[]): string {
  return states.map((state) => STATES.indexOf(state)).join();
}

/** Queries must repeat this text for the partial index to serve them. */
export const IS_UNSETTLED = `state < ${UNSETTLED.length}`;

export function eventTables(dialect: Dialect): string[] {
  const { types, clustered, partialIndexes } = dialect;
  const integer = `${types.integer} NOT NULL`;
  const name = `${types.name} NOT NULL`;
  return [
    `CREATE TABLE IF NOT EXISTS rmqtx_meta (
  id ${integer} PRIMARY KEY CHECK (id = 1),
  format ${integer},
  ledger_id ${name},
  next_attempt_id ${integer}
)`,
    `CREATE TABLE IF NOT EXISTS rmqtx_cluster (
  address ${name} PRIMARY KEY,
  transport ${name}
)`,
    `CREATE TABLE IF NOT EXISTS rmqtx_topics (
  id ${integer} PRIMARY KEY,
  name ${name} UNIQUE
)`,
    `CREATE TABLE IF NOT EXISTS rmqtx_groups (
  topic_id ${integer},
  name ${name},
  PRIMARY KEY (topic_id, name)
)`,
    `CREATE TABLE IF NOT EXISTS rmqtx_queues (
  id ${integer} PRIMARY KEY,
  topic_id ${integer},
  broker ${name},
  queue_id ${integer},
  retired_ms ${integer} DEFAULT 0,
  scan_epoch ${integer} DEFAULT 0,
  scan_position ${types.text},
  UNIQUE (topic_id, broker, queue_id)
)`,
    `CREATE TABLE IF NOT EXISTS rmqtx_events (
  id ${integer} PRIMARY KEY,
  topic_id ${integer},
  state ${integer} CHECK (state BETWEEN 0 AND ${STATES.length - 1}),
  attempt ${integer} CHECK (attempt > 0),
  updated_ms ${integer},
  claim_ms ${integer},
  content_digest ${integer},
  business_key ${name},
  properties_digest ${integer},
  queue_ref ${types.integer},
  started_ms ${integer},
  deadline_ms ${integer},
  by_library ${integer} DEFAULT 0,
  UNIQUE (topic_id, business_key),
  CHECK (claim_ms = 0 OR state BETWEEN ${codes('committed')} AND ${codes('seen')})${partialIndexes ? '' : ',\n  INDEX rmqtx_events_unsettled (state, id)'}
)`,
    ...(partialIndexes
      ? [`CREATE INDEX IF NOT EXISTS rmqtx_events_unsettled ON rmqtx_events (id) WHERE ${IS_UNSETTLED}`]
      : []),
    `CREATE TABLE IF NOT EXISTS rmqtx_payloads (
  event_id ${integer} PRIMARY KEY,
  tag ${types.text},
  properties ${types.text},
  body ${types.bytes} NOT NULL
)`,
    `CREATE TABLE IF NOT EXISTS rmqtx_attempts (
  event_id ${integer},
  attempt ${integer},
  started_ms ${integer},
  ended_ms ${integer},
  reason ${name},
  PRIMARY KEY (event_id, attempt)
) ${clustered}`,
  ];
}

/** From format 1. */
export function eventUpgrade(dialect: Dialect): Step[] {
  const integer = `${dialect.types.integer} NOT NULL`;
  return [
    // These come first: they stop an older rmqtx that is still running.
    renameColumn(dialect, 'rmqtx_events', 'changed_ms', 'updated_ms', integer),
    renameColumn(dialect, 'rmqtx_meta', 'next_attempt', 'next_attempt_id', integer),
    renameColumn(dialect, 'rmqtx_queues', 'epoch', 'scan_epoch', `${integer} DEFAULT 0`),
    renameColumn(dialect, 'rmqtx_queues', 'retired', 'retired_ms', `${integer} DEFAULT 0`),
    addColumn('rmqtx_events', 'by_library', `${integer} DEFAULT 0`),
  ];
}
