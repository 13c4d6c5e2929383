import { HELD, type State } from '../../model/state.js';
import { allFinished } from '../../util/collections.js';
import type { Context } from '../context.js';
import type { QueueLimits } from './check-queue.js';
import { type DaemonOptions, runDaemon } from './daemon.js';
import { watchDiscards } from './discards.js';
import { type HeldKeyOptions, HeldKeys } from './held-keys.js';
import type { Observer } from './notices.js';
import { type Remainder, remainder } from './until-settled.js';

export interface ServiceOptions extends QueueLimits, Pick<DaemonOptions, 'onUnknown'> {
  readonly heldKeys?: HeldKeyOptions;
  /** Return once nothing is left that this process can settle, and throw if a server is away at the start. */
  readonly untilSettled?: boolean;
  readonly observe: Observer;
  readonly signal: AbortSignal;
}

/** The daemon, the watch for discards and the decider of held keys. Returns what is left, if the ledger can tell. */
export async function runCheckService(
  context: Context,
  { heldKeys, untilSettled, ...options }: ServiceOptions,
): Promise<Remainder | undefined> {
  const { observe, onUnknown } = options;
  const deciding: State[] = onUnknown === undefined ? [] : ['held'];
  const asking = HELD.filter((state) => !deciding.includes(state));
  const decider = heldKeys && new HeldKeys(context, asking, heldKeys, observe);
  const isSettled = async (): Promise<boolean> =>
    (decider?.exhausted ?? true) && (await remainder(context.ledger, deciding)).open === 0;

  const finished = new AbortController();
  const signal = AbortSignal.any([options.signal, finished.signal]);
  const until = untilSettled ? isSettled : undefined;
  await allFinished([
    runDaemon(context, { ...options, until, failFast: untilSettled }).finally(() => finished.abort()),
    watchDiscards(context, observe, signal),
    ...(decider ? [decider.run(signal)] : []),
  ]);
  return remainder(context.ledger, deciding).catch(() => undefined);
}
