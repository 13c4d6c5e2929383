import type { Database, Dialect } from '../../db/database.js';
import { createTable, exists, runSteps } from '../schema-steps.js';

/** What a relay must remember and the user's table has no column for. They sit beside it, and need no ledger. */
export function outboxTables({ types }: Dialect): string[] {
  const integer = `${types.integer} NOT NULL`;
  const name = `${types.name} NOT NULL`;
  return [
    `CREATE TABLE IF NOT EXISTS rmqtx_outbox_backoffs (
  outbox ${integer},
  lane ${name},
  due_ms ${integer},
  PRIMARY KEY (outbox, lane)
)`,
    `CREATE TABLE IF NOT EXISTS rmqtx_outbox_reasons (
  outbox ${integer},
  row_id ${name},
  reason ${types.text} NOT NULL,
  PRIMARY KEY (outbox, row_id)
)`,
    `CREATE TABLE IF NOT EXISTS rmqtx_outbox_routes (
  outbox ${integer},
  topic ${name},
  queues ${types.text} NOT NULL,
  PRIMARY KEY (outbox, topic)
)`,
    `CREATE TABLE IF NOT EXISTS rmqtx_outbox_claims (
  outbox ${integer} PRIMARY KEY,
  relay_id ${name},
  claim_ms ${integer}
)`,
  ];
}

export async function ensureOutboxTables(db: Database): Promise<void> {
  // It is created last.
  if (await exists(db, 'rmqtx_outbox_claims')) return;
  await db.changeSchema((sql) => runSteps(db, sql, outboxTables(db.dialect).map(createTable)));
}
