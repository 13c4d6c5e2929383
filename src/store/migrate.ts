import { randomBytes } from 'node:crypto';
import type { Database, Sql } from '../db/database.js';
import { identifier } from '../db/dialects.js';
import { hasCode, RmqtxError } from '../model/errors.js';
import { FORMAT, ledgerSteps } from './schema.js';
import { exists, runSteps } from './schema-steps.js';

export interface Identity {
  readonly id: string;
  readonly created: boolean;
}

export async function readMeta(
  db: Database,
  sql: Sql = db,
): Promise<{ format: number; id: string } | undefined> {
  if (!(await exists(db, 'rmqtx_meta', sql))) return undefined;
  const [row] = await sql.rows<[number, string]>('SELECT format, ledger_id FROM rmqtx_meta');
  if (row === undefined || row[0] <= FORMAT) return row && { format: row[0], id: row[1] };
  const message = `the ledger at ${db.location} has format ${row[0]}; this rmqtx reads up to ${FORMAT}`;
  throw new RmqtxError('LEDGER_FORMAT', message, { hint: 'upgrade rmqtx' });
}

export function noLedger(location: string, schema?: string): RmqtxError {
  return new RmqtxError(
    'LEDGER_NOT_FOUND',
    `there is no ledger at ${location}${schema ? ` in schema ${schema}` : ''}`,
    {
      hint: 'point --ledger at the one that send uses, or create one: rmqtx ledger init',
    },
  );
}

async function ensureSchema({ schema, dialect }: Database, sql: Sql): Promise<void> {
  if (schema === undefined) return;
  const found = await sql.rows('SELECT 1 FROM information_schema.schemata WHERE schema_name = ?', [schema]);
  if (found.length === 0) await sql.run(`CREATE SCHEMA IF NOT EXISTS ${identifier(schema, dialect.name)}`);
}

/** Brings the ledger to the current format. It writes nothing unless there is something to do. */
export async function migrate(
  db: Database,
  create: boolean,
  steps = ledgerSteps(db.dialect),
): Promise<Identity> {
  const found = await readMeta(db);
  if (found === undefined && !create) throw noLedger(db.location, db.schema);
  if (found?.format === FORMAT) return { id: found.id, created: false };

  const newId = randomBytes(8).toString('hex').toUpperCase();
  let id = newId;
  try {
    await db.changeSchema(async (sql) => {
      // Another process may have got here first.
      const meta = await readMeta(db, sql);
      id = meta?.id ?? newId;
      if (meta?.format === FORMAT) return;
      if (meta === undefined) await ensureSchema(db, sql);
      await runSteps(db, sql, steps);
      if (meta === undefined) await sql.run('INSERT INTO rmqtx_meta VALUES (1, ?, ?, 1)', [FORMAT, id]);
      else await sql.run('UPDATE rmqtx_meta SET format = ?', [FORMAT]);
    });
  } catch (cause) {
    if (found === undefined || !hasCode(cause, 'PERMISSION_DENIED')) throw cause;
    const message = `the ledger has format ${found.format}, and this account may not upgrade it: ${cause.message}`;
    throw new RmqtxError('PERMISSION_DENIED', message, {
      hint: "have the tables' owner run rmqtx ledger init, or apply the output of: rmqtx ledger schema",
      cause,
    });
  }
  return { id, created: id === newId };
}
