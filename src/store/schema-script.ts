import type { Dialect } from '../db/database.js';
import { identifier, qualify, validateSchema } from '../db/dialects.js';
import { FORMAT, ledgerSteps } from './schema.js';
import type { Step } from './schema-steps.js';

/** The database draws the id, so that one script run in two places makes two different ledgers. */
const RANDOM_ID: Readonly<Record<Dialect['name'], string>> = {
  sqlite: 'hex(randomblob(8))',
  postgres: 'upper(substr(md5(gen_random_uuid()::text), 1, 16))',
  mysql: 'hex(random_bytes(8))',
};

/** The step's `needs` and `lacks`, for the server to test. */
function conditionOf({ needs, lacks }: Step, dialect: Dialect['name'], schema: string | undefined): string {
  const current = dialect === 'mysql' ? '= DATABASE()' : '= ANY (current_schemas(false))';
  const exists = (name: string): string => {
    const [table, column] = name.split('.');
    return `EXISTS (SELECT 1 FROM information_schema.columns WHERE table_schema ${schema ? `= '${schema}'` : current}
    AND table_name = '${table}'${column ? ` AND column_name = '${column}'` : ''})`;
  };
  return [needs && exists(needs), lacks && `NOT ${exists(lacks)}`].filter(Boolean).join('\n  AND ');
}

/** Steps as statements for the database's own client. Running them again changes nothing. */
export function scriptOf(steps: readonly Step[], { name }: Dialect, schema?: string): string[] {
  const written = new Set<string>();
  return steps.flatMap((step) => {
    const sql = qualify(step.sql.trim(), schema, name);
    if (step.needs === undefined) {
      if (written.has(sql)) return [];
      written.add(sql);
      return [sql];
    }
    // SQLite has no conditions, and no rights either: rmqtx upgrades the file itself.
    if (name === 'sqlite') return [];
    const condition = conditionOf(step, name, schema);
    if (name === 'postgres') return [`DO $$ BEGIN IF ${condition}\nTHEN ${sql}; END IF; END $$`];
    const chosen = `SET @rmqtx_step = IF(${condition},\n  '${sql.replaceAll("'", "''")}', 'DO 0')`;
    // One entry, since the three must share a session.
    return [`${chosen};\nPREPARE rmqtx_step FROM @rmqtx_step;\nEXECUTE rmqtx_step`];
  });
}

/** Statements that make an empty ledger of the current format, or upgrade an older one. */
export function schemaStatements(dialect: Dialect, schema?: string): string[] {
  const { name } = dialect;
  validateSchema(schema, name);
  const identity = `INSERT INTO rmqtx_meta
SELECT 1 AS id, ${FORMAT} AS format, ${RANDOM_ID[name]} AS ledger_id, 1 AS attempt FROM (SELECT 1 AS one) single_row
WHERE NOT EXISTS (SELECT 1 FROM rmqtx_meta)`;
  const upgraded =
    name === 'sqlite' ? [] : [{ sql: `UPDATE rmqtx_meta SET format = ${FORMAT} WHERE format < ${FORMAT}` }];
  const script = [
    ...(schema === undefined ? [] : [`CREATE SCHEMA IF NOT EXISTS ${identifier(schema, name)}`]),
    ...scriptOf([...ledgerSteps(dialect), { sql: identity }, ...upgraded], dialect, schema),
  ];
  if (name === 'sqlite') return ['PRAGMA journal_mode = WAL', ...script];
  // psql goes on after an error, and would mark a half-upgraded ledger as whole.
  return name === 'postgres' ? ['BEGIN', ...script, 'COMMIT'] : script;
}
