import type { EndResult, HalfResult, Handle, Producer } from '../../broker/producer.js';
import type { Database } from '../../db/database.js';
import { RmqtxError } from '../../model/errors.js';
import type { Parent, SenderFault } from './role.js';

/** The same port, with some of its methods replaced. */
export function overriding<Port extends object>(port: Port, changes: Partial<Port>): Port {
  return new Proxy(port, {
    get: (target, name) => {
      const member: unknown = Reflect.get(Object.hasOwn(changes, name) ? changes : target, name);
      return typeof member === 'function' ? member.bind(target) : member;
    },
  });
}

export function lost(what: string): RmqtxError {
  return new RmqtxError('BROKER_UNREACHABLE', `the drill dropped ${what}`);
}

/** Fails the first request that the fault applies to, and reports every end that is answered. */
export function faultyProducer(producer: Producer, fault: SenderFault | undefined, parent: Parent): Producer {
  let armed = fault;
  const strikes = (candidate: SenderFault): boolean => {
    if (armed !== candidate) return false;
    armed = undefined;
    parent.tell({ kind: 'fault' });
    return true;
  };

  const watched = (handle: Handle): Handle =>
    overriding(handle, {
      end(decision, done) {
        const failed = (what: string): EndResult => ({ kind: 'failed', error: lost(what) });
        if (decision === 'commit' && strikes('commit-lost')) {
          setImmediate(done, failed('the commit'));
          return;
        }
        handle.end(decision, (result) => {
          if (result.kind === 'failed') return done(result);
          parent.tell({ kind: 'ended', decision });
          done(decision === 'commit' && strikes('commit-reply-lost') ? failed("the commit's reply") : result);
        });
      },
    });

  return overriding(producer, {
    sendHalf: (half, done) =>
      producer.sendHalf(half, (result) => {
        if (result.kind !== 'stored') return done(result);
        const stored: HalfResult = { kind: 'stored', handle: watched(result.handle) };
        if (strikes('half-reply-lost')) done({ kind: 'uncertain', error: lost("the half's reply") });
        else if (strikes('stall')) void parent.resumed.then(() => done(stored));
        else done(stored);
      }),
  });
}

/** A database that refuses every request while `isDown` says so. */
export function faultyDatabase(db: Database, isDown: () => boolean): Database {
  const reach = <Result>(request: () => Promise<Result>): Promise<Result> =>
    isDown()
      ? Promise.reject(new RmqtxError('DATABASE_UNREACHABLE', 'the drill cut the ledger off'))
      : request();
  return overriding(db, {
    rows: (sql, params) => reach(() => db.rows(sql, params)),
    run: (sql, params) => reach(() => db.run(sql, params)),
    insert: (rows) => reach(() => db.insert(rows)),
    nowMs: () => reach(() => db.nowMs()),
    transaction: (work) => reach(() => db.transaction(work)),
  });
}
