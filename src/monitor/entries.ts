import { isNearLimit } from '../jobs/check/alerts.js';
import type { Answer, AnswerReason, Notice, Observer } from '../jobs/check/notices.js';
import type { RmqtxError } from '../model/errors.js';
import { plural } from '../util/text.js';
import type { Entry, Log } from './log.js';

const SWEPT = {
  fenced: 'fenced, since its sender never decided',
  seen: 'found on the topic',
  resent: 'sent again by the sweep',
  'resent-unverified': 'sent again by the sweep, without a look at the topic',
  'resolved-commit': 'held, and now decided as commit',
  'resolved-rollback': 'held, and now decided as rollback',
} as const;

const REASONS: Readonly<Record<AnswerReason, readonly [Entry['level'], string]>> = {
  'no-marker': ['warn', 'not sent by rmqtx'],
  'other-ledger': ['warn', 'sent with another ledger'],
  'never-issued': ['warn', 'this ledger has no record of the attempt'],
  'ledger-unreadable': ['warn', 'the ledger could not be read'],
  held: ['info', 'held until rmqtx resolve'],
  'before-deadline': ['info', 'its sender may still decide'],
  abandoned: ['info', 'the attempt was abandoned'],
  'rolled-back': ['info', 'rolled back in the ledger'],
  fenced: ['info', 'undecided past its deadline, and now fenced'],
  overtaken: ['info', 'it changed while being fenced'],
  'already-delivered': ['info', 'already on the topic; the spare half is retired'],
  committed: ['info', 'committed in the ledger, and absent from the topic'],
  'committed-unverified': [
    'warn',
    'committed in the ledger; the topic could not be read, so a duplicate is possible',
  ],
  claimed: ['info', 'another commit may be on its way'],
  'cannot-settle': ['warn', 'committed in the ledger, but it could not be finished'],
};

/** A lasting fault is logged again this often. */
const REPEAT_MS = 600_000;

export function explained({ message, hint }: RmqtxError): string {
  return hint === undefined ? message : `${message} (${hint})`;
}

function answerEntry(notice: Answer): Entry {
  const { topic, key, answer, reason, checksLeft, error } = notice;
  const [level, why] = REASONS[reason];
  const near = isNearLimit(notice);
  const limit = near ? `; ${plural(checksLeft ?? 0, 'check')} left before the broker discards it` : '';
  return {
    level: near || error ? 'warn' : level,
    event: 'answer',
    message: `${topic} ${key}: ${answer} (${why})${error ? `: ${error.message}` : ''}${limit}`,
    fields: { topic, key, answer, reason, checksLeft, latencyMs: Math.round(notice.latencyMs) },
  };
}

function entryFor(notice: Notice): Entry {
  if (notice.kind === 'answer') return answerEntry(notice);
  const { kind: event, ...fields } = { ...notice, error: undefined, failures: undefined };
  const about = 'key' in notice ? `${notice.topic} ${notice.key}: ` : '';
  const entry = (level: Entry['level'], text: string): Entry => ({
    level,
    event,
    message: about + text,
    fields,
  });
  switch (notice.kind) {
    case 'swept':
      return entry(notice.action === 'resent-unverified' ? 'warn' : 'info', SWEPT[notice.action]);
    case 'stuck':
      return entry('warn', `cannot be finished yet: ${explained(notice.error)}`);
    case 'discarded':
      return entry('warn', `its half was discarded by ${notice.broker}`);
    case 'asked':
      return notice.reason === undefined
        ? entry('info', `--check-exec decided ${notice.outcome}`)
        : entry('warn', `still held: ${notice.reason}`);
    case 'dropped':
      return entry(
        'warn',
        `${plural(notice.count, 'check')} went past --max-queued; the broker will ask again`,
      );
    case 'blind':
      return entry('warn', notice.reason);
    case 'trouble':
      return entry('warn', `${notice.task} failed, and will be tried again: ${explained(notice.error)}`);
    case 'ledger':
      return notice.error
        ? entry('error', `the ledger is down, so this daemon leaves the group: ${explained(notice.error)}`)
        : entry('info', 'the ledger is back');
    case 'membership': {
      const { joined, groups, failures } = notice;
      const state =
        joined.length > 0 ? `registered as ${groups.join(', ')} on ${joined.join(', ')}` : 'not registered';
      return entry(failures.length > 0 ? 'warn' : 'info', [state, ...failures.map(explained)].join('; '));
    }
  }
}

/** Logs every notice, but a state only when it changes. */
export function logNotices(log: Log): Observer {
  const last = new Map<string, { message: string; atMs: number }>();
  return (notice) => {
    const entry = entryFor(notice);
    if (notice.kind === 'membership' || notice.kind === 'trouble') {
      const subject = notice.kind === 'trouble' ? notice.task : notice.kind;
      const before = last.get(subject);
      const fresh = entry.level === 'info' || performance.now() - (before?.atMs ?? 0) < REPEAT_MS;
      if (before?.message === entry.message && fresh) return;
      last.set(subject, { message: entry.message, atMs: performance.now() });
    }
    log.write(entry);
  };
}
