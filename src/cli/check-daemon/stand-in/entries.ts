import { LAST_CHECKS } from '../../../jobs/check/answer.js';
import { answerFor, isStuck, type Reason, type Ruling } from '../../../jobs/check/stand-in/rule.js';
import type { StandInNotice } from '../../../jobs/check/stand-in/stand-in.js';
import { explained, logNotices } from '../../../monitor/entries.js';
import type { Entry, Log } from '../../../monitor/log.js';
import { formatDuration, plural } from '../../../util/text.js';

const REASONS: Readonly<Record<Reason, string>> = {
  'other-topic': 'not the topic given with --topic',
  'too-young': 'younger than --min-age',
  'no-key': '--key-from finds no key in it',
  'several-keys': 'several of its keys have rows',
  'database-down': 'the database did not answer',
  'query-failed': 'the query failed',
  'no-row': 'no row',
  'no-row-yet': 'no row, and younger than --on-missing asks',
  'no-row-in-time': 'no row, and older than --on-missing allows',
  'several-rows': 'the query returned several rows',
  'other-key': "the query's first column is not exactly this key",
  undecided: "the query's second column is neither commit nor rollback",
  'rolled-back': 'the query says rollback',
  'already-delivered': 'already on the topic; the spare half is retired',
  'other-content': 'the key is on the topic with another tag or body; see --on-other-content',
  'topic-unreadable': 'the topic could not be read',
  'topic-expired': 'the topic no longer reaches back far enough to show a copy',
  claimed: 'another half of this key is being committed',
  'service-online': 'the service may be back',
  committed: 'committed in the table, and absent from the topic',
};

export function why({ reason, error }: Ruling): string {
  return error === undefined ? REASONS[reason] : `${REASONS[reason]}; ${explained(error)}`;
}

function rulingEntry(notice: Extract<StandInNotice, { kind: 'ruling' }>): Entry {
  const { topic, key, reason, checksLeft, error } = notice;
  const answer = answerFor(reason);
  const near = answer === 'unknown' && checksLeft !== undefined && checksLeft <= LAST_CHECKS;
  const limit = near ? `; ${plural(checksLeft, 'check')} left before the broker discards it` : '';
  return {
    level: near || error || isStuck(reason) ? 'warn' : 'info',
    event: 'answer',
    message: `${topic} ${key || '(no key)'}: ${answer} (${why(notice)})${limit}`,
    fields: { topic, key, answer, reason, checksLeft },
  };
}

export function onlineText(group: string, clientIds: readonly string[]): string {
  const more = clientIds.length > 1 ? ` and ${plural(clientIds.length - 1, 'other')}` : '';
  return `${group} is online as ${clientIds[0]}${more}`;
}

/** Logs every answer, but a state only when it changes. */
export function logStandIn(log: Log, group: string): (notice: StandInNotice) => void {
  let logNotice = logNotices(log);
  let outside = false;
  return (notice) => {
    if (notice.kind === 'ruling') log.write(rulingEntry(notice));
    else if (notice.kind === 'short-window') {
      const { broker, windowMs } = notice;
      const message = `${broker} discards a half after about ${formatDuration(windowMs)}, before it reaches --min-age; lower that, or use rmqtx half resume afterwards`;
      log.write({ level: 'warn', event: notice.kind, message, fields: { broker, windowMs } });
    } else if (notice.kind !== 'others') logNotice(notice);
    else if (outside !== notice.clientIds.length > 0) {
      const { clientIds } = notice;
      outside = !outside;
      // So that joining again is logged as a change.
      logNotice = logNotices(log);
      const message = outside
        ? `${onlineText(group, clientIds)}, so this stand-in stays out of the group`
        : `${group} has no other producer online`;
      log.write({
        level: 'info',
        event: outside ? 'service-online' : 'service-gone',
        message,
        fields: { clientIds },
      });
    }
  };
}
