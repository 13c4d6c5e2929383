import type { Database, Dialect } from '../../db/database.js';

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

export function hasOutboxTables(db: Database): Promise<boolean> {
  // It is created last.
  return db.hasTable('rmqtx_outbox_claims');
}

export async function ensureOutboxTables(db: Database): Promise<void> {
  if (await hasOutboxTables(db)) return;
  await db.changeSchema(async (sql) => {
    for (const statement of outboxTables(db.dialect)) await sql.run(statement);
  });
}
