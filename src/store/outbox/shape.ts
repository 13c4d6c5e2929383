import type { Database, Dialect } from '../../db/database.js';
import { identifier } from '../../db/dialects.js';
import { type Statuses, statusesOf } from './statuses.js';

export const OUTBOX_ROLES = [
  'id',
  'biz_id',
  'topic',
  'content',
  'status',
  'retry_count',
  'key',
  'tag',
  'order',
] as const;
export type OutboxRole = (typeof OUTBOX_ROLES)[number];

export interface OutboxShape {
  /** `name` or `schema.name` (default: message_record). */
  readonly table?: string;
  /** The column that plays each role. The first six default to the role's name; `order` defaults to the id. */
  readonly columns?: Readonly<Partial<Record<OutboxRole, string>>>;
  /** The topic of every row, for a table without that column. */
  readonly topic?: string;
  /** The values for waiting, sent and parked (default: 0, 1, 2), then any others that mean finished. */
  readonly statuses?: readonly string[];
}

type TextRole = 'id' | 'biz_id' | 'topic' | 'key' | 'tag' | 'status';

/** The user's table as pieces of SQL. */
export interface OutboxSql extends Statuses {
  /** The same for every way of writing the table's name. */
  readonly name: string;
  readonly table: string;
  readonly id: string;
  readonly bizId: string;
  readonly status: string;
  readonly retryCount: string;
  readonly order: string;
  /** A column of the table, or of its alias, as exact text. Bytes are `\x` and hex digits. */
  text(role: TextRole, alias?: string): string;
  /** The content as bytes; text is UTF-8. */
  readonly body: string;
  readonly bodyBytes: string;
}

const AS_TEXT: Readonly<Record<Dialect['name'], (column: string) => string>> = {
  sqlite: (column) =>
    `IIF(typeof(${column}) = 'blob', '\\x' || lower(hex(${column})), CAST(${column} AS TEXT))`,
  postgres: (column) => `CAST(${column} AS TEXT)`,
  // A number's character set is binary too, until CONCAT makes text of it.
  mysql: (column) => `IF(CHARSET(CONCAT(${column})) = 'binary' AND HEX(${column}) NOT REGEXP '^([2-7].)*$',
    CONCAT('\\\\x', LOWER(HEX(${column}))), CONVERT(${column} USING utf8mb4)) COLLATE utf8mb4_bin`,
};

const AS_BYTES: Readonly<Record<Dialect['name'], (column: string) => string>> = {
  sqlite: (column) => `CAST(${column} AS BLOB)`,
  postgres: (column) =>
    `CASE WHEN pg_typeof(${column}) = 'bytea'::regtype THEN ${column}::text::bytea ELSE convert_to(${column}::text, 'UTF8') END`,
  mysql: (column) =>
    `IF(CHARSET(${column}) = 'binary', CAST(${column} AS BINARY), CAST(CONVERT(${column} USING utf8mb4) AS BINARY))`,
};

const DEFAULT_SCHEMA: Readonly<Record<Dialect['name'], string>> = {
  sqlite: `SELECT 'main' WHERE ? IS NOT NULL`,
  postgres: `SELECT n.nspname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relname = ? AND pg_table_is_visible(c.oid)`,
  mysql: 'SELECT DATABASE() FROM DUAL WHERE ? IS NOT NULL',
};

/** Two relays that wrote one table's name differently would each get a claim on it. */
async function plainName(db: Database, table: string): Promise<string> {
  const [schema, name] = table.split('.');
  if (name === undefined) return table.toLowerCase();
  const [found] = await db.rows<[string]>(DEFAULT_SCHEMA[db.dialect.name], [name]);
  return (found?.[0].toLowerCase() === schema?.toLowerCase() ? name : table).toLowerCase();
}

export async function outboxSql(db: Database, shape: OutboxShape): Promise<OutboxSql> {
  const { table = 'message_record', columns = {}, topic } = shape;
  const dialect = db.dialect.name;
  const column = (role: OutboxRole): string => identifier(columns[role] ?? role, dialect);
  const tableName = table
    .split('.')
    .map((part) => identifier(part, dialect))
    .join('.');
  const isAbsent = (role: TextRole): boolean =>
    role === 'topic'
      ? topic !== undefined
      : (role === 'key' || role === 'tag') && columns[role] === undefined;
  const body = AS_BYTES[dialect](column('content'));
  return {
    ...(await statusesOf(db, tableName, columns.status ?? 'status', shape.statuses)),
    name: await plainName(db, table),
    table: tableName,
    id: column('id'),
    bizId: column('biz_id'),
    status: column('status'),
    retryCount: column('retry_count'),
    order: columns.order === undefined ? column('id') : `${column('order')}, ${column('id')}`,
    text: (role, alias = tableName) =>
      isAbsent(role) ? 'NULL' : AS_TEXT[dialect](`${alias}.${column(role)}`),
    body,
    bodyBytes: `OCTET_LENGTH(${dialect === 'sqlite' ? column('content') : body})`,
  };
}

/** Only MySQL has tables that can't. */
export async function canRollBack(db: Database, table: string): Promise<boolean> {
  if (db.dialect.name !== 'mysql') return true;
  return !/\) ENGINE=(MyISAM|MEMORY|Aria)\b/i.test(
    String((await db.rows(`SHOW CREATE TABLE ${table}`))[0]?.[1]),
  );
}
