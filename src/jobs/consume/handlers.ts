import { isUtf8 } from 'node:buffer';
import type { Database } from '../../db/database.js';
import { prepareUserSql } from '../../db/user-sql.js';
import { fieldsOf, stringOf, textOf } from '../../input/json-text.js';
import { RmqtxError } from '../../model/errors.js';
import { businessWork } from '../business-sql.js';
import { runCommand, type UserCommand } from '../exec.js';
import type { Handler } from './types.js';

/** The fields of a body that is a JSON object, as `send --file` binds a row's: text, with exact digits. */
function columnsIn(body: Buffer): Record<string, string | null> | undefined {
  const text = isUtf8(body) ? body.toString().trim() : '';
  if (!text.startsWith('{')) return undefined;
  try {
    JSON.parse(text);
  } catch {
    return undefined;
  }
  const fields = fieldsOf(text);
  const columns: Record<string, string | null> = Object.create(null);
  for (let at = 0; at < fields.length; at += 2) {
    columns[stringOf(fields[at] as string)] = textOf(fields[at + 1] as string);
  }
  return columns;
}

export async function sqlHandler(db: Database, sql: string): Promise<Handler> {
  const statements = await prepareUserSql(db, '--sql', sql, 'change');
  const readsFields = statements.some(({ names }) => names.some((name) => name !== 'key' && name !== 'body'));
  return {
    kind: 'transactional',
    handle: (event, tx) =>
      businessWork(statements, { event, columns: readsFields ? columnsIn(event.body) : undefined })(tx),
  };
}

export function execHandler(command: UserCommand, concurrency?: number): Handler {
  return {
    kind: 'external',
    concurrency,
    async handle(event) {
      const code = await runCommand(command, event);
      if (code !== 0) throw new RmqtxError('FAILED', `the command exited with ${code}`);
    },
  };
}
