import { EventEmitter } from 'node:events';
import { quote, RmqtxError } from '../model/errors.js';
import type { Clock } from '../util/clock.js';
import { WORK_SAVEPOINT } from './batch.js';
import type { Dialect, Loan, LoanTerms, Sql } from './database.js';
import { splitSql } from './user-sql.js';

const OUR_MODE = String.raw`(?:[\s,]+(?:isolation\s+level\s+read\s+committed|read\s+write))`;
const BEGIN = new RegExp(
  String.raw`^(?:begin(?:\s+(?:deferred|immediate|exclusive))?(?:\s+(?:work|transaction))?|start\s+transaction)${OUR_MODE}*$`,
  'i',
);
const SET_OUR_MODE = new RegExp(String.raw`^set\s+transaction${OUR_MODE}+$`, 'i');
const COMMIT = /^(commit|end)(\s+(work|transaction))?$/i;
const ROLLBACK = /^(rollback|abort)(\s+(work|transaction))?$/i;
/** What no savepoint can stand for, such as another isolation level or COMMIT AND CHAIN. */
const OTHER_CONTROL =
  /^(begin|start|commit|end|abort|xa|rollback(?!(\s+\w+)?\s+to\b)|set\s+(\w+\s+)?transaction)\b/i;
/** A definition whose body has semicolons of its own, up to END. */
const OPENS_BODY = /^create\b(?:(?:\s+\w+)?\s+trigger\b.*\bbegin|.*\bbegin\s+atomic)\b/is;

