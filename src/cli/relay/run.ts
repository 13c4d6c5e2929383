import type { Command } from 'commander';
import { type RelayNotice, relay } from '../../jobs/relay/relay.js';
import { quote, RmqtxError } from '../../model/errors.js';
import { validateTopic } from '../../model/validate.js';
import { Outbox, type ParkedRow } from '../../store/outbox/outbox.js';
import { unpinQueues } from '../../store/outbox/routes.js';
import { OUTBOX_ROLES, type OutboxShape } from '../../store/outbox/shape.js';
import { systemClock } from '../../util/clock.js';
import { plural } from '../../util/text.js';
import { EXIT, exitWith } from '../shared/failure.js';
import { formatOf } from '../shared/global-options.js';
import { withCluster, withDatabase } from '../shared/open.js';
import { note, printRow } from '../shared/output.js';
import { rateText, showProgress } from '../shared/progress.js';
import type { RetryFlags } from '../shared/retries/flags.js';
import { failureLine, quietLog } from '../shared/retries/log.js';
import { retryAsked, tendParked } from '../shared/retries/parked.js';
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

function lineFor(notice: RelayNotice): string {
  if (notice.kind === 'role')
    return notice.publishing ? 'publishing' : 'standing by: another relay has the claim';
  if (notice.kind === 'outage') return `waiting: ${notice.error.message}`;
  return failureLine(`row ${notice.id}`, notice.reason, notice.tries, notice.waitMs);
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
    if (flags.adoptQueues) await unpinQueues(outbox);
    if (flags.parked || (flags.retryParked && flags.untilIdle === undefined)) {
      return tendParked<ParkedRow>(formatOf(command), outbox, flags, ['id', 'bizId', 'tries', 'reason']);
    }
    await publish(command, outbox, flags);
  });
}

async function publish(command: Command, outbox: Outbox, flags: RelayFlags): Promise<void> {
  const signal = stopSignal();
  const log = quietLog();
  const observe = (notice: RelayNotice): void => log(lineFor(notice));
  const options = {
    untilIdleMs: flags.untilIdle,
    maxTries: flags.maxTries,
    backoffMs: flags.backoff,
    signal,
    observe,
  };
  const summary = { sent: 0, parked: 0 };
  const progress = showProgress((elapsedMs) => `Sent ${rateText(summary.sent, undefined, elapsedMs)}`);
  await withCluster(command, async (cluster) => {
    // A mistyped address is told now, and isn't waited out like an outage.
    await cluster.direct?.brokers.list();
    await retryAsked(outbox, flags);
    await relay({ cluster, outbox, clock: systemClock }, options, summary);
  }).finally(() => progress.stop());
  const [waiting, parked] = [await outbox.count('waiting'), await outbox.count('failed')];
  await printRow(formatOf(command), { ...summary, waiting });
  if (summary.parked > 0) exitWith(EXIT.failed);
  if (parked === 0) return;
  note(
    `${plural(parked, 'row is', 'rows are')} parked, and later rows of the same business id wait; see why with --parked`,
  );
  if (waiting > 0 && !signal.aborted) exitWith(EXIT.unsettled);
}
