import { randomBytes } from 'node:crypto';
import type { Database, Sql } from '../db/database.js';
import { RmqtxError } from '../model/errors.js';
import { MIGRATIONS } from './schema.js';

export interface Identity {
  readonly id: string;
  readonly created: boolean;
}

async function readMeta(db: Database, sql: Sql): Promise<{ format: number; id: string } | undefined> {
  if (!(await db.hasTable('rmqtx_meta', sql))) return undefined;
  const [row] = await sql.rows<[number, string]>('SELECT format, ledger_id FROM rmqtx_meta');
  return row && { format: row[0], id: row[1] };
}

export function noLedger(location: string): RmqtxError {
  return new RmqtxError('LEDGER_NOT_FOUND', `there is no ledger at ${location}`, {
    hint: 'point --ledger at the one that send uses, or create one: rmqtx ledger init',
  });
}

/** Brings the ledger to the current format. It writes nothing unless there is something to do. */
export async function migrate(db: Database, create: boolean, migrations = MIGRATIONS): Promise<Identity> {
  const refuseNewer = (format: number): void => {
    if (format <= migrations.length) return;
    throw new RmqtxError(
      'LEDGER_FORMAT',
      `the ledger at ${db.location} has format ${format}; this rmqtx reads up to ${migrations.length}`,
      { hint: 'upgrade rmqtx' },
    );
  };
  const found = await readMeta(db, db);
  if (found === undefined && !create) throw noLedger(db.location);
  refuseNewer(found?.format ?? 0);
  if (found?.format === migrations.length) return { id: found.id, created: false };

  let identity: Identity = { id: randomBytes(8).toString('hex').toUpperCase(), created: true };
  await db.changeSchema(async (sql) => {
    // Another process may have got here first.
    const meta = await readMeta(db, sql);
    refuseNewer(meta?.format ?? 0);
    for (const migration of migrations.slice(meta?.format ?? 0)) {
      for (const statement of migration(db.dialect)) await sql.run(statement);
    }
    if (meta === undefined) {
      await sql.run('INSERT INTO rmqtx_meta VALUES (1, ?, ?, 1)', [migrations.length, identity.id]);
    } else {
      await sql.run('UPDATE rmqtx_meta SET format = ?', [migrations.length]);
      identity = { id: meta.id, created: false };
    }
  });
  return identity;
}
