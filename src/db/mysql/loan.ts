import type mysql from 'mysql2';
import type { LoanGuard, Method } from '../loan.js';

const HARMLESS = ['escape', 'escapeId', 'format', 'ping', 'unprepare'];

/** The connection for users' code, in the library's promise style. */
export function lendMysql(real: mysql.Connection, guard: LoanGuard): unknown {
  /** A method in the library's callback style, whose refusals and failures reach the callback. */
  const reporting =
    (method: Method): Method =>
    (...args) => {
      const at = args.findIndex((arg) => typeof arg === 'function');
      if (at === -1) return method(...args);
      const callback = args[at] as Method;
      const heard: Method = (error, ...results) => {
        if (error) guard.onFailure(error);
        return callback(error, ...results);
      };
      try {
        return method(...args.with(at, heard));
      } catch (error) {
        return process.nextTick(callback, error);
      }
    };
  const textOf = (given: unknown): string =>
    typeof given === 'string' ? given : (given as mysql.QueryOptions).sql;
  const sending = (name: 'query' | 'execute'): Method =>
    reporting((given, ...rest) => {
      const sql = guard.translate(textOf(given));
      if (sql === textOf(given)) return (real[name] as Method).call(real, given, ...rest);
      // A savepoint can't be a prepared statement.
      return real.query(sql, rest.find((arg) => typeof arg === 'function') as () => void);
    });
  const prepare = reporting((given, callback) => {
    if (guard.isControl(textOf(given)))
      throw new TypeError('transaction control cannot be prepared; use query()');
    return real.prepare(given as string, (error, statement) => {
      const execute = reporting((...args) => {
        guard.requireLive();
        return (statement.execute as Method).apply(statement, args);
      });
      (callback as Method)(error, statement && guard.wrap(statement, { execute }, ['close']));
    });
  });
  const query = sending('query');
  const own = {
    query,
    execute: sending('execute'),
    prepare,
    beginTransaction: (callback: unknown) => query('BEGIN', callback),
    commit: (callback: unknown) => query('COMMIT', callback),
    rollback: (callback: unknown) => query('ROLLBACK', callback),
    // Code that was written for a pool gives its connection back.
    release: () => {},
    promise: () => real.promise.call(connection),
  };
  const connection: mysql.Connection = guard.wrap(real, own, HARMLESS);
  return own.promise();
}
