import type { Command } from 'commander';
import type { Cluster } from '../../broker/cluster.js';
import type { Database, DatabaseOptions } from '../../db/database.js';
import type { Context } from '../../jobs/context.js';
import type { openContext } from '../../jobs/open.js';
import { hasCode } from '../../model/errors.js';
import type { Ledger } from '../../store/ledger/ledger.js';
import { systemClock } from '../../util/clock.js';
import { note } from './output.js';
import { DEFAULT_LEDGER, settingsOf } from './settings.js';

async function closing<Result>(
  opened: { close(): Promise<void> } | undefined,
  work: () => Promise<Result>,
): Promise<Result> {
  try {
    return await work();
  } finally {
    await opened?.close();
  }
}

/** Runs a command's work on its ledger and cluster. See `openContext` for `create`. */
export async function withContext<Result>(
  command: Command,
  work: (context: Context) => Promise<Result>,
  create?: Parameters<typeof openContext>[1],
): Promise<Result> {
  const context = await (await import('../../jobs/open.js')).openContext(settingsOf(command), create);
  if (context.ledger.created) note(`Created a ledger at ${context.ledger.db.location}`);
  return closing(context, () => work(context));
}

/** For work that needs only remoting: a proxy is left unopened when there is a name server. */
export async function withCluster<Result>(
  command: Command,
  work: (cluster: Cluster) => Promise<Result>,
  settings = settingsOf(command),
): Promise<Result> {
  const { openCluster } = await import('../../broker/open.js');
  const cluster = await openCluster(settings.namesrv ? { ...settings, endpoints: undefined } : settings);
  return closing(cluster, () => work(cluster));
}

async function ledgerOf(command: Command, create: boolean): Promise<Ledger> {
  return (await import('../../store/ledger/ledger.js')).openLedger(settingsOf(command), create);
}

/** Opens the ledger alone, so that it can be read while the broker is down. */
export async function withLedger<Result>(
  command: Command,
  work: (ledger: Ledger) => Promise<Result>,
  { create = false } = {},
): Promise<Result> {
  const ledger = await ledgerOf(command, create);
  return closing(ledger.db, () => work(ledger));
}

export function namesLedger(command: Command): boolean {
  return settingsOf(command).ledger !== DEFAULT_LEDGER;
}

/** Works without a ledger if there is none. By default, one that the user named must exist. */
export async function withAnyLedger<Result>(
  command: Command,
  work: (ledger: Ledger | undefined) => Promise<Result>,
  { mayBeMissing = !namesLedger(command) } = {},
): Promise<Result> {
  const ledger = await ledgerOf(command, false).catch((error: unknown) => {
    if (mayBeMissing && hasCode(error, 'LEDGER_NOT_FOUND')) return undefined;
    throw error;
  });
  return closing(ledger?.db, () => work(ledger));
}

/** Opens the user's own database, as given with --db. */
export async function withDatabase<Result>(
  location: string,
  options: DatabaseOptions,
  work: (db: Database) => Promise<Result>,
): Promise<Result> {
  const { openDatabase } = await import('../../db/open.js');
  const db = await openDatabase(location, options, systemClock);
  return closing(db, () => work(db));
}
