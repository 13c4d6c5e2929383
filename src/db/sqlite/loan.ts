import type Driver from 'better-sqlite3';
import type { LoanGuard, Method } from '../loan.js';

const SHAPING = ['pluck', 'raw', 'expand', 'safeIntegers', 'bind', 'columns'];
const TEMPORARY = `SELECT type, name FROM temp.sqlite_schema WHERE type <> 'index' AND name NOT LIKE 'sqlite%'`;

/** The connection for users' code, and a way to clear up what that left on it. */
export function lendSqlite(
  real: Driver.Database,
  guard: LoanGuard,
): { connection: Driver.Database; clearUp(): void } {
  const iterators: Iterator<unknown>[] = [];
  let created = false;
  const requireOpen = (): void => {
    guard.requireLive();
    // After INSERT OR ROLLBACK, the next statement would commit on its own.
    if (!real.inTransaction) throw new Error('the transaction was rolled back');
  };
  const exec = (sql: string): Driver.Database => {
    requireOpen();
    created ||= /\bcreate\b/i.test(sql);
    real.exec(guard.translate(sql));
    return connection;
  };
  const prepare = (sql: string): Driver.Statement => {
    const isControl = guard.isControl(sql);
    created ||= /\bcreate\b/i.test(sql);
    const statement = real.prepare(sql);
    const running =
      (name: 'run' | 'get' | 'all' | 'iterate'): Method =>
      (...params) => {
        requireOpen();
        const result = (isControl ? real.prepare(guard.translate(sql)) : statement)[name](...params);
        if (name === 'iterate') iterators.push(result as Iterator<unknown>);
        return result;
      };
    const own = {
      run: running('run'),
      get: running('get'),
      all: running('all'),
      iterate: running('iterate'),
    };
    return guard.wrap(statement, own, SHAPING);
  };
  const pragma = (source: string, options?: Driver.PragmaOptions): unknown => {
    guard.translate(`PRAGMA ${source}`);
    return real.pragma(source, options);
  };
  // The driver's own takes a savepoint while a transaction is open, and would begin a new one after it.
  const transaction = (work: Method): Method => {
    const inner = real.transaction(work);
    const call = function (this: unknown, ...args: unknown[]): unknown {
      requireOpen();
      return inner.apply(this, args);
    };
    return Object.assign(call, { default: call, deferred: call, immediate: call, exclusive: call });
  };
  const connection = guard.wrap(real, { exec, prepare, pragma, transaction }, []);
  const clearUp = (): void => {
    // An open iterator keeps the connection busy.
    for (const iterator of iterators) iterator.return?.();
    if (!created) return;
    for (const [type, name] of real.prepare(TEMPORARY).raw().all() as [string, string][]) {
      real.exec(`DROP ${type} IF EXISTS temp."${name.replaceAll('"', '""')}"`);
    }
  };
  return { connection, clearUp };
}
