import { existsSync } from 'node:fs';
import { link, mkdtemp, open, rm, stat, writeFile } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import type { Dialect } from '../../db/database.js';
import { messageOf, RmqtxError } from '../../model/errors.js';
import { type Ledger, openLedger } from './ledger.js';

export interface Backup {
  readonly file: string;
  readonly events: number;
  readonly bytes: number;
}

const OWN_TOOL = {
  postgres: 'pg_dump --format=custom --file=FILE DATABASE',
  mysql: 'mysqldump --single-transaction --result-file=FILE DATABASE',
} as const;

export function refuseServerBackup({ name }: Dialect): void {
  if (name === 'sqlite') return;
  throw new RmqtxError('UNSUPPORTED', `a ${name} ledger is backed up with the database's own tool`, {
    hint: `take the ledger and your business tables in one snapshot: ${OWN_TOOL[name]}`,
  });
}

/** Copies one snapshot of a SQLite ledger, while others write to it. The file appears whole or not at all. */
export async function backUp({ db }: Ledger, path: string): Promise<Backup> {
  refuseServerBackup(db.dialect);
  const file = resolve(path);
  // SQLite would replay an old journal into the copy.
  const taken = ['', '-wal', '-journal'].map((suffix) => file + suffix).find(existsSync);
  if (taken !== undefined) {
    throw new RmqtxError('USAGE', `${taken} exists, and a backup never overwrites`, {
      hint: 'name a new file',
    });
  }
  const unwritable = (cause: unknown): never => {
    throw new RmqtxError('USAGE', `cannot write ${file}: ${messageOf(cause)}`, {
      hint: 'name a new file in a folder that exists, that you may write to, and that allows hard links',
      cause,
    });
  };
  const folder = await mkdtemp(join(dirname(file), '.rmqtx-backup-')).catch(unwritable);
  try {
    const draft = join(folder, basename(file));
    // The copy holds every payload, so it is no more readable than the ledger.
    await writeFile(draft, '', { mode: ((await stat(db.location)).mode & 0o666) | 0o600 });
    await db.run('VACUUM INTO ?', [draft]);
    const events = await finish(draft);
    await sync(draft);
    // Unlike a rename, a link fails if the name has been taken meanwhile.
    await link(draft, file).catch(unwritable);
    await sync(dirname(file));
    return { file, events, bytes: (await stat(file)).size };
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/** Proves that the copy opens as a ledger, and counts its events. */
async function finish(path: string): Promise<number> {
  const { db } = await openLedger(path, false);
  try {
    // The copy doesn't inherit the journal mode, without which a restored ledger's readers would block its writers.
    await db.rows('PRAGMA journal_mode = WAL');
    const [[count] = [0]] = await db.rows<[number]>('SELECT COUNT(*) FROM rmqtx_events');
    return count;
  } finally {
    await db.close();
  }
}

async function sync(path: string): Promise<void> {
  const handle = await open(path);
  await handle.sync().finally(() => handle.close());
}
