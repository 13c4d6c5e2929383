import type { Command } from 'commander';
import { monitorRelay, unknownStatusesText } from '../../jobs/relay/monitoring.js';
import { relay } from '../../jobs/relay/relay.js';
import { quote, RmqtxError } from '../../model/errors.js';
import { validateTopic } from '../../model/validate.js';
import { Outbox, type ParkedRow } from '../../store/outbox/outbox.js';
import { unpinQueues } from '../../store/outbox/routes.js';
import { OUTBOX_ROLES, type OutboxShape } from '../../store/outbox/shape.js';
import { systemClock } from '../../util/clock.js';
import { plural } from '../../util/text.js';
import { EXIT, exitWith } from '../shared/failure.js';
import { formatOf } from '../shared/global-options.js';
import { monitored } from '../shared/monitoring.js';
import { withCluster, withDatabase } from '../shared/open.js';
import { note, printRow } from '../shared/output.js';
import { rateText, showProgress } from '../shared/progress.js';
import type { RetryFlags } from '../shared/retries/flags.js';
import { listOrRetryParked, retryAsked } from '../shared/retries/parked.js';
import { settingsOf } from '../shared/settings.js';
import { stopSignal } from '../shared/stop-signal.js';

export interface RelayFlags extends RetryFlags {
  table: string;
  column?: string[];
  topic?: string;
  statuses: string;
  untilIdle?: number;
  adoptQueues?: true;
}

function shapeOf({ table, column = [], topic, statuses }: RelayFlags): OutboxShape {
  if (topic !== undefined) validateTopic(topic);
  const pairs = column.map((pair) => {
    const [, role, name] = /^([^=]+)=(.+)$/s.exec(pair) ?? [];
    if (OUTBOX_ROLES.some((each) => each === role)) return [role, name];
    throw new RmqtxError('USAGE', `--column ${quote(pair)} is not role=name`, {
      hint: `the roles are ${OUTBOX_ROLES.join(', ')}`,
    });
  });
  return { table, columns: Object.fromEntries(pairs), topic, statuses: statuses.split(',') };
}

export async function runRelay(command: Command, flags: RelayFlags): Promise<void> {
  const shape = shapeOf(flags);
  const location = settingsOf(command).db;
  if (location === undefined) {
    throw new RmqtxError('USAGE', 'relay needs the database that holds the outbox table', {
      hint: 'add --db PATH, postgres://… or mysql://…, or set RMQTX_DB',
    });
  }
  await withDatabase(location, {}, async (db) => {
    const outbox = await Outbox.open(db, shape);
    if (!flags.parked) await outbox.ensureTables();
    if (flags.adoptQueues) await unpinQueues(outbox);
    if (flags.parked || (flags.retryParked && flags.untilIdle === undefined)) {
      return listOrRetryParked<ParkedRow>(formatOf(command), outbox, flags, [
        'id',
        'bizId',
        'tries',
        'reason',
      ]);
    }
    await publish(command, outbox, flags);
  });
}

async function publish(command: Command, outbox: Outbox, flags: RelayFlags): Promise<void> {
  const signal = stopSignal();
  const options = {
    untilIdleMs: flags.untilIdle,
    maxTries: flags.maxTries,
    backoffMs: flags.backoff,
    signal,
  };
  const summary = { sent: 0, parked: 0 };
  const progress = showProgress((elapsedMs) => `Sent ${rateText(summary.sent, undefined, elapsedMs)}`);
  await withCluster(command, async (cluster) => {
    // A mistyped address is told now, and isn't waited out like an outage.
    await cluster.direct?.brokers.list();
    await retryAsked(outbox, flags);
    await monitored(command, (monitor) => {
      const observe = monitorRelay(monitor, outbox, summary);
      return relay({ cluster, outbox, clock: systemClock }, { ...options, observe }, summary);
    });
  }).finally(() => progress.stop());
  const [waiting, parked] = [await outbox.count('waiting'), await outbox.count('parked')];
  const statuses = await outbox.unknownStatuses();
  const unknown = [...statuses.values()].reduce((sum, rows) => sum + rows, 0);
  await printRow(formatOf(command), { ...summary, waiting, unknown });
  if (unknown > 0) note(unknownStatusesText(statuses));
  if (parked > 0) {
    note(
      `${plural(parked, 'row is', 'rows are')} parked, and later rows of the same business id wait; see why with --parked`,
    );
  }
  if (summary.parked > 0) exitWith(EXIT.failed);
  else if (!signal.aborted && (unknown > 0 || (parked > 0 && waiting > 0))) exitWith(EXIT.unsettled);
}
