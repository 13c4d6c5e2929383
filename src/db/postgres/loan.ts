import type pg from 'pg';
import { WORK_SAVEPOINT } from '../batch.js';
import type { LoanGuard, Method } from '../loan.js';

/** What DISCARD ALL does, which can't run in a transaction. Behind a pooler, afterwards would be too late. */
const CLEAR_SESSION =
  'CLOSE ALL; SET SESSION AUTHORIZATION DEFAULT; RESET ROLE; RESET ALL; DISCARD TEMP; DISCARD SEQUENCES';

/** Statements that put back what others had set on a pooler's session, such as through its `connect_query`. */
function settingsFound(ours: readonly string[]): string {
  return `SELECT pg_backend_pid(), string_agg(format('SELECT set_config(%L, %L, false);', name, setting), '')
    FROM (SELECT name, setting FROM pg_settings WHERE source = 'session' AND name NOT LIKE 'transaction%'
      AND lower(name) <> ALL ('{${ours.join()}}') UNION ALL SELECT 'role', current_setting('role')) found`;
}

/** One piece of users' work on a PostgreSQL session. */
export class PostgresLoan {
  private restore = '';
  private lockedSession = false;

  constructor(
    private readonly client: pg.Client,
    private readonly pooled: boolean,
  ) {}

  /** Behind a pooler, returns the number of the session that the transaction got. */
  async start(quietSeconds: number, ourSettings: readonly string[]): Promise<number | undefined> {
    const text = `SET LOCAL idle_in_transaction_session_timeout = '${quietSeconds}s'; ${WORK_SAVEPOINT};
      ${this.pooled ? settingsFound(ourSettings) : ''}`;
    const results = (await this.client.query({ text, rowMode: 'array' })) as unknown as pg.QueryArrayResult[];
    const [sessionId, restore = ''] = results[2]?.rows[0] ?? [];
    this.restore = restore;
    return sessionId;
  }

  /** Our own settings are cleared with the work's, so `settings` makes them again. */
  async end(keep: boolean, settings: string): Promise<void> {
    // Deferred triggers must run while the work's settings still hold.
    const ending = keep ? 'SET CONSTRAINTS ALL IMMEDIATE' : `ROLLBACK TO ${WORK_SAVEPOINT}`;
    // A pooler's session may hold other clients' locks.
    const unlock = !this.pooled || this.lockedSession ? 'SELECT pg_advisory_unlock_all();' : '';
    await this.client.query(
      `${ending}; RELEASE ${WORK_SAVEPOINT}; ${CLEAR_SESSION}; ${unlock} ${this.restore} ${settings}`,
    );
  }

  connection(guard: LoanGuard): pg.Client {
    const send = async (given: string | pg.QueryConfig, values?: unknown[]): Promise<unknown> => {
      const config = typeof given === 'string' ? { text: given } : given;
      const text = guard.translate(config.text);
      this.lockedSession ||= /advisory_lock/i.test(text);
      // A named statement would stay on the session. Some query builders keep their fields in getters.
      const unnamed = Object.create(config, { text: { value: text }, name: { value: undefined } });
      return this.client.query(unnamed, values).catch((error: unknown) => {
        guard.onFailure(error);
        throw error;
      });
    };
    const query: Method = (given, ...rest) => {
      if ((given as Partial<pg.Submittable>).submit)
        throw new TypeError('tx.connection takes no cursor or stream');
      const callback = typeof rest.at(-1) === 'function' ? (rest.pop() as Method) : undefined;
      const result = send(given as string, rest[0] as unknown[]);
      return callback ? void result.then((value) => callback(null, value), callback) : result;
    };
    // Code that was written for a pool gives its client back.
    const own = { query, release: () => {} };
    return guard.wrap(this.client, own, [
      'escapeIdentifier',
      'escapeLiteral',
      'getTypeParser',
      'getTransactionStatus',
    ]);
  }
}
