import { openCluster } from '../broker/open.js';
import type { ClusterOptions } from '../broker/options.js';
import { type LedgerPlace, openLedger } from '../store/ledger/ledger.js';
import { systemClock } from '../util/clock.js';
import { bindCluster } from './bind-cluster.js';
import type { Context } from './context.js';

export interface ContextOptions extends ClusterOptions, LedgerPlace {
  readonly adoptCluster?: boolean;
}

export interface OpenContext extends Context {
  close(): Promise<void>;
}

/**
 * Opens ledger and cluster, and checks that they belong together. With `create`, a missing ledger is made,
 * but only once that function has accepted the cluster: a mistyped topic or address leaves no file behind.
 */
export async function openContext(
  options: ContextOptions,
  create?: (cluster: Context['cluster']) => Promise<unknown>,
): Promise<OpenContext> {
  const cluster = await openCluster(options);
  let ledger: Context['ledger'] | undefined;
  const close = async (): Promise<void> => {
    await Promise.all([cluster.close(), ledger?.db.close()]);
  };
  try {
    await create?.(cluster);
    ledger = await openLedger(options, create !== undefined);
    const context = { cluster, ledger, clock: systemClock, close };
    await bindCluster(context, options.adoptCluster ?? false);
    return context;
  } catch (error) {
    await close();
    throw error;
  }
}
