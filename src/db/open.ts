import type { Clock } from '../util/clock.js';
import type { Database, DatabaseOptions } from './database.js';
import { dialectAt, validateSchema } from './dialects.js';

/** Loads only the driver that the location needs. */
export async function openDatabase(
  location: string,
  options: DatabaseOptions,
  clock: Clock,
): Promise<Database> {
  const { name } = dialectAt(location);
  validateSchema(options.schema, name);
  if (name === 'sqlite') return (await import('./sqlite/database.js')).openSqlite(location, options, clock);
  const { openServer } = await import('./server/database.js');
  const { Driver } = await (name === 'postgres'
    ? import('./postgres/driver.js')
    : import('./mysql/driver.js'));
  return openServer(Driver, location, options, clock);
}
