import { needDirect } from '../../../broker/cluster.js';
import { readHeld } from '../../../inspect/halves.js';
import type { Context } from '../../context.js';

export function heldHalves(
  { cluster, clock }: Pick<Context, 'cluster' | 'clock'>,
  broker: string,
  topic: string,
) {
  return readHeld({ ...needDirect(cluster, 'an audit'), clock }, broker, { topic });
}