/** What would reach beyond the transaction on each database, where nothing could undo it afterwards. */
const OUTLASTS: Readonly<Record<Dialect['name'], RegExp>> = {
  sqlite:
    /^(attach|detach|pragma\s+(?!(\w+\.)?(\w+$|(table|index|foreign_key)_(x?info|list|check)\b|foreign_keys\b)))/i,
  postgres: /^(prepare|deallocate|discard|listen|load)\b|^[^a-z(]/i,
  // Almost every other statement commits first, and a procedure may.
  mysql:
    /^(?![\s(]*(select|insert|update|delete|replace|with|values|table|do|show|explain|desc|describe|savepoint|release|rollback|(create|drop)\s+temporary\s+table|set(?!\s+(password|role|default|statement)\b|.*(autocommit|global|persist)[\s\x60.\w]*:?=))\b)/is,
};

function refusal(what: string): RmqtxError {
  return new RmqtxError('USAGE', `${what} cannot run on tx.connection, whose transaction belongs to rmqtx`, {
    hint: 'it could end that transaction or outlast it; use a connection of your own',
  });
}

export type Method = (...args: unknown[]) => unknown;

/** Stands between users' code and a transaction's connection, for the length of one piece of work. */
export class LoanGuard {
  /** Set when the deadline or the signal ended the loan. */
  takenAway = false;
  private ended = false;
  private depth = 0;
  private rolledBack = false;

  constructor(
    private readonly dialect: Dialect['name'],
    /** Hears of each statement that failed, even if the work catches the error. */
    readonly onFailure: (error: unknown) => void = () => {},
  ) {}

  /** Rejects if the work throws or outlasts its terms. Either way the loan is dead afterwards. */
  async run(
    work: (loan: Loan) => unknown,
    connection: unknown,
    sql: Sql,
    { withinMs, late, signal }: LoanTerms,
    clock: Clock,
  ): Promise<void> {
    const aborted = (): Error => new RmqtxError('ABORTED', 'the work was stopped', { cause: signal?.reason });
    if (signal?.aborted) throw aborted();
    const execute: Loan['execute'] = async (statement, values) => {
      this.requireLive();
      return sql.execute(statement, values);
    };
    const waiting = new AbortController();
    const wake = (): void => waiting.abort(null);
    signal?.addEventListener('abort', wake);
    try {
      await new Promise((resolve, reject) => {
        void clock.sleep(withinMs, waiting.signal).then(() => {
          if (this.ended) return;
          this.ended = true;
          this.takenAway = true;
          reject(signal?.aborted ? aborted() : late());
        });
        Promise.resolve(work({ connection, execute })).then(resolve, reject);
      });
    } finally {
      this.ended = true;
      signal?.removeEventListener('abort', wake);
      wake();
    }
    if (this.depth === 0 && !this.rolledBack) return;
    const what = this.rolledBack ? 'ran ROLLBACK without BEGIN' : 'ran BEGIN without COMMIT';
    throw new RmqtxError('USAGE', `the work ${what}, so all of it was undone`, {
      hint: 'await each transaction that it starts; to give the work up, throw',
    });
  }

  requireLive(): void {
    if (!this.ended) return;
    throw new RmqtxError('ABORTED', 'tx was used after its work had ended or run out of time', {
      hint: 'await every statement, and do not keep tx or its connection',
    });
  }

  /** The SQL to run for the user's: BEGIN, COMMIT and ROLLBACK become savepoints. Throws for what can't run. */
  translate(sql: string): string {
    this.requireLive();
    let { depth, rolledBack } = this;
    const savepoint = (level: number): string => `SAVEPOINT rmqtx_user_${level}`;
    const statements = this.statementsIn(sql).map(({ text, control }) => {
      if (control === undefined) return text;
      if (BEGIN.test(control)) return savepoint(++depth);
      if (SET_OUR_MODE.test(control)) return 'SELECT 1';
      if (COMMIT.test(control) && depth > 0) return `RELEASE ${savepoint(depth--)}`;
      if (!ROLLBACK.test(control)) throw refusal(quote(control));
      if (depth > 0) return `ROLLBACK TO ${savepoint(depth--)}`;
      rolledBack = true;
      return `ROLLBACK TO ${WORK_SAVEPOINT}`;
    });
    this.depth = depth;
    this.rolledBack = rolledBack;
    return statements.join(';');
  }

  /** For SQL that is prepared now and run later: whether each run needs `translate`. Throws for what can't run. */
  isControl(sql: string): boolean {
    this.requireLive();
    return this.statementsIn(sql).some(({ control }) => control !== undefined);
  }

  /**
   * A driver's object as users' code sees it: `own` members replace its own, `allowed` methods work while the loan
   * lasts, and the rest are refused. Listeners and assignments stay with the copy.
   */
  wrap<Target extends object>(
    target: Target,
    own: Record<string, unknown>,
    allowed: readonly string[],
  ): Target {
    let events: EventEmitter | undefined;
    const forward =
      (name: string, method: Method): Method =>
      (...args) => {
        let receiver: object = target;
        if (name in EventEmitter.prototype) receiver = events ??= new EventEmitter();
        else if (allowed.includes(name)) this.requireLive();
        else throw refusal(`${name}()`);
        const result = method.apply(receiver, args);
        return result === receiver ? wrapped : result;
      };
    const wrapped: Target = new Proxy(target, {
      get(_, name) {
        if (Object.hasOwn(own, name)) return own[name as string];
        const value = Reflect.get(target, name);
        const isMethod = typeof value === 'function' && !(name in Object.prototype) && name !== 'Promise';
        return isMethod ? forward(String(name), value as Method) : value;
      },
      set: (_, name, value) => Reflect.set(own, name, value),
    });
    return wrapped;
  }

  private statementsIn(sql: string): { text: string; control?: string }[] {
    let inBody = false;
    return splitSql(sql, this.dialect).map(({ text, code }) => {
      if (inBody) inBody = !/^end$/i.test(code);
      else if (OTHER_CONTROL.test(code)) return { text, control: code };
      else if (code !== '' && OUTLASTS[this.dialect].test(code)) throw refusal(quote(code));
      else inBody = OPENS_BODY.test(code) && !/\batomic\s+end$/i.test(code);
      return { text };
    });
  }
}
