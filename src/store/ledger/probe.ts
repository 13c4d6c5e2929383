import { RmqtxError } from '../../model/errors.js';
import { FORMAT } from '../schema.js';
import type { Ledger } from './ledger.js';

/** Throws unless events can be read and a change made durable, in the very ledger that was opened. */
export async function probeLedger({ db, events, id }: Ledger): Promise<void> {
  await events.select('LIMIT 1', []);
  // SQLite skips a write that changes nothing, which would hide a full disk. An unused attempt id costs nothing.
  const changed = await db.transaction((tx) =>
    tx.run('UPDATE rmqtx_meta SET next_attempt_id = next_attempt_id + 1 WHERE ledger_id = ? AND format = ?', [
      id,
      FORMAT,
    ]),
  );
  if (changed === 1) return;
  throw new RmqtxError('LEDGER_FORMAT', `the ledger at ${db.location} has been replaced or upgraded`, {
    hint: 'restart the daemon, with the version of rmqtx that the senders use',
  });
}
