import { RmqtxError } from '../../model/errors.js';
import type { Driver } from '../server/driver.js';

const NAME = '(?:`([^`]+)`|([\\p{L}\\p{N}_$]+))';
const WRITE = new RegExp(
  `^\\s*(?:insert|replace|update|delete)\\s+(?:(?:low_priority|high_priority|quick|ignore|into|from)\\s+)*(?:${NAME}\\.)?${NAME}`,
  'imu',
);

const ENGINE_WITHOUT_ROLLBACK = `SELECT t.engine FROM information_schema.tables t
  JOIN information_schema.engines e ON e.engine = t.engine
  WHERE t.table_schema = COALESCE(?, DATABASE()) AND t.table_name = ? AND e.transactions <> 'YES'`;

/** A batch may run again after a rollback, which such a table ignores: stock would be deducted twice. */
export async function refuseWriteWithoutRollback(driver: Pick<Driver, 'query'>, sql: string): Promise<void> {
  const [, quotedSchema, schema, quotedTable, table = quotedTable] = WRITE.exec(sql) ?? [];
  if (table === undefined) return;
  const { rows } = await driver.query(ENGINE_WITHOUT_ROLLBACK, [quotedSchema ?? schema ?? null, table]);
  if (rows.length === 0) return;
  throw new RmqtxError('BAD_INPUT', `table ${table} uses ${rows[0]?.[0]}, which cannot roll a change back`, {
    hint: `convert it: ALTER TABLE ${table} ENGINE = InnoDB`,
  });
}
