import { type Entry, explained } from '../../monitor/log.js';
import type { Monitor } from '../../monitor/monitor.js';
import { plural, shellWord } from '../../util/text.js';
import { failureLine } from '../failure-line.js';
import type { ConsumeNotice, ConsumeOptions, ConsumeSummary } from './types.js';

const COUNTERS = {
  received: 'Messages taken from the topic.',
  applied: 'Events that took effect.',
  duplicates: 'Messages whose event had been applied before.',
  parked: 'Messages that this process parked.',
  expired: 'Messages that the broker deleted before the group read them.',
} as const;

function entryFor(notice: ConsumeNotice): [Entry['level'], string] {
  switch (notice.kind) {
    case 'failed':
      return [
        notice.waitMs === undefined ? 'error' : 'warn',
        failureLine(notice.key, notice.reason, notice.tries, notice.waitMs),
      ];
    case 'queues':
      return ['info', `reading ${notice.held} of ${plural(notice.total, 'queue')}`];
    case 'resumed':
      return [
        'info',
        'going on from the offsets that the broker holds for this group; --from-start reads everything',
      ];
    case 'rewritten':
      return ['warn', `${notice.queue} no longer holds what was read from it; reading it again`];
    case 'expired':
      return [
        'error',
        `${notice.queue}: the broker deleted ${plural(notice.count, 'message')} before this group read that far`,
      ];
    case 'retries-due':
      return [
        'info',
        `waiting for the broker to hand back ${plural(notice.count, 'message')} that the group failed on`,
      ];
    case 'other-clients':
      return notice.clients.length === 0
        ? ['info', "the group's other clients have gone"]
        : ['warn', `waiting: other clients have joined the group, such as ${notice.clients[0]}`];
    case 'outage':
      return ['warn', `waiting: ${notice.error.message}`];
    case 'recovered':
      return ['info', 'going on'];
    case 'unreported':
      return ['warn', `the broker was not told of the group's progress: ${explained(notice.error)}`];
    case 'unread':
      return ['warn', `the group's retries could not be read: ${explained(notice.error)}`];
  }
}

/** Turns a consumer's notices into its log, health, metrics and alerts. */
export function monitorNotices(
  monitor: Monitor,
  { topic, group }: ConsumeOptions,
  summary: ConsumeSummary,
): (notice: ConsumeNotice) => void {
  for (const [name, help] of Object.entries(COUNTERS))
    monitor.metric(`consume_${name}_total`, help, () => summary[name as keyof typeof COUNTERS]);
  const advice = `See why with rmqtx consume ${shellWord(topic)} --group ${shellWord(group)} --parked.`;
  return (notice) => {
    const { kind } = notice;
    const [level, message] = entryFor(notice);
    const entry = {
      level,
      event: kind,
      message,
      fields: 'error' in notice ? undefined : { ...notice, kind: undefined },
    };
    if (kind === 'failed' || kind === 'expired') monitor.log.write(entry);
    else monitor.log.state(kind === 'recovered' ? 'outage' : kind, entry);
    if (kind === 'failed' && notice.waitMs === undefined)
      monitor.alert('parked', { topic, key: notice.key }, advice);
    if (kind === 'outage' || kind === 'recovered' || kind === 'other-clients')
      monitor.setProblems(kind === 'other-clients' ? kind : 'outage', ...(level === 'info' ? [] : [message]));
  };
}
