import type { Dialect } from '../db/database.js';
import { inboxTables, inboxUpgrade } from './inbox/schema.js';
import { eventTables, eventUpgrade } from './ledger/schema.js';
import { sightingTables, sightingUpgrade } from './schema-sightings.js';
import { createTable, type Step } from './schema-steps.js';

export { codes, IS_UNSETTLED } from './ledger/schema.js';

export const FORMAT = 2;

export function ledgerTables(dialect: Dialect): string[] {
  return [eventTables, sightingTables, inboxTables]
    .flatMap((tables) => tables(dialect))
    .map((sql) => sql.trim());
}

/** Brings an empty database, an older ledger or a half-made one to the current tables. */
export function ledgerSteps(dialect: Dialect): Step[] {
  return [
    ...[eventUpgrade, sightingUpgrade, inboxUpgrade].flatMap((upgrade) => upgrade(dialect)),
    ...ledgerTables(dialect).map(createTable),
  ];
}
