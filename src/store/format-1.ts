import type { Database } from '../db/database.js';
import { hasCode } from '../model/errors.js';
import { migrate } from './migrate.js';
import { ledgerSteps, ledgerTables } from './schema.js';

/** Tables whose rows the upgrade moves, as queries over format 1. */
const MOVED: Readonly<Record<string, string>> = {
  rmqtx_sightings: 'SELECT * FROM rmqtx_sightings WHERE attempt <> 0',
  rmqtx_foreign: `SELECT topic_id, business_key, queue_ref, queue_offset, stored_ms, NULLIF('', '') AS tag
    FROM rmqtx_sightings WHERE attempt = 0`,
};

/** A table and its alias. Our SQL has keywords in upper case. */
const SOURCE = /(\bFROM|\bJOIN|,)\s+(rmqtx_\w+)\b(?!\.)(\s+[a-z]\w*)?/g;
const COLUMN = /^ +([a-z]\w*) (\w+)/gm;

/** For each table that the upgrade would change or create, a query that gives the rows it would then hold. */
async function upgradedViews(db: Database): Promise<Map<string, string>> {
  const values = new Map(ledgerSteps(db.dialect).map(({ lacks, value }) => [lacks, value]));
  const views = new Map(Object.entries(MOVED));
  for (const definition of ledgerTables(db.dialect)) {
    const table = /^CREATE TABLE IF NOT EXISTS (\w+)/.exec(definition)?.[1];
    if (table === undefined) continue;
    const present = await db.columnsOf(table);
    if (table === 'rmqtx_foreign' && present.length > 0)
      for (const moved of Object.keys(MOVED)) views.delete(moved);
    const columns = [...definition.matchAll(COLUMN)] as unknown as [string, string, string][];
    if (table in MOVED || columns.every(([, name]) => present.includes(name))) continue;
    const cells = columns.map(([, name, type]) => {
      const value = present.includes(name) ? name : (values.get(`${table}.${name}`) ?? 'NULL');
      const isUntyped = db.dialect.name === 'postgres' && (value === 'NULL' || present.length === 0);
      return `${isUntyped ? `NULL::${type}` : present.length === 0 ? 'NULL' : value} AS ${name}`;
    });
    views.set(table, `SELECT ${cells.join()} FROM ${present.length > 0 ? table : 'rmqtx_meta WHERE 1 = 0'}`);
  }
  return views;
}

/**
 * A ledger of format 1 that reads as the current one, and is upgraded before its first write. So a command that only
 * looks needs no right to change tables, and doesn't stop the older processes that still use the ledger.
 */
export async function upgradedOnWrite(db: Database): Promise<Database> {
  let views = await upgradedViews(db);
  let upgraded = false;
  const upgrade = async (): Promise<void> => {
    await migrate(db, false);
    views = new Map();
    upgraded = true;
  };
  const throughViews = (sql: string): string =>
    sql.replace(SOURCE, (text, word: string, table: string, alias = ` ${table}`) =>
      views.has(table) ? `${word} (${views.get(table)}) AS ${alias.trim()}` : text,
    );
  const own: Partial<Database> = {
    async rows(sql, params, hint) {
      try {
        return await db.rows(throughViews(sql), params, hint);
      } catch (error) {
        if (views.size === 0 || !hasCode(error, 'DATABASE_ERROR')) throw error;
        // Another process may have upgraded it.
        views = await upgradedViews(db);
        return db.rows(throughViews(sql), params, hint);
      }
    },
    async run(sql, params, hint) {
      // A backup names no table, and should copy the ledger as it is.
      if (!upgraded && sql.includes('rmqtx_')) await upgrade();
      return db.run(sql, params, hint);
    },
    insert: (rows) => (upgraded ? db.insert(rows) : upgrade().then(() => db.insert(rows))),
    transaction: (work, use) =>
      upgraded ? db.transaction(work, use) : upgrade().then(() => db.transaction(work, use)),
  };
  return new Proxy(db, {
    get(_, name: keyof Database) {
      const member = own[name] ?? db[name];
      return typeof member === 'function' ? member.bind(db) : member;
    },
  });
}
