import { quote } from '../../model/errors.js';
import { queueName } from '../../model/queue.js';
import type { Monitor } from '../../monitor/monitor.js';
import type { Outbox } from '../../store/outbox/outbox.js';
import { plural } from '../../util/text.js';
import { failureLine } from '../failure-line.js';
import type { RelayNotice, RelaySummary } from './relay.js';

export function unknownStatusesText(counts: ReadonlyMap<string | null, number>): string {
  const list = [...counts].map(
    ([value, rows]) => `${plural(rows, 'row')} in ${value === null ? 'NULL' : quote(value)}`,
  );
  return `unknown status: ${list.join(', ')}. They are not sent, and hold back their business ids; name each value with --statuses`;
}

/** Gives the monitor a relay's metrics, and returns the observer that feeds its log, readiness and alerts. */
export function monitorRelay(
  monitor: Monitor,
  outbox: Outbox,
  summary: RelaySummary,
): (notice: RelayNotice) => void {
  const { log } = monitor;
  const seen = { publishing: 0, lost: 0, unknown: 0, away: false };
  monitor.metric('relay_publishing', '1 while this relay holds the claim.', () => seen.publishing);
  monitor.metric('relay_sent_rows_total', 'Rows that this relay has sent.', () => summary.sent);
  monitor.metric('relay_lost_rows_total', 'Sent rows that a broker then lost.', () => seen.lost);
  monitor.metric('relay_waiting_rows', 'Rows of the table that wait.', () => outbox.count('waiting'));
  monitor.metric('relay_parked_rows', 'Rows of the table that are parked.', () => outbox.count('parked'));
  monitor.metric('relay_unknown_status_rows', 'Rows in a status that --statuses lacks.', () => seen.unknown);

  return (notice) => {
    const event = notice.kind;
    switch (notice.kind) {
      case 'round':
        return monitor.beat();
      case 'role': {
        seen.publishing = Number(notice.publishing);
        const message = notice.publishing ? 'publishing' : 'standing by: another relay has the claim';
        return log.write({ level: 'info', event, message });
      }
      case 'outage': {
        const { error } = notice;
        if (error === undefined && !seen.away) return;
        seen.away = error !== undefined;
        monitor.setProblems('servers', ...(error ? [error.message] : []));
        const message = error ? `waiting: ${error.message}` : 'the outage is over';
        return log.state(event, { level: error ? 'warn' : 'info', event, message });
      }
      case 'failed': {
        const { id, topic, tries, reason, waitMs } = notice;
        const fields = { id, topic, tries, reason };
        log.write({
          level: 'warn',
          event: waitMs === undefined ? 'parked' : event,
          message: failureLine(`row ${id}`, reason, tries, waitMs),
          fields,
        });
        if (waitMs === undefined)
          monitor.alert('parked', { topic, key: id }, 'See why with rmqtx relay --parked.');
        return;
      }
      case 'unsafe':
        return log.state(event, {
          level: 'warn',
          event,
          message: `${notice.error.message}; rows that it loses are sent again`,
        });
      case 'unknown-statuses':
        seen.unknown = [...notice.counts.values()].reduce((sum, rows) => sum + rows, 0);
        if (seen.unknown > 0)
          log.state(event, { level: 'warn', event, message: unknownStatusesText(notice.counts) });
        return;
      case 'recovered':
        return log.write({
          level: 'info',
          event,
          message: `marked ${plural(notice.rows, 'row')} that an earlier relay had sent`,
        });
      case 'lost': {
        const { queue, rows, waiting } = notice;
        seen.lost += rows;
        const gone =
          waiting < rows ? `; the other ${rows - waiting} have been deleted or changed in the table` : '';
        const message = `${queueName(queue)} has lost ${plural(rows, 'sent row')}; sending ${waiting} again${gone}`;
        return log.write({
          level: gone ? 'error' : 'warn',
          event,
          message,
          fields: { topic: queue.topic, rows, waiting },
        });
      }
      case 'unreadable': {
        const message = `${notice.error.message}; without reading the topic, a crash can repeat rows and a failover lose some`;
        return log.write({ level: 'warn', event, message });
      }
    }
  };
}
