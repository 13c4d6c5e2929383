import type { Direct } from '../../broker/cluster.js';
import { weakSettings } from '../../db/durability.js';
import { checkSqliteIntegrity } from '../../db/sqlite/integrity.js';
import { findCheckers } from '../../inspect/checkers.js';
import { HELD } from '../../model/state.js';
import type { Ledger } from '../../store/ledger/ledger.js';
import type { Clock } from '../../util/clock.js';
import { checkSkew, type Diagnosis, examine, fail, ok, open, span, warn } from './diagnosis.js';

/** A running sender has settled an event long before this. */
const OVERDUE_MS = 30_000;

export interface LedgerHealth {
  readonly diagnoses: Diagnosis[];
  /** Whether events wait for a checker. */
  readonly overdue: boolean;
}

export async function checkLedger({ db, events }: Ledger, clock: Clock): Promise<LedgerHealth> {
  const diagnoses: Diagnosis[] = [];
  if (db.dialect.name === 'sqlite') {
    await checkSqliteIntegrity(db);
    diagnoses.push(ok('ledger', `${db.location} passes a full integrity check`));
  } else {
    diagnoses.push(ok('ledger', `${db.location} answers`));
    diagnoses.push(await checkSkew("the ledger's database", () => db.nowMs(), clock));
  }
  for (const { name, actual, wanted } of await weakSettings(db)) {
    const detail = `with ${name} = ${actual}, a power cut can undo decisions whose messages were delivered`;
    diagnoses.push(fail('durability', detail, `set ${name} = ${wanted} on the database server`));
  }
  const nowMs = await db.nowMs();
  let overdue = false;
  const waiting = [...(await events.backlog())].flatMap(([state, { count, oldestStartedMs = nowMs }]) => {
    const ageMs = nowMs - oldestStartedMs;
    // Only the user can decide these, so no wait makes them settle.
    const isHeld = HELD.includes(state);
    if (count === 0 || (state !== 'held' && ageMs < OVERDUE_MS)) return [];
    overdue ||= !isHeld;
    const hint = isHeld ? 'decide them with rmqtx resolve' : 'rmqtx check-daemon settles them';
    const detail = `${count} ${state}; the oldest started ${span(ageMs)} ago`;
    return open('backlog', detail, `${hint}; rmqtx reconcile lists them`);
  });
  diagnoses.push(...(waiting.length > 0 ? waiting : [ok('backlog', 'no event is held or overdue')]));
  return { diagnoses, overdue };
}

export function checkCheckers(
  direct: Direct,
  brokers: readonly string[],
  groups: readonly string[],
  overdue: boolean,
): Promise<Diagnosis[]> {
  const look = async (): Promise<Diagnosis[]> => {
    const { checkers, gaps } = await findCheckers(direct, brokers, groups);
    return groups.map((group) => {
      const gap = gaps.find((each) => each.group === group);
      const online = checkers.filter((each) => each.group === group).length;
      if (gap === undefined) return ok('checker', `${online} online for group ${group}`);
      return (overdue ? fail : warn)(
        'checker',
        `no checker of group ${group} is online on ${gap.brokers.join(', ')}${overdue ? ', and events are waiting' : ''}`,
        'keep rmqtx check-daemon or the service running: a half that nobody answers for is discarded',
      );
    });
  };
  return examine('checker', look, 'whether a checker is online is unknown');
}
