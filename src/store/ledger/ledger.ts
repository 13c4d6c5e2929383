import { resolve } from 'node:path';
import type { Database } from '../../db/database.js';
import { openDatabase } from '../../db/open.js';
import { hasCode } from '../../model/errors.js';
import { type Clock, systemClock } from '../../util/clock.js';
import { migrate, noLedger, readMeta } from '../migrate.js';
import { FORMAT } from '../schema.js';
import { Catalog } from './catalog.js';
import { Events } from './events.js';
import { Writer } from './writer.js';

/** The only arbiter of what was decided. */
export interface Ledger {
  /** 16 hex digits, part of every marker. */
  readonly id: string;
  /** The producer group that belongs to this ledger. */
  readonly group: string;
  /** Whether opening it created it. */
  readonly created: boolean;
  /** Whether opening it brought it from an older format. */
  readonly upgraded: boolean;
  readonly db: Database;
  readonly catalog: Catalog;
  readonly events: Events;
  readonly writer: Writer;
}

/** With `create`, the ledger is made or upgraded now. Otherwise an older one is upgraded by its first write. */
export async function ledgerOn(given: Database, create: boolean, clock: Clock): Promise<Ledger> {
  const found = await readMeta(given);
  const { id, created } =
    found && (found.format === FORMAT || !create)
      ? { ...found, created: false }
      : await migrate(given, create);
  const isOld = found !== undefined && found.format < FORMAT;
  const db = isOld && !create ? await (await import('../format-1.js')).upgradedOnWrite(given) : given;
  const catalog = new Catalog(db);
  await catalog.refresh();
  const events = new Events(db, catalog);
  const group = `rmqtx-${id.toLowerCase()}`;
  return {
    id,
    group,
    created,
    upgraded: isOld && create,
    db,
    catalog,
    events,
    writer: new Writer(db, events, clock),
  };
}

export interface LedgerPlace {
  /** A SQLite file, or a postgres:// or mysql:// URL. */
  readonly ledger: string;
  /** On a server, the schema of the ledger's tables. Default: the connection's. */
  readonly ledgerSchema?: string;
}

/** Close it through `ledger.db`. */
export async function openLedger(
  place: LedgerPlace | string,
  create: boolean,
  clock: Clock = systemClock,
): Promise<Ledger> {
  const { ledger, ledgerSchema }: LedgerPlace = typeof place === 'string' ? { ledger: place } : place;
  const db = await openDatabase(ledger, { create, schema: ledgerSchema }, clock).catch((error: unknown) => {
    throw hasCode(error, 'LEDGER_NOT_FOUND') ? noLedger(resolve(ledger)) : error;
  });
  try {
    return await ledgerOn(db, create, clock);
  } catch (error) {
    await db.close();
    throw error;
  }
}
