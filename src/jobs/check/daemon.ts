import type { Message } from '../../broker/message.js';
import type { Subscription } from '../../broker/producer.js';
import { slowestOf } from '../../inspect/check-schedule.js';
import { attemptIn } from '../../model/marker.js';
import type { Decision } from '../../model/script.js';
import { HELD, type State, UNSETTLED } from '../../model/state.js';
import { withMonitor } from '../../monitor/monitor.js';
import type { MonitorOptions } from '../../monitor/options.js';
import { probeLedger } from '../../store/ledger/probe.js';
import type { Context } from '../context.js';
import { answerChecks, type LedgerHalf } from './answer.js';
import { Checker, type CheckerOptions, type Decider } from './checker.js';
import { watchDiscards } from './discards.js';
import { type HeldKeyOptions, HeldKeys } from './held-keys.js';
import { CheckMonitor, oldestStartedMs } from './monitoring.js';
import { Sweep } from './sweep.js';

export interface DaemonOptions extends CheckerOptions, MonitorOptions {
  /** Decides this ledger's scripted `unknown` keys, which otherwise stay held. */
  readonly onUnknown?: Decision;
}

interface RunOptions extends CheckerOptions, Pick<DaemonOptions, 'onUnknown'> {
  readonly heldKeys?: HeldKeyOptions;
  /** With it, discarded halves are watched for too. */
  readonly monitor?: CheckMonitor;
  /** Return once nothing is left that this process can settle, and throw if a server is away at the start. */
  readonly untilSettled?: boolean;
  /** Asked after each sweep; the daemon returns once it says true. */
  readonly until?: () => Promise<boolean>;
}

const WRITE_EVERY_MS = 2000;

/** Answers checks from the ledger, and sweeps it, until stopped. */
export function runDaemon(context: Context, options: RunOptions = {}): Promise<void> {
  options.monitor?.watchLedger(context.ledger);
  const checker = new Checker<LedgerHalf>(context, options, (self) => ledgerDecider(context, options, self));
  return checker.run(options.untilSettled);
}

/** `runDaemon` with a monitor of its own. */
export function runMonitoredDaemon(context: Context, options: DaemonOptions): Promise<void> {
  const { maxConcurrent, maxQueued, onUnknown, observe, signal } = options;
  return withMonitor(options, context.clock, (general) => {
    const monitor = new CheckMonitor(general);
    return runDaemon(context, { maxConcurrent, maxQueued, onUnknown, observe, signal, monitor });
  });
}

/** What is left: events that a checker will settle in time, and those that wait for the user. */
export async function remainder({ ledger }: Context, onUnknown: Decision | undefined) {
  const left = { unsettled: 0, held: 0 };
  for (const [state, { count }] of await ledger.events.backlog()) {
    left[waitingForUser(onUnknown).includes(state) ? 'held' : 'unsettled'] += count;
  }
  return left;
}

function waitingForUser(onUnknown: Decision | undefined): State[] {
  return HELD.filter((state) => state !== 'held' || onUnknown === undefined);
}

function ledgerDecider(
  context: Context,
  options: RunOptions,
  checker: Checker<LedgerHalf>,
): Decider<LedgerHalf> {
  const { ledger, cluster, clock } = context;
  const { onUnknown } = options;
  const { observe, signal } = checker;
  const sweep = new Sweep(context, observe, onUnknown);
  const heldKeys =
    options.heldKeys && new HeldKeys(context, waitingForUser(onUnknown), options.heldKeys, observe);
  const keep = ({ topic, keys, tag, messageId }: Message): LedgerHalf => ({
    topic,
    key: keys,
    tag,
    messageId,
  });
  let writeDueMs = 0;

  /** A ledger that is locked or read-only can still be read, but can't fence or claim, so it is written to. */
  async function probe(): Promise<Subscription[]> {
    if (clock.elapsedMs() >= writeDueMs) {
      await probeLedger(ledger);
      writeDueMs = clock.elapsedMs() + WRITE_EVERY_MS;
    }
    const used = await ledger.catalog.groups();
    // Remoting registers a group with no topic, so the daemon is online before the first send.
    return used.length === 0 && cluster.transport === 'remoting'
      ? [{ topic: '', group: ledger.group }]
      : used;
  }

  async function sweepOnce(): Promise<void> {
    await sweep.run(slowestOf(checker.schedules.values()), checker.listeningMs, signal);
    const mayBeSettled = options.untilSettled && (heldKeys?.exhausted ?? true);
    const settled = mayBeSettled && (await remainder(context, onUnknown)).unsettled === 0;
    if (settled || (await options.until?.())) checker.stop();
  }

  const discards = (): Promise<void> =>
    watchDiscards(checker, {
      keep: (half) => (attemptIn(half.messageId, ledger.id) === undefined ? undefined : keep(half)),
      async withinMs() {
        const oldestMs = oldestStartedMs(await ledger.events.backlog());
        return oldestMs && (await ledger.db.nowMs()) - oldestMs;
      },
      async stillOwed(halves) {
        const events = await ledger.events.find(halves);
        return halves.filter(({ messageId }, index) => {
          const event = events[index];
          return (
            event && event.attempt === attemptIn(messageId, ledger.id) && UNSETTLED.includes(event.state)
          );
        });
      },
    });

  return {
    database: { kind: 'ledger', location: ledger.db.location, probe },
    keep,
    answer: (batch, reply) => answerChecks(context, batch, reply),
    tasks: () => [
      checker.repeat('the sweep', sweepOnce),
      ...(heldKeys ? [checker.repeat('deciding held keys', () => heldKeys.round(signal))] : []),
      ...(options.monitor ? [discards()] : []),
    ],
  };
}
