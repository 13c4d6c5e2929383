import type { Dialect } from '../db/database.js';
import { createTable, type Step, whileExists } from './schema-steps.js';

/** What `reconcile` has read and proved. */
export function sightingTables({ types, clustered }: Dialect): string[] {
  const integer = `${types.integer} NOT NULL`;
  const name = `${types.name} NOT NULL`;
  return [
    `CREATE TABLE IF NOT EXISTS rmqtx_sightings (
  attempt ${integer},
  queue_ref ${integer},
  queue_offset ${integer},
  topic_id ${integer},
  stored_ms ${integer},
  content_digest ${integer},
  business_key ${name},
  PRIMARY KEY (attempt, queue_ref, queue_offset)
) ${clustered}`,
    `CREATE TABLE IF NOT EXISTS rmqtx_accepted (
  topic_id ${integer},
  business_key ${name},
  finding ${name},
  PRIMARY KEY (topic_id, business_key)
)`,
    `CREATE TABLE IF NOT EXISTS rmqtx_proofs (
  scope ${name} PRIMARY KEY,
  proof ${types.text} NOT NULL
)`,
    `CREATE TABLE IF NOT EXISTS rmqtx_foreign (
  topic_id ${integer},
  business_key ${name},
  queue_ref ${integer},
  queue_offset ${integer},
  stored_ms ${integer},
  tag ${types.text},
  PRIMARY KEY (topic_id, business_key, queue_ref, queue_offset)
) ${clustered}`,
  ];
}

/** Format 1 kept other producers' records with our keys among the sightings, as attempt 0. */
export function sightingUpgrade(dialect: Dialect): Step[] {
  const columns = 'topic_id, business_key, queue_ref, queue_offset, stored_ms';
  return [
    ...sightingTables(dialect).map(createTable),
    whileExists(
      'rmqtx_sightings',
      `INSERT INTO rmqtx_foreign (${columns})
SELECT ${columns} FROM rmqtx_sightings s WHERE attempt = 0 AND NOT EXISTS (SELECT 1 FROM rmqtx_foreign f
  WHERE f.topic_id = s.topic_id AND f.business_key = s.business_key AND f.queue_ref = s.queue_ref
    AND f.queue_offset = s.queue_offset)`,
    ),
    whileExists('rmqtx_sightings', 'DELETE FROM rmqtx_sightings WHERE attempt = 0'),
  ];
}
