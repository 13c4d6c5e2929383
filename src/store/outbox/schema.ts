import type { Database, Dialect } from '../../db/database.js';
import { hasCode, RmqtxError } from '../../model/errors.js';
import { createTable, exists, renameColumn, runSteps, type Step } from '../schema-steps.js';

/** What a relay must remember and the user's table has no column for. They sit beside it, and need no ledger. */
function outboxTables({ types }: Dialect): string[] {
  const integer = `${types.integer} NOT NULL`;
  const name = `${types.name} NOT NULL`;
  return [
    `CREATE TABLE IF NOT EXISTS rmqtx_outbox_backoffs (
  outbox ${integer},
  order_key ${name},
  due_ms ${integer},
  PRIMARY KEY (outbox, order_key)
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
  expires_ms ${integer}
)`,
    `CREATE TABLE IF NOT EXISTS rmqtx_outbox_receipts (
  outbox ${integer},
  id ${integer},
  queue ${types.text} NOT NULL,
  first_offset ${integer},
  next_offset ${integer},
  sent_ms ${integer},
  last_row ${types.text},
  row_ids ${types.text} NOT NULL,
  PRIMARY KEY (outbox, id)
)`,
  ];
}

/** Creates the relay's tables, or upgrades those of format 1. */
export function outboxSteps(dialect: Dialect): Step[] {
  const { integer, name } = dialect.types;
  return [
    renameColumn(dialect, 'rmqtx_outbox_claims', 'claim_ms', 'expires_ms', `${integer} NOT NULL`),
    renameColumn(dialect, 'rmqtx_outbox_backoffs', 'lane', 'order_key', `${name} NOT NULL`),
    ...outboxTables(dialect).map(createTable),
  ];
}

export async function ensureOutboxTables(db: Database): Promise<void> {
  // It is created last. SQLite's printed script creates it, and upgrades nothing.
  if ((await exists(db, 'rmqtx_outbox_receipts')) && (await exists(db, 'rmqtx_outbox_claims.expires_ms')))
    return;
  await db
    .changeSchema((sql) => runSteps(db, sql, outboxSteps(db.dialect)))
    .catch((cause: unknown) => {
      if (!hasCode(cause, 'PERMISSION_DENIED')) throw cause;
      throw new RmqtxError(
        'PERMISSION_DENIED',
        `cannot create or upgrade the relay's tables: ${cause.message}`,
        {
          hint: 'have an administrator apply the output of: rmqtx ledger schema --relay',
          cause,
        },
      );
    });
}
