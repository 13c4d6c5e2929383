import { RmqtxError } from '../../model/errors.js';
import type { Clock } from '../../util/clock.js';
import { pollUntil } from '../../util/retry.js';

export type Table = Readonly<Record<string, string | undefined>>;

export interface ReplicaStatus {
  readonly inSyncSlaveNums?: number;
  readonly haConnectionInfo?: readonly { readonly inSync?: boolean; readonly slaveAckOffset?: number }[];
}

/** What one broker tells of its commit log. A table is empty where it may not be read. */
export interface LogSource {
  readonly broker: string;
  config(): Promise<Table>;
  runtime(): Promise<Table>;
  replicas(): Promise<ReplicaStatus>;
  /** Asks the name servers again who the master is. Later requests go there. */
  relocate(): Promise<unknown>;
}

const WAIT = { intervalMs: 50, timeoutMs: 5000 };

/**
 * Waits until all that a master has stored so far can be read. It shows a record only once that is confirmed
 * (flushed, or copied by its slaves, where it is set up to wait for that), and then dispatched to its queue.
 */
export async function untilReadable(source: LogSource, clock: Clock): Promise<void> {
  const config = await masterConfig(source);
  const waitsForSlaves = config.enableControllerMode === 'true' && config.allAckInSyncStateSet === 'true';
  const waitsForDisk = config.enableControllerMode !== 'true' && config.flushDiskType === 'SYNC_FLUSH';
  let wanted: number | undefined;
  let confirmed = 0;
  const isReadable = await pollUntil({ clock, ...WAIT }, async () => {
    const runtime = await source.runtime();
    const stored = Number(runtime.commitLogMaxOffset ?? 0);
    wanted ??= stored;
    // The backlog counts from the confirmed offset, so only one that was known before it was read is a safe base.
    const base = waitsForSlaves || waitsForDisk ? confirmed : stored;
    if (base - Number(runtime.dispatchBehindBytes ?? 0) >= wanted) return true;
    if (waitsForSlaves) confirmed = copiedOffset(await source.replicas(), stored);
    if (waitsForDisk) confirmed = stored - bytesAtMost(runtime.remainHowManyDataToFlush);
    return false;
  });
  if (isReadable) return;
  const cause = waitsForSlaves
    ? ', as when a slave has stalled'
    : waitsForDisk
      ? ', as when its disk is slow'
      : '';
  throw new RmqtxError(
    'BROKER_ERROR',
    `broker ${source.broker} is seconds behind in making its records readable${cause}`,
    { hint: 'run the command again once it has caught up' },
  );
}

/** A master that was replaced stays up, and still answers for a log that has stopped growing. */
async function masterConfig(source: LogSource): Promise<Table> {
  let config = await source.config();
  if (config.enableControllerMode === 'true' || config.enableDLegerCommitLog === 'true') {
    await source.relocate();
    config = await source.config();
  }
  if (config.brokerRole !== 'SLAVE') return config;
  throw new RmqtxError('BROKER_UNREACHABLE', `the listed master of broker ${source.broker} is now a slave`, {
    hint: 'run the command again once the failover has ended',
  });
}

function copiedOffset({ inSyncSlaveNums = 0, haConnectionInfo = [] }: ReplicaStatus, stored: number): number {
  const offsets = haConnectionInfo.filter(({ inSync }) => inSync).map((each) => each.slaveAckOffset ?? 0);
  // A slave that has lost its connection holds records back until it is dropped from the in-sync set.
  return offsets.length < inSyncSlaveNums ? 0 : Math.min(stored, ...offsets);
}

/** The broker rounds the figure, as in `1.2 KiB`. */
function bytesAtMost(text = '0 B'): number {
  const [figure = '', unit = 'B'] = text.replace(',', '.').split(' ');
  const power = 'BKMGT'.indexOf(unit.charAt(0));
  return power === 0 ? Number(figure) : (Number(figure) + 0.1) * 1024 ** power;
}
