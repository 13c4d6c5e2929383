import { RmqtxError } from '../../model/errors.js';
import type { Database } from '../database.js';

/** Reads every page, index and constraint of a SQLite file. Throws LEDGER_CORRUPT. */
export async function checkSqliteIntegrity(db: Database): Promise<void> {
  const problems = (await db.rows<[string]>('PRAGMA integrity_check(3)')).join('; ');
  if (problems === 'ok') return;
  throw new RmqtxError('LEDGER_CORRUPT', `${db.location} is damaged: ${problems.replaceAll('\n', ' ')}`, {
    hint: 'stop its senders and daemons, keep the file, and restore a backup',
  });
}
