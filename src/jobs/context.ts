import type { Cluster, Direct } from '../broker/cluster.js';
import type { Ledger } from '../store/ledger/ledger.js';
import type { Clock } from '../util/clock.js';

/** What a job works on. */
export interface Context {
  readonly cluster: Cluster;
  readonly ledger: Ledger;
  readonly clock: Clock;
}

/** What a job works on when it needs remoting, and no ledger. */
export interface Ports extends Direct {
  readonly clock: Clock;
}
