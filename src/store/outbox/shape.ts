import type { Dialect } from '../../db/database.js';
import { identifier } from '../../db/dialects.js';
import { quote, RmqtxError } from '../../model/errors.js';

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
  /** The values for waiting, sent and failed (default: 0, 1, 2). */
  readonly statuses?: readonly string[];
}

/** The user's table as pieces of SQL. */
export interface OutboxSql {
  readonly table: string;
  readonly id: string;
  readonly bizId: string;
  readonly status: string;
  readonly retryCount: string;
  readonly order: string;
  readonly waiting: string;
  readonly sent: string;
  readonly failed: string;
  /** These give exact text. */
  readonly text: Readonly<Record<'id' | 'bizId' | 'topic' | 'key' | 'tag', string>>;
  /** The content as bytes; text is UTF-8. */
  readonly body: string;
  readonly bodyBytes: string;
}

function statusLiterals(statuses: readonly string[], dialect: Dialect['name']): string[] {
  if (
    new Set(statuses).size !== 3 ||
    statuses.length !== 3 ||
    !statuses.every((each) => /^-?[\p{L}\p{N}_]+$/u.test(each))
  ) {
    throw new RmqtxError('USAGE', `${quote(statuses.join())} is not three different status values`, {
      hint: 'give those for waiting, sent and failed, as in --statuses NEW,SENT,FAILED',
    });
  }
  // A server converts quoted digits to the column's type. SQLite converts bare ones, and a column may have no type.
  return statuses.map((each) => (dialect === 'sqlite' && /^(0|-?[1-9]\d*)$/.test(each) ? each : `'${each}'`));
}

const AS_BYTES: Readonly<Record<Dialect['name'], (column: string) => string>> = {
  sqlite: (column) => `CAST(${column} AS BLOB)`,
  postgres: (column) =>
    `CASE WHEN pg_typeof(${column}) = 'bytea'::regtype THEN ${column}::text::bytea ELSE convert_to(${column}::text, 'UTF8') END`,
  mysql: (column) =>
    `IF(CHARSET(${column}) = 'binary', CAST(${column} AS BINARY), CAST(CONVERT(${column} USING utf8mb4) AS BINARY))`,
};

export function outboxSql(shape: OutboxShape, dialect: Dialect['name']): OutboxSql {
  const { table = 'message_record', columns = {}, topic, statuses = ['0', '1', '2'] } = shape;
  const column = (role: OutboxRole): string => identifier(columns[role] ?? role, dialect);
  const tableName = table
    .split('.')
    .map((part) => identifier(part, dialect))
    .join('.');
  const text = (role: OutboxRole): string =>
    dialect === 'mysql'
      ? `CONVERT(${tableName}.${column(role)} USING utf8mb4) COLLATE utf8mb4_bin`
      : `CAST(${tableName}.${column(role)} AS TEXT)`;
  const optional = (role: OutboxRole): string => (columns[role] === undefined ? 'NULL' : text(role));
  const [waiting, sent, failed] = statusLiterals(statuses, dialect) as [string, string, string];
  const body = AS_BYTES[dialect](column('content'));
  return {
    table: tableName,
    id: column('id'),
    bizId: column('biz_id'),
    status: column('status'),
    retryCount: column('retry_count'),
    order: columns.order === undefined ? column('id') : `${column('order')}, ${column('id')}`,
    waiting,
    sent,
    failed,
    text: {
      id: text('id'),
      bizId: text('biz_id'),
      topic: topic === undefined ? text('topic') : 'NULL',
      key: optional('key'),
      tag: optional('tag'),
    },
    body,
    bodyBytes: `OCTET_LENGTH(${dialect === 'sqlite' ? column('content') : body})`,
  };
}
