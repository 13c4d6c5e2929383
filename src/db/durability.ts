import type { Database, Dialect } from './database.js';

/** What only a server's administrator can set, and what it must be for a commit to survive a power cut. */
const REQUIRED: Readonly<Record<Dialect['name'], readonly [name: string, value: string, sql: string][]>> = {
  sqlite: [],
  postgres: [['fsync', 'on', `SELECT current_setting('fsync')`]],
  mysql: [['innodb_flush_log_at_trx_commit', '1', 'SELECT @@innodb_flush_log_at_trx_commit']],
};

export interface WeakSetting {
  readonly name: string;
  readonly actual: string;
  readonly wanted: string;
}

export async function weakSettings(db: Database): Promise<WeakSetting[]> {
  const weak: WeakSetting[] = [];
  for (const [name, wanted, sql] of REQUIRED[db.dialect.name]) {
    const actual = String((await db.rows(sql))[0]?.[0]);
    if (actual !== wanted) weak.push({ name, actual, wanted });
  }
  return weak;
}
