import { brokerNames } from '../../inspect/broker-names.js';
import { type Coverage, findCheckers, groupsOf } from '../../inspect/checkers.js';
import { asRmqtxError, type RmqtxError } from '../../model/errors.js';
import { COMMITTED, type State, UNSETTLED } from '../../model/state.js';
import { countByState, oldestUnsettled, type StateCounts } from '../../store/ledger/counts.js';
import type { Ledger } from '../../store/ledger/ledger.js';
import { bindCluster } from '../bind-cluster.js';
import type { Context } from '../context.js';

export interface LedgerStatus {
  readonly ledger: string;
  readonly atMs: number;
  readonly total: number;
  /** As in a report, this includes the `unsent` events: abandoned, with nobody told. */
  readonly unsettled: number;
  readonly unsent: number;
  readonly counts: StateCounts;
  readonly oldestUnsettled?: { topic: string; key: string; state: State; ageMs: number };
}

/** Events a second. */
export type Rates = Readonly<Record<'started' | 'committed' | 'rolledBack', number>>;

export interface Status extends LedgerStatus {
  /** Absent where the cluster doesn't tell: gRPC alone, or `brokerError`. */
  readonly coverage?: Coverage;
  readonly brokerError?: RmqtxError;
  /** Since the reading before, when watching. */
  readonly rates?: Rates;
}

/** Only the ledger's errors are thrown. */
export async function readStatus(context: Context): Promise<Status> {
  return { ...(await readLedger(context.ledger)), ...(await askBrokers(context)) };
}

/** One reading after another until stopped. A silent broker doesn't hold the ledger's readings back. */
export async function* watchStatus(
  context: Context,
  intervalMs: number,
  signal: AbortSignal,
): AsyncGenerator<Status> {
  const { ledger, clock } = context;
  let brokers: Awaited<ReturnType<typeof askBrokers>> = {};
  let asking: Promise<void> | undefined;
  let earlier: LedgerStatus | undefined;
  while (!signal.aborted) {
    asking ??= askBrokers(context).then((answer) => {
      brokers = answer;
      asking = undefined;
    });
    await Promise.race([asking, clock.sleep(250, signal)]);
    const startMs = clock.elapsedMs();
    const status = await readLedger(ledger);
    const costMs = clock.elapsedMs() - startMs;
    yield { ...status, ...brokers, rates: earlier && ratesBetween(earlier, status) };
    earlier = status;
    // Counting a large ledger must not take the database from the senders.
    await clock.sleep(Math.max(intervalMs - costMs, 3 * costMs), signal);
  }
}

export function ratesBetween(earlier: LedgerStatus, later: LedgerStatus): Rates {
  const seconds = Math.max(1, later.atMs - earlier.atMs) / 1000;
  const rate = (count: (status: LedgerStatus) => number): number =>
    Math.round((10 * (count(later) - count(earlier))) / seconds) / 10;
  return {
    started: rate(({ total }) => total),
    committed: rate(({ counts }) => sum(counts, COMMITTED)),
    rolledBack: rate(({ counts }) => counts['rolled-back']),
  };
}

function sum(counts: StateCounts, states: readonly State[]): number {
  return states.reduce((total, state) => total + counts[state], 0);
}

async function readLedger(ledger: Ledger): Promise<LedgerStatus> {
  const { db } = ledger;
  const atMs = await db.nowMs();
  const { counts, unsent } = await countByState(db);
  const oldest = await oldestUnsettled(ledger, unsent > 0);
  return {
    ledger: db.location,
    atMs,
    total: sum(counts, Object.keys(counts) as State[]),
    unsettled: sum(counts, UNSETTLED) + unsent,
    unsent,
    counts,
    oldestUnsettled: oldest && {
      topic: oldest.topic,
      key: oldest.key,
      state: oldest.state,
      ageMs: Math.max(0, atMs - oldest.startedMs),
    },
  };
}

async function askBrokers(context: Context): Promise<Pick<Status, 'coverage' | 'brokerError'>> {
  const { direct } = context.cluster;
  if (direct === undefined) return {};
  try {
    await bindCluster(context, false);
    return {
      coverage: await findCheckers(
        direct,
        await brokerNames(direct, context.ledger.catalog.topics()),
        await groupsOf(context.ledger),
      ),
    };
  } catch (error) {
    return { brokerError: asRmqtxError(error) };
  }
}
