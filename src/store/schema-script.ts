import type { Dialect } from '../db/database.js';
import { MIGRATIONS } from './schema.js';

/** The database draws the id, so that one script run in two places makes two different ledgers. */
const RANDOM_ID: Readonly<Record<Dialect['name'], string>> = {
  sqlite: 'hex(randomblob(8))',
  postgres: 'upper(substr(md5(gen_random_uuid()::text), 1, 16))',
  mysql: 'hex(random_bytes(8))',
};

/** Statements that make an empty ledger of the current format. Running them again changes nothing. */
export function schemaStatements(dialect: Dialect): string[] {
  return [
    ...(dialect.name === 'sqlite' ? ['PRAGMA journal_mode = WAL'] : []),
    ...MIGRATIONS.flatMap((migration) => migration(dialect)).map((statement) => statement.trim()),
    `INSERT INTO rmqtx_meta (id, format, ledger_id, next_attempt)
SELECT 1, ${MIGRATIONS.length}, ${RANDOM_ID[dialect.name]}, 1 FROM (SELECT 1 AS one) single_row
WHERE NOT EXISTS (SELECT 1 FROM rmqtx_meta)`,
  ];
}
